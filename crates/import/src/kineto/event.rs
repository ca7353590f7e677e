//! One event, with its values left as text until they are needed. Their types differ between
//! versions and vendors: a thread may be `7`, `"7"` or `"stream 7"`.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::decimal;

/// A value of any type, or none.
#[derive(Clone, Copy, Default)]
pub struct Field<'a>(&'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(from).map(|raw| Self(raw.get()))
    }
}

impl<'a> Field<'a> {
    /// A string's content, or any other value as it is spelt.
    pub fn text(self) -> Cow<'a, str> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inner) if inner.contains('\\') => self.parse().map_or(inner.into(), Cow::Owned),
            inner => inner.unwrap_or(self.0).into(),
        }
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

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

    pub fn sizes(self) -> [u32; 3] {
        self.parse::<[Field; 3]>()
            .map_or([0; 3], |sizes| sizes.map(|size| size.number().unwrap_or(0)))
    }
}

/// Declares a struct of fields. Unlike a derived one it takes a repeated key, as Kineto writes some.
macro_rules! fields {
    ($name:ident, $key:ident, $expected:literal { $($field:ident $spelling:literal,)* }) => {
        #[derive(Default)]
        pub struct $name<'a> { $(pub $field: Field<'a>,)* }

        #[derive(Deserialize)]
        #[serde(field_identifier)]
        #[allow(non_camel_case_types)]
        enum $key { $(#[serde(rename = $spelling)] $field,)* #[serde(other)] Other }

        impl<'a> Visitor<'a> for $name<'a> {
            type Value = Self;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($expected)
            }

            fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
                while let Some(key) = map.next_key()? {
                    match key {
                        $($key::$field => self.$field = map.next_value()?,)*
                        $key::Other => _ = map.next_value::<IgnoredAny>()?,
                    }
                }
                Ok(self)
            }
        }

        impl<'a> Deserialize<'a> for $name<'a> {
            fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_map(Self::default())
            }
        }
    };
}

fields!(Event, EventKey, "an event" {
    phase "ph",
    category "cat",
    name "name",
    pid "pid",
    tid "tid",
    time "ts",
    duration "dur",
    args "args",
});

fields!(Args, ArgsKey, "an object" {
    correlation "correlation",
    device "device",
    context "context",
    stream "stream",
    bytes "bytes",
    size "size",
    grid "grid",
    block "block",
    registers "registers per thread",
    shared_bytes "shared memory",
    name "name",
    id "id",
    rank "rank",
});

impl<'a> Event<'a> {
    pub fn args(&self) -> Args<'a> {
        self.args.parse().unwrap_or_default()
    }
}
