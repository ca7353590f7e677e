//! Protocol buffers' wire format, appended in place. Building a message first and encoding it
//! afterwards, as generated code does, would cost an allocation for each argument.

#[inline(always)]
pub fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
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
