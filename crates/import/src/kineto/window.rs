//! A moving window on JSON text. `serde_json` is several times as fast on a string as on a
//! reader, so it is given one value at a time, and given it again if the window ended inside it.

use encoding_rs::{Decoder, UTF_8};
use serde::Deserialize;

use crate::ImportError;
use crate::source::Source;

const LONGEST_VALUE: usize = 256 << 20;

/// Why reading does not go on.
pub enum Stop {
    CutShort,
    Failed(ImportError),
}

impl From<ImportError> for Stop {
    fn from(error: ImportError) -> Self {
        Self::Failed(error)
    }
}

/// The value at the start of the text, and its length.
pub fn first_value<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_str(""))?;
    Ok((value, values.byte_offset()))
}

pub struct Window<'a> {
    source: Source<'a>,
    decoder: Decoder,
    text: String,
    position: usize,
    /// Those before `text`.
    lines_dropped: usize,
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

impl<'a> Window<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            decoder: UTF_8.new_decoder(),
            text: String::new(),
            position: 0,
            lines_dropped: 0,
        }
    }

    /// At least doubles what is unread, so that a long value is parsed only a few times over.
    fn widen(&mut self) -> Result<(), Stop> {
        if self.source.block.is_empty() {
            return Err(Stop::CutShort);
        }
        self.lines_dropped += count_lines(&self.text.as_bytes()[..self.position]);
        self.text.drain(..std::mem::take(&mut self.position));
        let unread = self.text.len();
        if unread > LONGEST_VALUE {
            return Err(self.invalid("one value is longer than the limit of 256 MiB"));
        }
        while self.text.len() <= 2 * unread && !self.source.block.is_empty() {
            let block = &self.source.block;
            self.text.reserve(self.decoder.max_utf8_buffer_length(block.len()).unwrap_or(0));
            let _ = self.decoder.decode_to_string(block, &mut self.text, false);
            self.source.advance()?;
        }
        Ok(())
    }

    pub fn invalid(&self, cause: &str) -> Stop {
        let line = 1 + self.lines_dropped + count_lines(&self.text.as_bytes()[..self.position]);
        ImportError::Json { line, cause: cause.into() }.into()
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match self.text.as_bytes().get(self.position) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.position += 1,
                Some(&byte) => return Ok(byte),
                None => self.widen()?,
            }
        }
    }

    pub fn take_if(&mut self, wanted: u8) -> Result<bool, Stop> {
        let found = self.peek()? == wanted;
        self.position += usize::from(found);
        Ok(found)
    }

    pub fn expect(&mut self, wanted: u8) -> Result<(), Stop> {
        if self.take_if(wanted)? {
            return Ok(());
        }
        Err(self.invalid(&format!("expected `{}`", char::from(wanted))))
    }

    /// Calls `member` at each member of the array or object that starts here.
    pub fn each_member(
        &mut self,
        [open, close]: [u8; 2],
        mut member: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.expect(open)?;
        if self.take_if(close)? {
            return Ok(());
        }
        loop {
            member(self)?;
            if self.take_if(close)? {
                return Ok(());
            }
            self.expect(b',')?;
        }
    }

    /// Takes one value. `parse` works as [`first_value`] does, and runs again only if it failed
    /// or read a number that may go on.
    pub fn take<T>(
        &mut self,
        mut parse: impl FnMut(&str) -> serde_json::Result<(T, usize)>,
    ) -> Result<T, Stop> {
        loop {
            let rest = &self.text[self.position..];
            match parse(rest) {
                Ok((_, length))
                    if length == rest.len()
                        && rest.ends_with(|last: char| last.is_ascii_digit()) => {}
                Ok((value, length)) => {
                    self.position += length;
                    return Ok(value);
                }
                Err(error) if error.is_eof() => {}
                Err(error) => {
                    let lines = rest.split_inclusive('\n').take(error.line().saturating_sub(1));
                    let offset = lines.map(str::len).sum::<usize>() + error.column();
                    // A number that is cut after its sign or its point reads as a wrong one.
                    if offset < rest.len() || !rest.ends_with(['-', '+', '.', 'e', 'E']) {
                        self.position += offset.saturating_sub(1).min(rest.len());
                        let cause = error.to_string();
                        return Err(self.invalid(
                            cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause),
                        ));
                    }
                }
            }
            self.widen()?;
        }
    }
}
