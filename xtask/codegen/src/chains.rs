//! Structs that start with a tag and a link to a further struct, as in Level Zero and UR.

use std::collections::HashMap;
use std::fmt::Write;

use acceltrace_schema::{SetId, Type};
use anyhow::Result;

use crate::headers::Headers;
use crate::types::Types;

/// The struct that each constant's comment names as `::name`, after the constant or above it.
pub fn named_in_comments(headers: &Headers) -> HashMap<&str, &str> {
    fn first_word(text: &str) -> &str {
        text.trim().split(|c: char| c != '_' && !c.is_alphanumeric()).next().unwrap_or_default()
    }
    let (mut named, mut above) = (HashMap::new(), None);
    for line in headers.text.lines() {
        let (code, comment) = line.split_once("///").unwrap_or((line, ""));
        let name = comment.trim_start_matches(['<', ' ']).strip_prefix("::").map(first_word);
        let name = name.filter(|name| name.ends_with("_t"));
        if code.trim().is_empty() {
            above = name.or(above).filter(|_| !comment.starts_with('<'));
        } else {
            named.extend(name.or(above.take()).map(|name| (first_word(code), name)));
        }
    }
    named
}

/// A bit for each word of a struct that points to a text, and the set of its chain.
fn links_of(ty: &Type) -> (u32, Option<SetId>) {
    let Type::Struct(_, fields) = ty else { return (matches!(ty, Type::Pointer(_)).into(), None) };
    let (mut texts, mut chain) = (0, None);
    for field in fields {
        match &field.ty {
            Type::Pointer(to) if let Type::Chained(set) = **to => chain = Some(set),
            Type::Pointer(_) => texts |= 1u32.checked_shl(field.offset / 8).unwrap_or(0),
            _ => {}
        }
    }
    (texts, chain)
}

/// The agent's `Extent` for what a parameter's target points to, if anything.
pub fn extent(target: &Type, elements: &str) -> Option<String> {
    let element = if let Type::Array(element) = target { element } else { target };
    let (texts, chain) =
        if let Type::Chained(set) = *element { (0, Some(set)) } else { links_of(element) };
    let table = chain.map_or("[]".into(), |set| format!("CHAIN_{}", set.0));
    let size = element.size().unwrap_or(0);
    (texts != 0 || chain.is_some()).then(|| {
        format!(
            "Linked(Links {{ size: {size}, texts: {texts:#x}, chain: &{table}, elements: Elements::{elements} }})"
        )
    })
}

/// The agent's table for each set of tags.
pub fn tables(types: &Types) -> Result<String> {
    let mut code = String::new();
    for set in types.enum_sets()?.iter().filter(|set| types.is_tag_set(&set.name)) {
        let layouts = set.constants.iter().filter_map(|constant| {
            let (ty, tag) = (constant.ty.as_ref()?, constant.value as u32);
            let (size, texts) = (ty.size()?, links_of(ty).0);
            Some(format!("    Layout {{ tag: {tag:#x}, size: {size}, texts: {texts:#x} }},\n"))
        });
        let layouts: Vec<String> = layouts.collect();
        let (id, count, layouts) = (set.id.0, layouts.len(), layouts.concat());
        writeln!(code, "\nstatic CHAIN_{id}: [Layout; {count}] = [\n{layouts}];")?;
    }
    Ok(code)
}
