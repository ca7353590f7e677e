//! An API whose releases lay out the same functions differently, each with headers of its own.
//!
//! Every release gets its own functions and sets. After them come the bare functions, for a release
//! that is not known: one for each name, with no parameters, and then spares for other names.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use acceltrace_schema::{Api, EnumSet, Function, FunctionId, Role, Type};
use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use crate::functions::{self, Described};
use crate::headers::Headers;
use crate::overlay::Overlay;
use crate::types::Types;
use crate::{chains, emit};

/// All that can hold arguments: the registers, and more of the stack than any function has needed.
const EVERY_ARGUMENT: [&str; 7] = ["u64", "u64", "u64", "u64", "u64", "u64", "Words<32>"];

/// Gives the schema's tables and the agent's code.
pub fn generate(
    folder: &Path,
    overlays: Vec<Overlay>,
    hand_written: &str,
) -> Result<(String, String)> {
    let (mut all, mut sets) = (Vec::<Described>::new(), Vec::<EnumSet>::new());
    let (mut releases, mut chain_tables, mut latest) = (String::new(), String::new(), None);
    let (count, mut handlers) = (overlays.len(), String::new());
    for mut overlay in overlays {
        let release = overlay.release.clone().context("each API must name its release")?;
        let headers = Headers::read(&folder.join(&release), &overlay)?;
        (overlay.functions_before, overlay.sets_before) = (all.len() as u32, sets.len() as u32);
        let types = Types::new(&headers, &overlay)?;
        let mut own = functions::describe_all(&headers, &overlay, &types)?;
        for function in &mut own {
            function.identifier += &format!("_{}", release.replace('.', "_"));
            if overlay.is_reported && overlay.cheap.contains(&function.symbol) {
                writeln!(
                    handlers,
                    "        {0} => Handlers::of::<{{ {0} }}>(),",
                    function.identifier
                )?;
            }
        }
        let params = own.iter().flat_map(|it| &it.schema.params).map(|param| &*param.name);
        let own_sets = types.enum_sets()?;
        // One with no type is deprecated, and not in the library.
        let queries = own_sets.iter().flat_map(|set| &set.constants).filter(|it| it.ty.is_some());
        let queries = queries.map(|it| &*it.name).filter(|name| name.starts_with(&overlay.telling));
        writeln!(
            releases,
            "    Release {{ name: {release:?}, functions: {:?}, params: {:?}, queries: {:?} }},",
            all.len()..all.len() + own.len(),
            Vec::from_iter(params.collect::<BTreeSet<_>>()).join(" "),
            Vec::from_iter(queries).join(" "),
        )?;
        sets.extend(own_sets);
        chain_tables += &chains::tables(&types)?;
        all.extend(own);
        latest = Some((headers, overlay));
    }
    let (headers, overlay) = latest.context("the overlay names no release")?;
    let sizes = param_sizes(&all);
    let first_bare = all.len();
    all.extend(bare(&all, &overlay)?);
    ensure!(all.len() <= Api::IDS as usize, "the releases have too many functions in all");

    let mut code = emit::capture_code(&all, &headers, &overlay, &[], hand_written)?;
    let first_spare = all.len() - overlay.spare_functions;
    writeln!(code, "\npub static RELEASES: [Release; {count}] = [\n{releases}];\n")?;
    writeln!(code, "pub const TELLING: &str = {:?};", overlay.telling)?;
    writeln!(code, "pub const BARE: Range<usize> = {:?};", first_bare..first_spare)?;
    writeln!(code, "pub const SPARE: Range<usize> = {:?};", first_spare..all.len())?;
    writeln!(code, "\n#[inline(always)]\npub fn handlers(function: usize) -> Handlers {{")?;
    writeln!(code, "    match function {{\n{handlers}        _ => Handlers::SHARED,\n    }}\n}}")?;
    Ok((emit::tables(&all, &sets)?, code + &sizes + &chain_tables))
}

fn bare(known: &[Described], overlay: &Overlay) -> Result<Vec<Described>> {
    let by_name: IndexMap<&str, &Function> =
        known.iter().map(|it| (&*it.symbol, &it.schema)).collect();
    let status = known.last().and_then(|it| it.schema.status);
    let spares = (0..overlay.spare_functions).map(|index| format!("{}Unnamed{index}", overlay.api));
    let names = by_name.keys().map(|name| name.to_string()).chain(spares);
    let first_id = overlay.first_id() + known.len() as u32;
    let describe = |(name, id): (String, u32)| Described {
        schema: Function {
            id: FunctionId(id),
            api: overlay.api.clone(),
            role: by_name.get(&*name).map_or(Role::Other, |known| known.role),
            traits: overlay.traits_of(&name),
            name: name.clone(),
            params: Vec::new(),
            returns: None,
            status,
            deprecated: false,
            attachments: Vec::new(),
        },
        identifier: format!("{name}_bare"),
        symbol: name,
        forwarded: EVERY_ARGUMENT.map(String::from).into(),
        extents: Vec::new(),
        hook: "None".into(),
        shares_wrapper: true,
    };
    Ok(names.zip(first_id..).map(describe).collect())
}

/// For a tool interface that passes a pointer to each argument.
fn param_sizes(functions: &[Described]) -> String {
    let sizes_of = |function: &Described| -> String {
        let size = |(ty, carrier): (&Type, &String)| match carrier.starts_with("Words") {
            true => '0',
            false => char::from(b'0' + ty.size().unwrap_or(8) as u8),
        };
        function.schema.params.iter().map(|it| &it.ty).zip(&function.forwarded).map(size).collect()
    };
    let most = functions.iter().map(|it| it.schema.params.len()).max().unwrap_or(0);
    let lines = functions.iter().map(|it| format!("    *b\"{:most$}\",\n", sizes_of(it)));
    format!(
        "\n/// Each parameter's size as a digit, or zero for a struct.\n\
         pub static PARAM_SIZES: [[u8; {most}]; {}] = [\n{}];\n",
        functions.len(),
        lines.collect::<String>()
    )
}

/// The type that each constant's comment starts with, as `[uint32_t]`, in the overlay's spelling.
pub fn typed_in_comments(headers: &Headers) -> IndexMap<&str, String> {
    let (mut typed, mut above) = (IndexMap::new(), None);
    for line in headers.text.lines().map(str::trim) {
        if let Some(comment) = line.strip_prefix("///") {
            above = above.or_else(|| Some(spelling(comment.trim().strip_prefix('[')?)));
        } else if let (Some(ty), Some((name, _))) = (above.take(), line.split_once(" =")) {
            typed.extend((ty != "deprecated-value").then_some((name, ty)));
        }
    }
    typed
}

fn spelling(comment: &str) -> String {
    let (name, rest) = comment.split_at(comment.find(['[', ']']).unwrap_or(comment.len()));
    let element = match name.trim_start_matches("::") {
        "char" => return "text".into(),
        "int" => "i32".into(),
        name if name.ends_with('*') => "address".into(),
        name if let Some((sign, bits)) = name.split_once("int")
            && let Some(bits) = bits.strip_suffix("_t").filter(|it| it.parse::<u8>().is_ok()) =>
        {
            format!("{}{bits}", if sign == "u" { 'u' } else { 'i' })
        }
        name => name.into(),
    };
    if rest.starts_with('[') { element + "[]" } else { element }
}
