//! The words that hold one call's arguments.
//!
//! ```text
//! | status | returned | one word a parameter ... | pointee header | bytes, padded ... | ...
//! pointee header: bits 0-7 parameter index, bit 8 cut at the cap, bits 32-63 length in bytes
//! ```
//! The header's other bits mean nothing. A long pointee comes in several pieces with the same index.
//! What a struct points to has index 253, and its address before its bytes.

use std::borrow::Cow;

use zerocopy::IntoBytes;

use crate::{Function, Type};

const CUT: u64 = 1 << 8;
const INJECTED: u8 = 251;
const LOCATION: u8 = 252;
const LINKED: u8 = 253;
const COUNTERS_BEFORE: u8 = 254;
const COUNTERS_AFTER: u8 = 255;

/// What a pointer pointed to.
pub struct Pointee<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// There was more than the agent copies.
    pub cut: bool,
}

/// A view of one call's words. Missing words read as zero, since a file cannot be trusted.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub function: &'a Function,
    pub words: &'a [u64],
}

impl<'a> Arguments<'a> {
    pub const STATUS: usize = 0;
    pub const RETURNED: usize = 1;
    pub const FIRST_PARAM: usize = 2;

    pub fn pointee_header(index: u8, length: u32, cut: bool) -> u64 {
        u64::from(index) | if cut { CUT } else { 0 } | u64::from(length) << 32
    }

    fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub fn status(&self) -> i32 {
        self.word(Self::STATUS) as i32
    }

    pub fn returned(&self) -> u64 {
        self.word(Self::RETURNED)
    }

    pub fn param(&self, index: usize) -> u64 {
        self.word(Self::FIRST_PARAM + index)
    }

    fn pieces(&self) -> impl Iterator<Item = (u64, &'a [u64])> + use<'a> {
        let mut rest =
            self.words.get(Self::FIRST_PARAM + self.function.params.len()..).unwrap_or_default();
        std::iter::from_fn(move || {
            let header = *rest.split_off_first()?;
            Some((header, rest.split_off(..((header >> 32) as usize).div_ceil(8))?))
        })
    }

    /// The same words, with no more than `most` words from behind each pointer to an array.
    pub fn shortened(&self, most: usize) -> Vec<u64> {
        let mut words: Vec<u64> = self
            .words
            .iter()
            .copied()
            .take(Self::FIRST_PARAM + self.function.params.len())
            .collect();
        let mut last_cut = None;
        for (header, piece) in self.pieces() {
            let index = header as u8;
            let is_whole = match self.function.params.get(usize::from(index)).map(|param| &param.ty)
            {
                Some(Type::Pointer(target)) => {
                    matches!(**target, Type::Text | Type::Texts | Type::Struct(..))
                }
                _ => true,
            };
            if last_cut == Some(index) {
                continue;
            }
            let cut = !is_whole && piece.len() > most;
            last_cut = cut.then_some(index);
            words.push(if cut {
                Self::pointee_header(index, most as u32 * 8, true)
            } else {
                header
            });
            words.extend(if cut { &piece[..most] } else { piece });
        }
        words
    }

    /// Each host counter's value before and after the call, where they were read.
    pub fn counters(&self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        // A call that the agent tried twice has two readings after it.
        let values = |index: u8| {
            self.pieces()
                .filter(|(header, _)| *header as u8 == index)
                .last()
                .map_or(&[][..], |(_, words)| words)
        };
        values(COUNTERS_BEFORE).iter().copied().zip(values(COUNTERS_AFTER).iter().copied())
    }

    /// The fault that was injected into the call: `error`, `delay`, or both.
    pub fn injected(&self) -> Option<&'a str> {
        let (header, piece) = self.pieces().find(|(header, _)| *header as u8 == INJECTED)?;
        str::from_utf8(&piece.as_bytes()[..(header >> 32) as usize]).ok()
    }

    /// Where the runtime said that the call came from, if it was asked: `FILE:LINE`, or nothing.
    pub fn location(&self) -> Option<Cow<'a, [u8]>> {
        self.pointee(LOCATION.into()).map(|pointee| pointee.bytes)
    }

    /// What a struct's pointer pointed to.
    pub fn linked(&self, address: u64) -> Option<&'a [u8]> {
        let mut pieces = self.pieces().filter(|(header, _)| *header as u8 == LINKED);
        let (header, piece) = pieces.find(|(_, piece)| piece.first() == Some(&address))?;
        piece.as_bytes().get(8..(header >> 32) as usize)
    }

    /// The target of the parameter, or the attachment, with this index.
    #[inline]
    pub fn pointee(&self, index: usize) -> Option<Pointee<'a>> {
        let mut found: Option<Pointee<'a>> = None;
        for (header, piece) in
            self.pieces().filter(|(header, _)| usize::from(*header as u8) == index)
        {
            let (bytes, cut) = (&piece.as_bytes()[..(header >> 32) as usize], header & CUT != 0);
            match &mut found {
                Some(pointee) => {
                    pointee.bytes.to_mut().extend_from_slice(bytes);
                    pointee.cut = cut;
                }
                None => found = Some(Pointee { bytes: bytes.into(), cut }),
            }
        }
        found
    }
}
