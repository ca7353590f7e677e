//! The two notations that values are spelt in: text for people, and JSON.
//!
//! Both are safe on a terminal: no control character from a traced program survives.

use std::borrow::Cow;
use std::fmt::Write;

pub trait Style {
    const NULL: &str;
    /// Goes around names and hexadecimal numbers.
    const QUOTE: &str;
    const COMMA: &str;
    /// Stands between a key and its value.
    const IS: &str;

    /// Writes `text` with no quotes around it.
    fn escape(out: &mut String, text: &str);

    fn quoted(out: &mut String, bytes: &[u8]);

    fn name(out: &mut String, name: &str) {
        out.push_str(Self::QUOTE);
        Self::escape(out, name);
        out.push_str(Self::QUOTE);
    }

    fn key(out: &mut String, name: &str) {
        Self::name(out, name);
        out.push_str(Self::IS);
    }

    fn number(out: &mut String, value: impl itoa::Integer) {
        out.push_str(itoa::Buffer::new().format(value));
    }

    fn hex(out: &mut String, value: u64) {
        out.push_str(Self::QUOTE);
        push_hex(out, value);
        out.push_str(Self::QUOTE);
    }

    fn address(out: &mut String, value: u64) {
        if value == 0 { out.push_str(Self::NULL) } else { Self::hex(out, value) }
    }
}

pub(crate) fn push_hex(out: &mut String, value: u64) {
    out.push_str("0x");
    for digit in (0..=value.checked_ilog2().unwrap_or(0) / 4).rev() {
        out.push(b"0123456789abcdef"[(value >> (digit * 4)) as usize & 15].into());
    }
}

fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| {
        plain & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')
    })
}

/// Control characters, and those that reorder or break a line.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with everything that would steer a terminal written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain(text) || !text.contains(steers_terminal) {
        return text.into();
    }
    let mut out = String::new();
    for c in text.chars() {
        if steers_terminal(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out.into()
}

pub struct Text;

impl Style for Text {
    const NULL: &str = "NULL";
    const QUOTE: &str = "";
    const COMMA: &str = ", ";
    const IS: &str = "=";

    fn escape(out: &mut String, text: &str) {
        out.push_str(&printable(text));
    }

    fn quoted(out: &mut String, bytes: &[u8]) {
        out.push('"');
        for chunk in bytes.utf8_chunks() {
            Self::escape(out, &chunk.valid().replace('\\', "\\\\").replace('"', "\\\""));
            out.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        out.push('"');
    }
}

pub struct Json;

impl Json {
    /// Escapes what JSON allows in a string and a terminal obeys, in a finished document.
    pub fn harden(document: &str) -> String {
        let mut out = String::with_capacity(document.len());
        for c in document.chars() {
            if c == '\n' { out.push(c) } else { Self::push(&mut out, c) }
        }
        out
    }

    fn push(out: &mut String, c: char) {
        if steers_terminal(c) {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
}

impl Style for Json {
    const NULL: &str = "null";
    const QUOTE: &str = "\"";
    const COMMA: &str = ",";
    const IS: &str = ":";

    fn escape(out: &mut String, text: &str) {
        if is_plain(text) {
            return out.push_str(text);
        }
        for c in text.chars() {
            match c {
                '"' | '\\' | '\n' | '\t' => out.extend(c.escape_default()),
                _ => Self::push(out, c),
            }
        }
    }

    fn quoted(out: &mut String, bytes: &[u8]) {
        Self::name(out, &String::from_utf8_lossy(bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &[u8] = b"a\"\\\n\x1b[2J\xc2\x9b\xff\xc3\xa9";

    #[test]
    fn text_keeps_no_control_character() {
        let mut out = String::new();
        Text::quoted(&mut out, HOSTILE);
        assert_eq!(out, r#""a\"\\\n\u{1b}[2J\u{9b}\xffé""#);
    }

    #[test]
    fn json_keeps_no_control_character_and_parses_back() {
        let mut out = String::new();
        Json::quoted(&mut out, HOSTILE);
        assert!(!out.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&out).unwrap(), String::from_utf8_lossy(HOSTILE));
    }
}
