//! Turns C types, and the type names in the overlay, into the schema's types.

use acceltrace_schema::{Constant, EnumSet, Field, SetId, Type};
use anyhow::{Context, Result, bail};
use indexmap::IndexMap;

use crate::headers::{CType, Headers};
use crate::overlay::{Overlay, first_match};

pub struct Types<'a> {
    headers: &'a Headers,
    overlay: &'a Overlay,
    first_id: u32,
    sets: IndexMap<String, Vec<(String, i64)>>,
}

impl<'a> Types<'a> {
    pub fn new(headers: &'a Headers, overlay: &'a Overlay) -> Result<Self> {
        Ok(Self {
            headers,
            overlay,
            first_id: overlay.first_id()?,
            sets: crate::sets::group(headers, overlay),
        })
    }

    pub fn set_id(&self, name: &str) -> Result<SetId> {
        let index = self
            .sets
            .get_index_of(name)
            .with_context(|| format!("no constants stand under `{name}`"))?;
        Ok(SetId(self.first_id + index as u32))
    }

    pub fn enum_sets(&self) -> Result<Vec<EnumSet>> {
        self.overlay.values.keys().try_for_each(|name| self.set_id(name).map(drop))?;
        let mut sets = Vec::new();
        for (set, members) in &self.sets {
            let mut constants = Vec::new();
            for (name, value) in members {
                let spelt =
                    self.overlay.values.get(set).and_then(|values| first_match(values, name));
                let ty = spelt.map(|spelt| self.parse(spelt)).transpose()?;
                let traits = self.overlay.traits_of(name);
                constants.push(Constant { name: name.clone(), value: *value, ty, traits });
            }
            sets.push(EnumSet { id: self.set_id(set)?, name: set.clone(), constants });
        }
        Ok(sets)
    }

    /// A C type's name, `T[]`, `text`, `bytes`, `address`, `keys SET` or `enum SET`.
    pub fn parse(&self, spelt: &str) -> Result<Type> {
        Ok(match (spelt.strip_suffix("[]"), spelt.split_once(' ')) {
            (Some(element), _) => Type::Array(Box::new(self.parse(element)?)),
            (_, Some(("keys", set))) => Type::Properties(self.set_id(set)?),
            (_, Some(("enum", set))) => Type::Enum(self.set_id(set)?, 4),
            _ => match spelt {
                "text" => Type::Text,
                "bytes" => Type::Bytes,
                "address" => Type::Address,
                name => self.named(name)?,
            },
        })
    }

    /// The type of `owner`'s parameter or field `name`.
    pub fn member(&self, owner: &str, name: &str, ty: &CType) -> Result<Type> {
        match self.overlay.retyped.iter().find(|(names, _)| names.contains_param(owner, name)) {
            Some((_, spelt)) => self.parse(spelt),
            None => self.convert(ty),
        }
    }

    pub fn convert(&self, ty: &CType) -> Result<Type> {
        Ok(match ty {
            CType::Named(name) => self.named(name)?,
            CType::Pointer { .. } | CType::Function => Type::Address,
            CType::Array(element, _) if matches!(&**element, CType::Named(name) if name == "c_char") => {
                Type::Text
            }
            CType::Array(element, _) => Type::Array(Box::new(self.convert(element)?)),
        })
    }

    fn named(&self, name: &str) -> Result<Type> {
        if let Some(target) = self.headers.typedefs.get(name) {
            if matches!(target, CType::Pointer { to, .. } if self.is_opaque_struct(to)) {
                return Ok(Type::Handle(name.into()));
            }
            let underlying = self.convert(target)?;
            let width = underlying.size().unwrap_or(0) as u8;
            return Ok(match self.set_id(name) {
                _ if name == self.overlay.bool_type => Type::Bool(width),
                Ok(set) if self.is_flags(name) => Type::Flags(set, width),
                Ok(set) => Type::Enum(set, width),
                Err(_) => underlying,
            });
        }
        Ok(match name {
            "u8" | "c_uchar" => Type::Unsigned(1),
            "u16" | "c_ushort" => Type::Unsigned(2),
            "u32" | "c_uint" => Type::Unsigned(4),
            "u64" | "usize" | "size_t" | "c_ulong" | "c_ulonglong" => Type::Unsigned(8),
            "i8" | "c_char" | "c_schar" => Type::Signed(1),
            "i16" | "c_short" => Type::Signed(2),
            "i32" | "c_int" => Type::Signed(4),
            "i64" | "isize" | "c_long" | "c_longlong" => Type::Signed(8),
            "f32" => Type::Float(4),
            "f64" => Type::Float(8),
            _ => match self.headers.structs.get(name) {
                Some(fields) => self.lay_out(name.trim_start_matches('_'), fields)?,
                None => bail!("`{name}` is no type that the headers define"),
            },
        })
    }

    fn is_opaque_struct(&self, ty: &CType) -> bool {
        let CType::Named(name) = ty else { return false };
        self.headers
            .structs
            .get(name)
            .is_some_and(|fields| matches!(&fields[..], [(only, _)] if only == "_unused"))
    }

    fn is_flags(&self, name: &str) -> bool {
        name == self.overlay.flags_type
            || matches!(self.headers.typedefs.get(name), Some(CType::Named(target)) if self.is_flags(target))
    }

    fn lay_out(&self, owner: &str, members: &[(String, CType)]) -> Result<Type> {
        let (mut fields, mut end, mut widest) = (Vec::new(), 0u32, 1);
        for (name, c_type) in members.iter().map(|member| self.headers.unwrapped(member)) {
            let ty = self.member(owner, name, c_type)?;
            let (size, alignment) = self.size_and_alignment(c_type)?;
            let offset = end.next_multiple_of(alignment);
            (end, widest) = (offset + size, widest.max(alignment));
            fields.push(Field { name: name.trim_end_matches('_').into(), offset, size, ty });
        }
        Ok(Type::Struct(end.next_multiple_of(widest), fields))
    }

    fn size_and_alignment(&self, ty: &CType) -> Result<(u32, u32)> {
        fn alignment(ty: &Type) -> u32 {
            match ty {
                Type::Struct(_, fields) => {
                    fields.iter().map(|field| alignment(&field.ty)).max().unwrap_or(1)
                }
                Type::Array(element) => alignment(element),
                scalar => scalar.size().unwrap_or(1) as u32,
            }
        }
        if let CType::Array(element, length) = ty {
            return self
                .size_and_alignment(element)
                .map(|(size, alignment)| (size * length, alignment));
        }
        let ty = self.convert(ty)?;
        Ok((ty.size().context("a field has a fixed size")? as u32, alignment(&ty)))
    }
}
