//! Parameters as Unified Runtime's own printer spells them.

use acceltrace_schema::{Arguments, EnumSets, Speller, Style, Text};

struct Ur;

impl Style for Ur {
    const NULL: &str = "nullptr";
    const QUOTE: &str = "";
    const COMMA: &str = ", ";
    const IS: &str = " = ";

    fn escape(out: &mut String, text: &str) {
        Text::escape(out, text);
    }

    fn quoted(out: &mut String, bytes: &[u8]) {
        Text::escape(out, &String::from_utf8_lossy(bytes));
    }

    fn key(out: &mut String, name: &str) {
        out.push('.');
        Self::escape(out, name);
        out.push_str(Self::IS);
    }
}

pub fn spell(out: &mut String, sets: &EnumSets, arguments: Arguments) {
    Speller::<Ur>::new(out, sets, arguments).params(false);
}
