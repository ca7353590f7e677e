//! A moving window on JSON text, so that no more than one event is held at a time.

use std::sync::mpsc::{Receiver, sync_channel};

use super::scanner::{Fault, Scanned, Scanner};
use crate::ImportError;
use crate::source::Source;

const LONGEST_VALUE: usize = 64 << 20;
const BLOCKS_AHEAD: usize = 4;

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

pub struct Window {
    ahead: Receiver<Result<String, ImportError>>,
    text: String,
    position: usize,
    /// Those before `text`.
    lines_dropped: usize,
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

impl Window {
    /// Runs `read`, while another thread reads, unpacks and decodes what comes next.
    pub fn over<T>(source: Source, read: impl FnOnce(&mut Self) -> T) -> T {
        std::thread::scope(|scope| {
            let (sender, ahead) = sync_channel(BLOCKS_AHEAD);
            scope.spawn(move || source.into_texts().all(|text| sender.send(text).is_ok()));
            read(&mut Self { ahead, text: String::new(), position: 0, lines_dropped: 0 })
        })
    }

    /// At least doubles what is unread, so that a long value is parsed only a few times over.
    fn widen(&mut self) -> Result<(), Stop> {
        self.lines_dropped += count_lines(&self.text.as_bytes()[..self.position]);
        self.text.drain(..std::mem::take(&mut self.position));
        let unread = self.text.len();
        if unread > LONGEST_VALUE {
            return Err(self.invalid("one value is longer than the limit of 64 MiB"));
        }
        while self.text.len() <= LONGEST_VALUE.min(2 * unread) {
            match self.ahead.recv() {
                Ok(text) => self.text.push_str(&text?),
                Err(_) if self.text.len() == unread => return Err(Stop::CutShort),
                Err(_) => break,
            }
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
