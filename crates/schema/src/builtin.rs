//! The APIs that this build can record.

use std::sync::OnceLock;

pub use crate::generated::API_NAMES;
use crate::generated::TABLES;
use crate::{Api, FunctionId};

/// Parsed on first use: most programs touch one API.
fn parsed(block: usize) -> Option<&'static Api> {
    static PARSED: [OnceLock<Api>; API_NAMES.len()] = [const { OnceLock::new() }; API_NAMES.len()];
    let json = TABLES.get(block)?;
    Some(
        PARSED[block]
            .get_or_init(|| serde_json::from_str(json).expect("the generator writes valid tables")),
    )
}

pub fn api_of(function: FunctionId) -> Option<&'static Api> {
    parsed((function.0 / Api::IDS) as usize)
}

/// The names of the roles that functions have, in order.
pub fn role_names() -> Vec<String> {
    let roles = builtin_apis().flat_map(|api| &api.functions).map(|function| function.role);
    roles.collect::<std::collections::BTreeSet<_>>().into_iter().map(crate::Role::name).collect()
}

pub fn builtin_apis() -> impl Iterator<Item = &'static Api> {
    (0..API_NAMES.len()).filter_map(parsed)
}
