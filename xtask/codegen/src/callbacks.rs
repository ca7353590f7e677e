//! Matches the numbers by which a vendor's tool interface reports calls with the functions.

use anyhow::{Context, Result};

use crate::functions::Described;
use crate::headers::{CType, Headers};
use crate::overlay::{Arguments, Overlay};
use crate::types::Types;

/// The agent's `Callback` for each number, in order. `api` is the API's place in the overlay.
pub fn entries(
    api: usize,
    functions: &[Described],
    headers: &Headers,
    overlay: &Overlay,
    types: &Types,
) -> Result<Vec<String>> {
    if let Some(arguments) = &overlay.arguments {
        return by_name(arguments, functions, headers, types);
    }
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
        let fields = fields(function, offsets.into_iter().zip(members), types)?;
        let (identifier, variant) = (&function.identifier, plain.is_some());
        entries.push((
            number,
            format!("Callback::new({api}, {number}, {identifier}, {variant}, &[{fields}])"),
        ));
    }
    entries.sort();
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

/// The agent's `Callback` for each function that the union describes.
fn by_name(
    arguments: &Arguments,
    functions: &[Described],
    headers: &Headers,
    types: &Types,
) -> Result<Vec<String>> {
    // A member's offset, and the name and members of its type.
    let member = |owner: &str, wanted: &str| {
        let members = headers.structs.get(owner)?;
        let place = members.iter().position(|(name, _)| name == wanted)?;
        let CType::Named(ty) = &members[place].1 else { return None };
        Some((types.offsets(owner, members).ok()?.0[place], ty, headers.structs.get(ty)?))
    };
    let (start, union, _) =
        member(&arguments.owner, &arguments.union).context("`arguments` names no union")?;
    let mut entries = Vec::new();
    for function in functions.iter().filter(|it| !arguments.unstable.contains(&it.symbol)) {
        let mut params = Vec::new();
        if let Some((_, owner, members)) = member(union, &function.symbol) {
            let offsets = types.offsets(owner, members)?.0.into_iter().map(|it| start + it);
            params.extend(offsets.zip(members).filter(|(_, it)| !arguments.copies.contains(&it.0)));
        }
        if params.len() == function.schema.params.len() {
            let fields = fields(function, params.into_iter(), types)?;
            entries.push(format!("Callback::new({}, &[{fields}])", function.identifier));
        }
    }
    Ok(entries)
}

/// Each parameter's offset and size, for the agent's `Fields`.
fn fields<'a>(
    function: &Described,
    params: impl Iterator<Item = (u32, &'a (String, CType))>,
    types: &Types,
) -> Result<String> {
    let mut fields = Vec::new();
    for ((offset, (_, ty)), carrier) in params.zip(&function.forwarded) {
        let is_struct = carrier.starts_with("Words");
        let size = if is_struct { 0 } else { types.size_and_alignment(ty)?.0 };
        fields.push(format!("({offset}, {size})"));
    }
    Ok(fields.join(", "))
}

/// Drops a suffix such as `_v11060`, but not one such as `_v2`.
fn without_release(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((function, release)) if release.parse::<u32>().is_ok_and(|it| it >= 1000) => function,
        _ => name,
    }
}
