//! Groups constants into sets: an enum's members, and macros by the comment that they stand under.

use indexmap::IndexMap;

use crate::headers::Headers;
use crate::overlay::Overlay;

/// Each set's constants, in order of value, with the first name that each value has.
pub fn group(headers: &Headers, overlay: &Overlay) -> IndexMap<String, Vec<(String, i64)>> {
    let headed = by_heading(headers, overlay);
    let mut sets: IndexMap<String, Vec<(String, i64)>> = IndexMap::new();
    for (heading, name, value) in headed {
        let takers = overlay
            .sets
            .iter()
            .filter(|(_, taken)| taken.contains(&heading) || taken.contains(&name));
        let own = headers.typedefs.contains_key(&heading).then_some(&heading);
        for set in takers.map(|(set, _)| set).chain(own) {
            sets.entry(set.clone()).or_default().push((name.clone(), value));
        }
    }
    let enums = headers.enums.iter().filter(|(name, _)| overlay.enums.contains(name));
    let is_member = |(name, _): &&(String, i64)| !overlay.not_constants.contains(name);
    sets.extend(enums.map(|(name, members)| {
        (name.clone(), members.iter().filter(is_member).cloned().collect())
    }));
    for constants in sets.values_mut() {
        constants.sort_by_key(|(_, value)| *value);
        constants.dedup_by_key(|(_, value)| *value);
    }
    sets
}

/// A heading is the first word of a one-line comment at the start of a line.
fn by_heading(headers: &Headers, overlay: &Overlay) -> Vec<(String, String, i64)> {
    let mut headed = Vec::new();
    let mut heading = "";
    for line in headers.text.lines() {
        let mut words = line.split_whitespace();
        match (words.next(), words.next()) {
            (Some("/*"), Some(word)) if line.starts_with('/') && !line.contains("reserved") => {
                heading = word
            }
            (Some(banner), _) if banner.starts_with("/***") => heading = "",
            (Some("#define"), Some(name)) if !overlay.not_constants.contains(name) => {
                headed.extend(
                    headers.constants.get(name).map(|value| (heading.into(), name.into(), *value)),
                );
            }
            _ => {}
        }
    }
    headed
}
