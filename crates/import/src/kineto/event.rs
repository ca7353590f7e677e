//! One event, with its values left as text until they are needed. Their types differ between
//! versions and vendors: a thread may be `7`, `"7"` or `"stream 7"`.

use std::borrow::Cow;

use super::decimal;
use super::scanner::{Scanned, Scanner};

/// A value of any type. A missing one is the empty text.
#[derive(Clone, Copy, Default)]
pub struct Field<'a> {
    /// A string's is without its quotes.
    spelling: &'a str,
    has_escapes: bool,
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub fn new(spelling: &'a str, has_escapes: bool) -> Self {
        Self { spelling, has_escapes }
    }

    /// A string's content, or any other value as it is spelt.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        if self.has_escapes { self.unescaped() } else { self.spelling.into() }
    }

    /// Kineto leaves the backslashes of some paths as they are.
    #[cold]
    fn unescaped(self) -> Cow<'a, str> {
        let quoted = format!("\"{}\"", self.spelling);
        serde_json::from_str(&quoted).map_or(self.spelling.into(), Cow::Owned)
    }

    #[inline]
    pub fn number<T: TryFrom<i64>>(self) -> Option<T> {
        decimal::scaled(&self.text(), 0)?.try_into().ok()
    }

    /// From microseconds.
    pub fn nanos(self) -> Option<i64> {
        decimal::scaled(&self.text(), 3)
    }

    /// A number, perhaps after a word. Thread ids are written as signed, and some are too long.
    pub fn id(self) -> u32 {
        let after_word = || decimal::scaled(self.text().rsplit(' ').next()?, 0);
        self.number::<i64>().or_else(after_word).unwrap_or(0) as u32
    }

    /// An array's. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut scanner = Scanner::new(self.spelling);
        let mut more = scanner.enter(*b"[]").unwrap_or(false);
        std::iter::from_fn(move || {
            let element = more.then(|| scanner.value().ok())??;
            more = scanner.has_next(b']').unwrap_or(false);
            Some(element)
        })
    }

    pub fn sizes(self) -> [u32; 3] {
        let mut sizes = self.elements().map(|size| size.number().unwrap_or(0));
        [(); 3].map(|()| sizes.next().unwrap_or(0))
    }

    pub fn members(self) -> Args<'a> {
        let mut args = Args::default();
        args.scan(&mut Scanner::new(self.spelling)).map_or_else(|_| Args::default(), |()| args)
    }
}

#[derive(Default)]
pub struct Event<'a> {
    pub phase: Field<'a>,
    pub category: Field<'a>,
    pub name: Field<'a>,
    pub pid: Field<'a>,
    pub tid: Field<'a>,
    pub time: Field<'a>,
    pub duration: Field<'a>,
    pub args: Args<'a>,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scanned<()> {
        scanner.object(|scanner, key| {
            if key == "args" && scanner.peek()? == b'{' {
                return self.args.scan(scanner);
            }
            let value = scanner.value()?;
            match key {
                "ph" => self.phase = value,
                "cat" => self.category = value,
                "name" => self.name = value,
                "pid" => self.pid = value,
                "tid" => self.tid = value,
                "ts" => self.time = value,
                "dur" => self.duration = value,
                _ => {}
            }
            Ok(())
        })
    }
}

/// The keys that are read from any other object.
#[derive(Default)]
pub struct Args<'a> {
    pub correlation: Field<'a>,
    pub device: Field<'a>,
    pub context: Field<'a>,
    pub stream: Field<'a>,
    pub bytes: Field<'a>,
    pub grid: Field<'a>,
    pub block: Field<'a>,
    pub registers: Field<'a>,
    pub shared_bytes: Field<'a>,
    pub name: Field<'a>,
    pub id: Field<'a>,
    pub rank: Field<'a>,
}

impl<'a> Args<'a> {
    fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scanned<()> {
        scanner.object(|scanner, key| {
            let value = scanner.value()?;
            match key {
                "correlation" => self.correlation = value,
                "device" => self.device = value,
                "context" => self.context = value,
                "stream" => self.stream = value,
                "bytes" | "size" => self.bytes = value,
                "grid" => self.grid = value,
                "block" => self.block = value,
                "registers per thread" => self.registers = value,
                "shared memory" => self.shared_bytes = value,
                "name" => self.name = value,
                "id" => self.id = value,
                "rank" => self.rank = value,
                _ => {}
            }
            Ok(())
        })
    }
}
