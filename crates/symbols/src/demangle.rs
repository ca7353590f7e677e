//! C++ and Rust names, made readable.

/// Gives any other name back as it is. Return types are left out, so that a name starts with its
/// namespace. One that can be read only in part ends in `<...>(...)`.
pub fn demangle(name: &str) -> String {
    // Rust's older mangling is valid C++ too. It is told by the hash at its end.
    let hash = name.rsplit_once("17h").and_then(|(_, rest)| rest.get(..17)?.strip_suffix('E'));
    let is_rust =
        name.starts_with("_R") || hash.is_some_and(|it| it.bytes().all(|b| b.is_ascii_hexdigit()));
    if is_rust && let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C function called `f` would be read as the type `float`.
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let whole = symbol.and_then(|it| it.demangle_with_options(&options).ok());
    whole.or_else(|| leading_names(name)).unwrap_or_else(|| name.to_owned())
}

/// `cpp_demangle` gives up on some `enable_if` return types, such as `cl::Kernel::setArg`'s. The
/// plain names at the start still say whose function it is.
fn leading_names(mangled: &str) -> Option<String> {
    let nested = mangled.strip_prefix("_ZN");
    let mut rest = nested.or(mangled.strip_prefix("_Z"))?.trim_start_matches(['K', 'V', 'R', 'O']);
    let mut names = Vec::new();
    if let Some(after) = rest.strip_prefix("St") {
        names.push("std");
        rest = after;
    }
    while let Some(digits @ 1..) = rest.find(|c: char| !c.is_ascii_digit()) {
        let (name, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        names.push(name);
        rest = if nested.is_some() { after } else { "" };
    }
    (!names.is_empty()).then(|| format!("{}<...>(...)", names.join("::")))
}
