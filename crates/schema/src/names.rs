//! Looks up what a user has typed, and gives the nearest right name when it is wrong.

use wildmatch::WildMatch;

use crate::{Function, builtin_apis};

/// Says that no `what` has the name, and which is nearest.
pub fn unknown_name<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    // Far longer than any name, and comparing takes time with the length.
    let typed: String = name.chars().take(128).collect();
    let lower = typed.to_lowercase();
    match known.min_by_key(|known| strsim::levenshtein(&known.to_lowercase(), &lower)) {
        Some(nearest) => format!("no {what} is called `{typed}`. The nearest name is `{nearest}`"),
        None => format!("there is no {what}"),
    }
}

/// The name's place among the known ones.
pub fn one_of(what: &str, name: &str, known: &[impl AsRef<str>]) -> Result<usize, String> {
    place_among(what, name, known.iter().map(AsRef::as_ref))
}

/// The same, with no list to make.
#[inline]
pub fn place_among<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, String> {
    known.clone().position(|known| known == name).ok_or_else(|| unknown_name(what, name, known))
}

/// At least one function. The pattern may hold the wildcards `*` and `?`.
pub fn functions_called(pattern: &str) -> Result<Vec<&'static Function>, String> {
    let (all, matcher) =
        (|| builtin_apis().flat_map(|api| &api.functions), WildMatch::new(pattern));
    let found: Vec<_> = all().filter(|function| matcher.matches(&function.name)).collect();
    if found.is_empty() {
        return Err(unknown_name("function", pattern, all().map(|function| &*function.name)));
    }
    Ok(found)
}
