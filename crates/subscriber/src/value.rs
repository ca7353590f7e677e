//! The Rust types that arguments are read as and set from.

use crate::abi::{self, Value};

/// A handle, or a pointer itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub u64);

/// Integers, `bool`, floats, [`Address`], `String` (a text or a constant's name) and `Vec<u8>`.
pub trait FromValue: Sized + sealed::Sealed {
    #[doc(hidden)]
    const KIND: u32;
    /// `None` if it does not fit.
    #[doc(hidden)]
    fn from_parts(bits: u64, bytes: &[u8]) -> Option<Self>;
}

/// Integers, `bool`, floats, [`Address`], `&str` (a text or a constant's name) and `&[u8]`.
pub trait ToValue: sealed::Sealed {
    #[doc(hidden)]
    fn to_value(&self) -> Value;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! numbers {
    ($($($ty:ty),* = $kind:ident, |$bits:ident| $from:expr, |$it:ident| $to:expr;)*) => {$($(
        impl sealed::Sealed for $ty {}

        #[allow(clippy::useless_conversion, clippy::unnecessary_fallible_conversions)]
        impl FromValue for $ty {
            const KIND: u32 = abi::$kind;

            fn from_parts($bits: u64, _: &[u8]) -> Option<Self> {
                $from
            }
        }

        impl ToValue for $ty {
            fn to_value(&self) -> Value {
                let $it = *self;
                Value::number(abi::$kind, $to)
            }
        }
    )*)*};
}

numbers! {
    u8, u16, u32, u64, usize = UNSIGNED, |bits| bits.try_into().ok(), |it| it as u64;
    i8, i16, i32, i64 = SIGNED, |bits| (bits as i64).try_into().ok(), |it| it as u64;
    bool = UNSIGNED, |bits| Some(bits != 0), |it| it.into();
    f32, f64 = REAL, |bits| Some(f64::from_bits(bits) as Self), |it| (it as f64).to_bits();
    Address = ADDRESS, |bits| Some(Self(bits)), |it| it.0;
}

macro_rules! slices {
    ($($owned:ty, $borrowed:ty = $kind:ident, |$bytes:ident| $from:expr;)*) => {$(
        impl sealed::Sealed for $owned {}
        impl sealed::Sealed for $borrowed {}

        impl FromValue for $owned {
            const KIND: u32 = abi::$kind;

            fn from_parts(_: u64, $bytes: &[u8]) -> Option<Self> {
                Some($from.into())
            }
        }

        impl ToValue for $borrowed {
            fn to_value(&self) -> Value {
                Value::slice(abi::$kind, self.as_ref())
            }
        }
    )*};
}

slices! {
    String, &str = TEXT, |bytes| String::from_utf8_lossy(bytes);
    Vec<u8>, &[u8] = BYTES, |bytes| bytes;
}
