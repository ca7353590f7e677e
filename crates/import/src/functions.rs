//! Describes imported calls, of which a file gives little more than the name.

use acceltrace_schema::{
    API_NAMES, Api, Constant, EnumSet, Function, FunctionId, Param, ParamRole, Role, SetId, Trait,
    Type,
};
use acceltrace_trace::{Direction, HostMemory, OpKind, Tables};
use rustc_hash::FxHashMap;

use crate::profile::{TextId, Work};

/// Past the blocks of the APIs that can be recorded.
const FIRST_ID: u32 = API_NAMES.len() as u32 * Api::IDS;

/// Stands for the function of a device operation whose launch is not in the file.
pub const NO_LAUNCH: FunctionId = FunctionId(FIRST_ID);

/// The first entry with a part that a function's name holds gives its role.
#[rustfmt::skip]
const ROLES: &[(Role, &[&str])] = &[
    // These describe work, and do none.
    (Role::Set, &["GraphAdd", "NodeSet", "SetParams", "CallConfiguration"]),
    (Role::Query, &["Get", "Query", "IsCapturing", "Occupancy", "ElapsedTime", "PeekAt", "CanAccess"]),
    (Role::Wait, &["Synchronize", "QueueFinish", "urEventWait"]),
    (Role::Submit, &["EventRecord", "StreamWait", "StreamWrite", "HostFunc", "AddCallback", "Prefetch"]),
    (Role::Launch, &["Launch"]),
    (Role::Copy, &["Memcpy", "MemoryCopy"]),
    (Role::Fill, &["Memset", "Fill"]),
    (Role::Free, &["Free", "MemRelease"]),
    (Role::Allocate, &["Malloc", "Alloc", "MemCreate"]),
    (Role::Build, &["ModuleLoad", "LibraryLoad", "LinkComplete", "GraphInstantiate", "ProgramBuild"]),
    (Role::Release, &["Destroy", "Unload", "Release"]),
    (Role::Retain, &["Retain"]),
    (Role::Create, &["Create"]),
    (Role::Set, &["Set"]),
];

/// The usual statuses, as the runtime and the driver spell them. Others show as numbers.
const STATUSES: [(i64, [&str; 2]); 8] = [
    (0, ["cudaSuccess", "CUDA_SUCCESS"]),
    (1, ["cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE"]),
    (2, ["cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY"]),
    (100, ["cudaErrorNoDevice", "CUDA_ERROR_NO_DEVICE"]),
    (400, ["cudaErrorInvalidResourceHandle", "CUDA_ERROR_INVALID_HANDLE"]),
    (500, ["cudaErrorSymbolNotFound", "CUDA_ERROR_NOT_FOUND"]),
    (600, ["cudaErrorNotReady", "CUDA_ERROR_NOT_READY"]),
    (700, ["cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS"]),
];

/// Those that answer a question.
const PROBING_STATUSES: [i64; 3] = [100, 500, 600];

/// Each trait, with the role that it goes with and the parts of names that give it.
#[rustfmt::skip]
const TRAITS: &[(Trait, Role, &[&str])] = &[
    (Trait::Polls, Role::Query, &["EventQuery", "StreamQuery"]),
    (Trait::Probes, Role::Query, &["PointerGet", "GetProcAddress", "GetDriverEntryPoint", "LastError"]),
    (Trait::HostMemory, Role::Allocate, &["Host"]),
    (Trait::SharedMemory, Role::Allocate, &["Managed"]),
    (Trait::Pooled, Role::Allocate, &["Async"]),
];

fn traits_of(name: &str, role: Role) -> Vec<Trait> {
    let named = TRAITS
        .iter()
        .filter(|(_, with, parts)| *with == role && parts.iter().any(|part| name.contains(part)));
    let waits_for_device = role == Role::Free && name.contains("Free") && !name.contains("Async");
    named.map(|(found, ..)| *found).chain(waits_for_device.then_some(Trait::Blocks)).collect()
}

fn role_of(name: &str) -> Role {
    let found = ROLES.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
    found.map_or(Role::Other, |(role, _)| *role)
}

fn api_of(name: &str) -> &'static str {
    let name = name.trim_start_matches('_');
    [
        ("hip", "hip"),
        ("cuda", "cuda_runtime"),
        ("cu", "cuda_driver"),
        ("ur", "ur"),
        ("ze", "level_zero"),
    ]
    .into_iter()
    .find(|(start, _)| name.starts_with(start))
    .map_or("cuda_runtime", |(_, api)| api)
}

/// What the file tells of one call's arguments.
#[derive(Clone, Copy, Default)]
pub struct Facts<'a> {
    pub stream: Option<u64>,
    pub bytes: Option<u64>,
    pub work: Option<&'a Work>,
}

#[derive(Clone, Copy)]
struct Named {
    role: Role,
    is_async: bool,
    /// One for each set of known arguments, so that an unknown one is left out and not shown as zero.
    ids: [Option<FunctionId>; 4],
}

pub struct Functions {
    named: FxHashMap<TextId, Named>,
    has_statuses: bool,
}

impl Functions {
    pub fn new(has_statuses: bool) -> Self {
        Self { named: FxHashMap::default(), has_statuses }
    }

    /// Gives the call's function, and appends the words of its parameters.
    pub fn describe(
        &mut self,
        (text, name): (TextId, &str),
        facts: Facts,
        tables: &mut Tables,
        words: &mut Vec<u64>,
    ) -> (FunctionId, Role) {
        let named = self.named.entry(text).or_insert_with(|| Named {
            role: role_of(name),
            is_async: name.contains("Async")
                || !matches!(api_of(name), "hip" | "cuda_runtime" | "cuda_driver"),
            ids: [None; 4],
        });
        let transfers = matches!(named.role, Role::Copy | Role::Fill);
        let blocking =
            transfers.then(|| u64::from(!named.is_async && blocks(named.role, facts.work)));
        let known = [facts.stream, facts.bytes.filter(|_| transfers), blocking];
        words.extend(known.iter().flatten());
        let form = usize::from(known[0].is_some()) * 2 + usize::from(known[1].is_some());
        let id = *named.ids[form].get_or_insert_with(|| {
            let params = [
                ("stream", Type::Unsigned(8), ParamRole::Queue),
                ("bytes", Type::Unsigned(8), ParamRole::Bytes),
                ("blocking", Type::Bool(4), ParamRole::Blocking),
            ];
            let params = params.into_iter().zip(known).filter(|(_, word)| word.is_some());
            let params = params.map(|((name, ty, role), _)| Param {
                name: name.into(),
                ty,
                output: false,
                role: Some(role),
            });
            let id = FunctionId(NO_LAUNCH.0 + 1 + tables.functions.len() as u32);
            let status = self.has_statuses.then(|| status_set(api_of(name), tables));
            let function =
                Function { params: params.collect(), status, ..bare(id, name, named.role) };
            tables.functions.insert(id, function);
            id
        });
        (id, named.role)
    }
}

/// Whether a copy or fill that is not named asynchronous waits. Within a device, neither does.
fn blocks(role: Role, work: Option<&Work>) -> bool {
    match work {
        Some(work) if work.kind == OpKind::Fill => work.host_memory != HostMemory::Unknown,
        Some(work) => role == Role::Copy && work.direction != Some(Direction::DeviceToDevice),
        None => role == Role::Copy,
    }
}

fn bare(id: FunctionId, name: &str, role: Role) -> Function {
    Function {
        id,
        api: api_of(name).into(),
        name: name.into(),
        role,
        params: Vec::new(),
        returns: None,
        status: None,
        deprecated: false,
        attachments: Vec::new(),
        traits: traits_of(name, role),
    }
}

/// Adds [`NO_LAUNCH`], in the API of the file's first call, so that `--api` keeps its operations.
pub fn add_no_launch(tables: &mut Tables) {
    let mut function = bare(NO_LAUNCH, "(no launch record)", Role::Other);
    if let Some(first) = tables.functions.get(&FunctionId(NO_LAUNCH.0 + 1)) {
        function.api.clone_from(&first.api);
    }
    tables.functions.insert(NO_LAUNCH, function);
}

fn status_set(api: &str, tables: &mut Tables) -> SetId {
    let column = usize::from(api == "cuda_driver");
    let id = SetId(FIRST_ID + column as u32);
    let constant = |(value, names): (i64, [&str; 2])| Constant {
        name: names[column].into(),
        value,
        ty: None,
        traits: Vec::from_iter(PROBING_STATUSES.contains(&value).then_some(Trait::Probes)),
    };
    tables.sets.entry(id).or_insert_with(|| EnumSet {
        id,
        name: ["cudaError_t", "CUresult"][column].into(),
        constants: STATUSES.map(constant).into(),
    });
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_mention_work_without_doing_it_get_no_role_of_work() {
        for (name, role) in [
            ("cudaGraphAddMemcpyNode", Role::Set),
            ("cudaStreamWaitEvent", Role::Submit),
            ("cudaLaunchHostFunc", Role::Submit),
            ("cuMemGetAllocationGranularity", Role::Query),
            ("cudaEventQuery", Role::Query),
            ("hipExtModuleLaunchKernel", Role::Launch),
            ("hipMemcpyWithStream", Role::Copy),
            ("cuMemsetD8Async", Role::Fill),
            ("cudaHostAlloc", Role::Allocate),
            ("cuCtxSynchronize", Role::Wait),
        ] {
            assert_eq!(role_of(name), role, "{name}");
        }
    }
}
