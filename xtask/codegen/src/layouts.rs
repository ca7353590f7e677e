//! Sizes and offsets of the structs that hand-written code reads or builds.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result};

use crate::headers::{CType, Headers};
use crate::types::Types;

/// A constant for each `::STRUCT__size` and `::STRUCT__FIELD` in the code.
pub fn constants(hand_written: &str, headers: &Headers, types: &Types) -> Result<String> {
    let names = hand_written.split("::").skip(1).filter_map(|rest| {
        rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next()?.split_once("__")
    });
    let mut code = String::new();
    for (owner, field) in names.collect::<BTreeSet<_>>() {
        let Some(CType::Named(tag)) = headers.typedefs.get(owner) else { continue };
        let members = headers.structs.get(tag).with_context(|| format!("{owner} is no struct"))?;
        let (offsets, size, _) = types.offsets(tag, members)?;
        let place = members.iter().position(|(name, _)| name.trim_end_matches('_') == field);
        let value = if field == "size" { Some(size) } else { place.map(|place| offsets[place]) };
        let value = value.with_context(|| format!("{owner} has no field {field}"))?;
        writeln!(code, "pub const {owner}__{field}: usize = {value};")?;
    }
    Ok(code)
}
