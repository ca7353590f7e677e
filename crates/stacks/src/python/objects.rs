//! Python's `str` and `bytes` objects.

use super::layout::ObjectFields;
use crate::MAX_NAME;
use crate::hash::pair;
use crate::memory::{Checked, Memory};

/// Offsets from the end of the object's header.
const LENGTH: u64 = 0;
const HASH: u64 = 8;
const TEXT_STATE: u64 = 16;
const BYTES_DATA: u64 = 16;

/// How much of a line table goes into its print. Two code objects are confused only if they share
/// an address, file, name, first line, table size and this much of the table.
const BYTES_PRINTED: u64 = 32;

#[inline(always)]
pub fn type_of(memory: &mut impl Memory, fields: &ObjectFields, object: u64) -> Option<u64> {
    memory.field(object, fields.header - 8)
}

/// Where a string's characters are, how many, and how many bytes each has.
#[inline(always)]
fn characters(
    memory: &mut impl Memory,
    fields: &ObjectFields,
    text: u64,
) -> Option<(u64, u64, u64)> {
    let state = memory.field::<u32>(text, fields.header + TEXT_STATE)? >> fields.kind_bit;
    let (width, compact, ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
    let start = match (compact, ascii) {
        (true, true) => text.wrapping_add(fields.ascii),
        (true, false) => text.wrapping_add(fields.compact),
        (false, _) => memory.field(text, fields.compact)?,
    };
    let count = memory.field::<u64>(text, fields.header + LENGTH)?.min(MAX_NAME as u64);
    Some((start, count, width.into()))
}

pub fn text(memory: &mut Checked, fields: &ObjectFields, text: u64) -> Option<Vec<u8>> {
    let (start, count, width) =
        characters(memory, fields, text).filter(|it| matches!(it.2, 1 | 2 | 4))?;
    let mut utf8 = Vec::new();
    for unit in memory.bytes(start, count * width)?.chunks(width as usize) {
        match unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)) {
            // How Python holds the bytes of a file name that are not UTF-8.
            point @ 0xdc80..=0xdcff => utf8.push(point as u8),
            point => {
                let character = char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
                utf8.extend(character.encode_utf8(&mut [0; 4]).bytes());
            }
        }
    }
    utf8.truncate(MAX_NAME);
    Some(utf8)
}

pub fn bytes(memory: &mut Checked, fields: &ObjectFields, bytes: u64) -> Option<Vec<u8>> {
    let len = memory.field(bytes, fields.header + LENGTH)?;
    memory.bytes(bytes.wrapping_add(fields.header + BYTES_DATA), len)
}

/// A hash of a string: Python's own, if it has computed one.
#[inline(always)]
pub fn text_print(memory: &mut impl Memory, fields: &ObjectFields, text: u64) -> Option<u64> {
    match memory.field(text, fields.header + HASH)? {
        u64::MAX => {
            let (start, count, width) = characters(memory, fields, text)?;
            print(memory, count, start, count * width)
        }
        hash => Some(hash),
    }
}

#[inline(always)]
pub fn bytes_print(memory: &mut impl Memory, fields: &ObjectFields, bytes: u64) -> Option<u64> {
    let len: u64 = memory.field(bytes, fields.header + LENGTH)?;
    print(memory, len, bytes.wrapping_add(fields.header + BYTES_DATA), len.min(BYTES_PRINTED))
}

/// Hashes `len` bytes of an object's data.
#[inline(always)]
fn print(memory: &mut impl Memory, seed: u64, start: u64, len: u64) -> Option<u64> {
    if len < 16 {
        // Aligned words stay within the data's page. What they hold past its end is padding.
        let first = if len > 0 { memory.read(start)? } else { 0 };
        let second = if len > 8 { memory.field(start, 8)? } else { 0 };
        return Some(pair(first, second).wrapping_add(seed));
    }
    let (mut print, mut at) = (seed, 0);
    while at + 16 < len {
        print = pair(print ^ memory.field::<u64>(start, at)?, memory.field(start, at + 8)?);
        at += 16;
    }
    Some(pair(print ^ memory.field::<u64>(start, len - 16)?, memory.field(start, len - 8)?))
}
