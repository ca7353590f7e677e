//! The types of values, as far as reading and spelling them needs.

use serde::{Deserialize, Serialize};

use crate::SetId;

/// Numbers carry their width in bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Unsigned(u8),
    Signed(u8),
    Float(u8),
    Bool(u8),
    Enum(SetId, u8),
    Flags(SetId, u8),
    /// A pointer whose target is not recorded.
    Address,
    /// An object of the runtime, with the name of its kind.
    Handle(String),
    /// A parameter or a field whose target is recorded.
    Pointer(Box<Type>),
    /// Characters, up to a NUL.
    Text,
    /// Several texts, each ended by a NUL.
    Texts,
    Bytes,
    /// As many elements as were recorded.
    Array(Box<Type>),
    Struct(u32, Vec<Field>),
    /// Keys from the set, each followed by its value, in 8-byte words up to a zero key. A key
    /// whose type is an array is followed by a list that ends with a zero.
    Properties(SetId),
    /// Whatever type belongs to the constant passed in the parameter with this index.
    ChosenBy(u8),
    /// A struct that starts with a constant of the set, and has that constant's type. Its second
    /// word points to a further one.
    Chained(SetId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub ty: Type,
    /// On a struct's first field, in an API whose own printer names structs: the struct's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// For a union's member: the offset of a tag of four bytes, and the value that selects it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_if: Option<(u32, u32)>,
}

impl Field {
    pub fn new(name: &str, offset: u32, size: u32, ty: Type) -> Self {
        Self { name: name.into(), offset, size, ty, owner: None, only_if: None }
    }

    /// Whether it counts in a struct with these bytes.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.only_if.is_none_or(|(offset, value)| {
            bytes.get(offset as usize..).is_some_and(|tag| tag.starts_with(&value.to_le_bytes()))
        })
    }
}

impl Type {
    /// The size in bytes, unless it varies.
    pub fn size(&self) -> Option<usize> {
        match *self {
            Self::Unsigned(width)
            | Self::Signed(width)
            | Self::Float(width)
            | Self::Bool(width)
            | Self::Enum(_, width)
            | Self::Flags(_, width) => Some(width.into()),
            Self::Address | Self::Handle(_) | Self::Pointer(_) => Some(8),
            Self::Struct(size, _) => Some(size as usize),
            Self::Text
            | Self::Texts
            | Self::Bytes
            | Self::Array(_)
            | Self::Properties(_)
            | Self::ChosenBy(_)
            | Self::Chained(_) => None,
        }
    }

    pub(crate) fn collect_sets(&self, sets: &mut Vec<SetId>) {
        match self {
            Self::Enum(set, _)
            | Self::Flags(set, _)
            | Self::Properties(set)
            | Self::Chained(set) => sets.push(*set),
            Self::Pointer(inner) | Self::Array(inner) => inner.collect_sets(sets),
            Self::Struct(_, fields) => fields.iter().for_each(|field| field.ty.collect_sets(sets)),
            _ => {}
        }
    }
}
