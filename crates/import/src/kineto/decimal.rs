//! JSON numbers, read exactly: a time such as 1712195495505582.988 does not fit an `f64`.

/// The number times ten to the `shift`, to the nearest whole one. `None` if it is no number, or too large.
#[inline]
pub fn scaled(text: &str, shift: u8) -> Option<i64> {
    plainly_spelt(text.as_bytes(), shift).or_else(|| however_spelt(text, shift.into()))
}

/// Digits with at most one point, which need no rounding and cannot overflow a `u64`.
#[inline]
fn plainly_spelt(text: &[u8], shift: u8) -> Option<i64> {
    let (mut value, mut decimals) = (0u64, None);
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value.wrapping_mul(10).wrapping_add((byte - b'0').into()),
            b'.' if decimals.is_none() => decimals = Some(text.len() - index - 1),
            _ => return None,
        }
    }
    let zeros = usize::from(shift).checked_sub(decimals.unwrap_or(0))?;
    let fits = (1..=19).contains(&(text.len() - usize::from(decimals.is_some())));
    value.checked_mul(10u64.pow(zeros as u32)).filter(|_| fits)?.try_into().ok()
}

fn however_spelt(text: &str, shift: i64) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (whole, rest) = split_digits(text.as_bytes());
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent = match rest {
        _ if whole.is_empty() => return None,
        [] => 0,
        [b'e' | b'E', digits @ ..] => str::from_utf8(digits).ok()?.parse::<i32>().ok()?,
        _ => return None,
    };
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + shift) else {
        return Some(0);
    };
    let mut digits = whole.iter().chain(fraction).map(|digit| i64::from(digit - b'0'));
    let value = (digits.by_ref().take(kept))
        .try_fold(0i64, |value, digit| value.checked_mul(10)?.checked_add(digit))?;
    let zeros = if value == 0 { 0 } else { kept.saturating_sub(whole.len() + fraction.len()) };
    let value = value.checked_mul(10i64.checked_pow(zeros.try_into().ok()?)?)?;
    Some(sign * value.checked_add(digits.next().is_some_and(|digit| digit >= 5).into())?)
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_number_gives_the_same_nanoseconds() {
        for text in [
            "1712195495505582.988",
            "1712195495505582.98800000000000000000",
            "1.712195495505582988e15",
            "0.001712195495505582988E+18",
            "1712195495505582988e-3",
            "1712195495505582.9875",
        ] {
            assert_eq!(scaled(text, 3), Some(1_712_195_495_505_582_988), "{text}");
        }
        let small =
            ["7", "7e2", "-0.25", "4e-4", "5e-4", "1e-99", "0e999"].map(|text| scaled(text, 3));
        assert_eq!(small, [7000, 700_000, -250, 0, 1, 0, 0].map(Some));
    }

    #[test]
    fn what_is_no_number_or_too_large_is_refused() {
        for text in ["", "-", "null", "1e", "1,5", "1e16", "9223372036854775.808", "1e2000000000"] {
            assert_eq!(scaled(text, 3), None, "{text}");
        }
    }
}
