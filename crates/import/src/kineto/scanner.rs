//! Splits JSON text into fields, and converts none of them. Most of a trace is passed over, and
//! `serde_json` is several times as slow at that; it also refuses the raw control characters and the
//! bare `inf` that Kineto writes.

use super::event::Field;

pub enum Fault {
    /// The text ends too early.
    Incomplete,
    /// What should have been at the scanner's position.
    Expected(&'static str),
}

pub type Scanned<T> = Result<T, Fault>;

pub struct Scanner<'a> {
    text: &'a str,
    pub position: usize,
}

/// The bytes of numbers and of words such as `null`.
const IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
        byte += 1;
    }
    table
};

/// Looks at eight bytes at a time: most strings are too short to pay for a call of `memchr`.
#[inline(always)]
fn find_quote_or_backslash(bytes: &[u8], mut position: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes.get(position..)?.first_chunk() {
        let zero_where = |byte: u8| u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        match zeros(zero_where(b'"')) | zeros(zero_where(b'\\')) {
            0 => position += 8,
            found => return Some(position + found.trailing_zeros() as usize / 8),
        }
    }
    Some(position + bytes[position..].iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Scanned<u8> {
        loop {
            match *self.text.as_bytes().get(self.position).ok_or(Fault::Incomplete)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.position += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline(always)]
    pub fn take_if(&mut self, wanted: u8) -> Scanned<bool> {
        let found = self.peek()? == wanted;
        self.position += usize::from(found);
        Ok(found)
    }

    #[inline(always)]
    fn expect(&mut self, wanted: u8, what: &'static str) -> Scanned<()> {
        if self.take_if(wanted)? { Ok(()) } else { Err(Fault::Expected(what)) }
    }

    /// Takes the start of an array or an object, and says whether a member follows.
    #[inline(always)]
    pub fn enter(&mut self, [open, close]: [u8; 2]) -> Scanned<bool> {
        self.expect(open, if open == b'[' { "an array" } else { "an object" })?;
        Ok(!self.take_if(close)?)
    }

    /// Takes what follows a member, and says whether another does.
    #[inline(always)]
    pub fn has_next(&mut self, close: u8) -> Scanned<bool> {
        Ok(self.take_if(b',')?
            || self.expect(close, "a comma or a closing bracket").map(|()| false)?)
    }

    #[inline(always)]
    pub fn key(&mut self) -> Scanned<Field<'a>> {
        self.expect(b'"', "a key in double quotes")?;
        let key = self.rest_of_string()?;
        self.expect(b':', "a colon").map(|()| key)
    }

    /// `member` has to take the value of the key that it is given.
    #[inline(always)]
    pub fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Scanned<()>,
    ) -> Scanned<()> {
        let mut more = self.enter(*b"{}")?;
        while more {
            let key = self.key()?;
            member(self, &key.text())?;
            more = self.has_next(b'}')?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn value(&mut self) -> Scanned<Field<'a>> {
        let (first, start) = (self.peek()?, self.position);
        match first {
            b'"' => {
                self.position += 1;
                return self.rest_of_string();
            }
            b'[' | b'{' => self.pass_brackets()?,
            _ => {
                let mut rest = self.text.as_bytes()[start..].iter();
                match rest.position(|&byte| !IN_WORD[usize::from(byte)]) {
                    None => return Err(Fault::Incomplete),
                    Some(0) => return Err(Fault::Expected("a value")),
                    Some(length) => self.position += length,
                }
            }
        }
        Ok(Field::new(&self.text[start..self.position], false))
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Scanned<Field<'a>> {
        let (bytes, start, mut has_escapes) = (self.text.as_bytes(), self.position, false);
        loop {
            let found = find_quote_or_backslash(bytes, self.position).ok_or(Fault::Incomplete)?;
            if bytes[found] == b'"' {
                self.position = found + 1;
                return Ok(Field::new(&self.text[start..found], has_escapes));
            }
            (self.position, has_escapes) = (found + 2, true);
        }
    }

    /// Checks no more than that strings end and brackets pair up.
    fn pass_brackets(&mut self) -> Scanned<()> {
        // A bit for each level: whether it is an object.
        let (mut depth, mut objects) = (0, 0u128);
        loop {
            let byte = self.peek()?;
            match byte {
                b'[' | b'{' if depth == u128::BITS => {
                    return Err(Fault::Expected("nesting no deeper than the limit of 128"));
                }
                b'[' | b'{' => {
                    (depth, objects) = (depth + 1, objects << 1 | u128::from(byte == b'{'))
                }
                b']' if objects & 1 == 1 => return Err(Fault::Expected("`}`")),
                b']' | b'}' => (depth, objects) = (depth - 1, objects >> 1),
                _ => {}
            }
            self.position += 1;
            if byte == b'"' {
                self.rest_of_string()?;
            } else if depth == 0 {
                return Ok(());
            }
        }
    }
}
