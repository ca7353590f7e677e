//! From a position in the bytecode to a line, in each of CPython's three formats.

use super::layout::LineFormat;

/// `position` counts bytes in 3.9 and two-byte units after it. It is negative before the start.
pub fn line(format: LineFormat, table: &[u8], first_line: i32, position: i64) -> Option<u32> {
    let first_line = i64::from(first_line);
    let line = match format {
        _ if position < 0 => first_line,
        LineFormat::Starts => in_starts(table, first_line, position),
        LineFormat::Spans => in_spans(table, first_line, position.checked_mul(2)?)?,
        LineFormat::Locations => in_locations(table, first_line, position)?,
    };
    line.try_into().ok()
}

/// 3.9: pairs of the distance to where a line starts, and the change of line.
fn in_starts(table: &[u8], mut line: i64, offset: i64) -> i64 {
    let mut start = 0;
    for &[distance, change] in table.as_chunks().0 {
        start += i64::from(distance);
        if start > offset {
            break;
        }
        line += i64::from(change as i8);
    }
    line
}

/// 3.10: pairs of a span's length and its change of line, where -128 is a span without a line.
fn in_spans(table: &[u8], mut line: i64, offset: i64) -> Option<i64> {
    let mut end = 0;
    for &[length, change] in table.as_chunks().0 {
        let change = Some(change as i8).filter(|&change| change != i8::MIN);
        line += i64::from(change.unwrap_or(0));
        end += i64::from(length);
        if offset < end {
            return change.map(|_| line);
        }
    }
    None
}

/// From 3.11: entries that start with the only bytes to have the top bit set, `1 kkkk lll`, for a
/// kind and a length less one. Columns follow, which are of no use here.
fn in_locations(table: &[u8], mut line: i64, unit: i64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (&head, rest) = entry.split_first()?;
        let kind = head >> 3 & 15;
        line += match kind {
            10..=12 => i64::from(kind - 10),
            13 | 14 => signed_varint(rest),
            _ => 0,
        };
        end += i64::from(head & 7) + 1;
        if unit < end {
            return (kind != NO_LINE).then_some(line);
        }
    }
    None
}

/// Six bits a byte, low ones first, with bit 6 set while more follow. The lowest bit is the sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(6).enumerate() {
        value |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}
