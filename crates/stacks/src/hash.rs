//! A hash of one multiplication a step, cheap enough to run while walking.

/// Odd, and with well spread bits: 2^64 over the golden ratio.
pub const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// Hashes two words. Chain it as `hash = pair(hash, word)`.
#[inline(always)]
pub fn pair(a: u64, b: u64) -> u64 {
    // The constants are digits of pi. They keep common values from making a factor zero.
    fold(a ^ 0x243f_6a88_85a3_08d3, b ^ 0xa409_3822_299f_31d0)
}

/// Two instructions a word. Weaker than [`pair`], and to be finished with it.
#[inline(always)]
pub fn stir(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(SPREAD)
}

pub fn bytes(seed: u64, bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(pair(seed, bytes.len() as u64), |hash, chunk| {
        pair(hash, chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    })
}
