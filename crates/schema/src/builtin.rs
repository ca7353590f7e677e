//! The APIs that this build can record.

use std::sync::OnceLock;

use crate::{Api, FunctionId};

/// Every name that a trace may give as a call's API. A name's position picks its block of ids.
pub const API_NAMES: [&str; 6] =
    ["opencl", "level_zero", "ur", "hip", "cuda_driver", "cuda_runtime"];

const GENERATED: [(usize, &str); 6] = [
    (0, include_str!("generated/opencl.json")),
    (1, include_str!("generated/level_zero.json")),
    (2, include_str!("generated/ur.json")),
    (3, include_str!("generated/hip.json")),
    (4, include_str!("generated/cuda_driver.json")),
    (5, include_str!("generated/cuda_runtime.json")),
];

/// Parsed on first use: most programs touch one API.
fn parsed(block: usize) -> Option<&'static Api> {
    static PARSED: [OnceLock<Api>; API_NAMES.len()] = [const { OnceLock::new() }; API_NAMES.len()];
    let (_, json) = GENERATED.iter().find(|(number, _)| *number == block)?;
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
