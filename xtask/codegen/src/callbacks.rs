//! Matches the numbers by which a vendor's tool interface reports calls with the functions.

use anyhow::Result;

use crate::functions::Described;
use crate::headers::{CType, Headers};
use crate::overlay::Overlay;
use crate::types::Types;

/// The agent's `Callback` for each number, in order. `api` is the API's place in the overlay.
pub fn entries(
    api: usize,
    functions: &[Described],
    headers: &Headers,
    overlay: &Overlay,
    types: &Types,
) -> Result<Vec<String>> {
    let Some(naming) = &overlay.callbacks else { return Ok(Vec::new()) };
    let mut entries = Vec::new();
    for (constant, number) in &headers.constants {
        let Some(whole) = constant.strip_prefix(&naming.prefix) else { continue };
        let name = without_release(whole);
        let plain = naming.variants.iter().find_map(|variant| name.strip_suffix(variant));
        let Some(function) = functions.iter().find(|it| it.symbol == plain.unwrap_or(name)) else {
            continue;
        };
        // An earlier release's number has another struct, or none any more.
        let mut owner = format!("{whole}{}", naming.params);
        if let Some(CType::Named(tag)) = headers.typedefs.get(&owner) {
            owner.clone_from(tag);
        }
        let members = headers.structs.get(&owner).map_or(&[][..], Vec::as_slice);
        let params = &function.schema.params;
        let names = members.iter().map(|(name, _)| name.trim_end_matches('_'));
        if !params.is_empty() && !names.eq(params.iter().map(|param| &*param.name)) {
            continue;
        }
        let members = &members[..params.len()];
        let (offsets, ..) = types.offsets(&owner, members)?;
        let mut fields = Vec::new();
        for ((offset, (_, ty)), carrier) in offsets.iter().zip(members).zip(&function.forwarded) {
            let is_struct = carrier.starts_with("Words");
            let size = if is_struct { 0 } else { types.size_and_alignment(ty)?.0 };
            fields.push(format!("({offset}, {size})"));
        }
        let (identifier, variant, fields) =
            (&function.identifier, plain.is_some(), fields.join(", "));
        entries.push((
            number,
            format!("Callback::new({api}, {number}, {identifier}, {variant}, &[{fields}])"),
        ));
    }
    entries.sort();
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

/// Drops a suffix such as `_v11060`, but not one such as `_v2`.
fn without_release(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((function, release)) if release.parse::<u32>().is_ok_and(|it| it >= 1000) => function,
        _ => name,
    }
}
