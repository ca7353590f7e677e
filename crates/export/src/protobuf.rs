//! Protocol buffers' wire format, appended in place. Building a message first and encoding it
//! afterwards, as generated code does, would cost an allocation for each argument.

/// In each byte of a number, the bit that says that another follows.
const MORE: u64 = 0x8080_8080_8080_8080;

#[inline(always)]
pub fn varint(out: &mut Vec<u8>, mut value: u64) {
    if value < 0x80 {
        return out.push(value as u8);
    }
    if value >> 56 != 0 {
        out.extend_from_slice(&(spread(value) | MORE).to_le_bytes());
        value >>= 56;
    }
    let length = (value | 1).ilog2() as usize / 7 + 1;
    let (end, more) = (out.len() + length, MORE.checked_shr(72 - 8 * length as u32).unwrap_or(0));
    out.extend_from_slice(&(spread(value) | more).to_le_bytes());
    out.truncate(end);
}

/// The low 56 bits, seven to a byte.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let value = (value & 0x00ff_ffff_f000_0000) << 4 | value & 0x0fff_ffff;
    let value = (value & 0x0fff_c000_0fff_c000) << 2 | value & 0x0000_3fff_0000_3fff;
    (value & 0x3f80_3f80_3f80_3f80) << 1 | value & 0x007f_007f_007f_007f
}

#[inline(always)]
pub fn integer(out: &mut Vec<u8>, field: u64, value: u64) {
    varint(out, field << 3);
    varint(out, value);
}

#[inline(always)]
pub fn fixed64(out: &mut Vec<u8>, field: u64, value: u64) {
    varint(out, field << 3 | 1);
    out.extend_from_slice(&value.to_le_bytes());
}

#[inline(always)]
pub fn text(out: &mut Vec<u8>, field: u64, value: &str) {
    varint(out, field << 3 | 2);
    varint(out, value.len() as u64);
    out.extend_from_slice(value.as_bytes());
}

/// A message of what `fill` appends. `ROOM` bytes, 1 or 2, are kept for its length, which may be
/// padded; the message is moved if it needs more.
#[inline(always)]
pub fn message<const ROOM: usize>(out: &mut Vec<u8>, field: u64, fill: impl FnOnce(&mut Vec<u8>)) {
    varint(out, field << 3 | 2);
    out.extend_from_slice(&[0; ROOM]);
    let start = out.len();
    fill(out);
    let length = out.len() - start;
    match (ROOM, length) {
        (1, ..0x80) => out[start - 1] = length as u8,
        (2, ..0x4000) => {
            out[start - 2..start].copy_from_slice(&[length as u8 | 0x80, (length >> 7) as u8])
        }
        _ => make_room(out, start - ROOM..start, length),
    }
}

#[cold]
fn make_room(out: &mut Vec<u8>, room: std::ops::Range<usize>, length: usize) {
    let mut prefix = Vec::new();
    varint(&mut prefix, length as u64);
    out.splice(room, prefix);
}

#[cfg(test)]
mod tests {
    use super::varint;

    #[test]
    fn numbers_of_every_length_are_seven_bits_to_a_byte() {
        for value in (0..64)
            .flat_map(|shift| [u64::MAX >> shift, 1 << shift, 0xfedc_ba98_7654_3210 >> shift])
        {
            let mut out = Vec::new();
            varint(&mut out, value);
            let (last, rest) = out.split_last().unwrap();
            assert!((1..0x80).contains(last) && rest.iter().all(|byte| *byte >= 0x80));
            assert_eq!(
                out.iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)),
                value
            );
        }
    }
}
