//! A moving window on JSON text, so that no more than one event is held at a time.

use encoding_rs::{Decoder, UTF_8};

use super::scanner::{Fault, Scanned, Scanner};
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

    /// Takes what `scan` takes. It runs again on more text, if the window ends too early.
    #[inline(always)]
    pub fn take<T>(&mut self, mut scan: impl FnMut(&mut Scanner) -> Scanned<T>) -> Result<T, Stop> {
        loop {
            let mut scanner = Scanner::new(&self.text[self.position..]);
            match scan(&mut scanner) {
                Ok(value) => {
                    self.position += scanner.position;
                    return Ok(value);
                }
                Err(Fault::Incomplete) => self.widen()?,
                Err(Fault::Expected(what)) => {
                    self.position += scanner.position;
                    return Err(self.invalid(&format!("expected {what}")));
                }
            }
        }
    }

    /// Calls `member` at each member of the array or object that starts here.
    #[inline(always)]
    pub fn each_member(
        &mut self,
        brackets: [u8; 2],
        mut member: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut more = self.take(|scanner| scanner.enter(brackets))?;
        while more {
            member(self)?;
            more = self.take(|scanner| scanner.has_next(brackets[1]))?;
        }
        Ok(())
    }
}
