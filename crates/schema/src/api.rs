//! Functions, their parameters, and the roles that analyses are written against.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Type;

/// Names a function among those of all APIs: each API owns a block of ids.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct FunctionId(pub u32);

/// Names a set of constants, from the same blocks as [`FunctionId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SetId(pub u32);

pub type EnumSets = FxHashMap<SetId, EnumSet>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Api {
    pub functions: Vec<Function>,
    pub sets: Vec<EnumSet>,
}

impl Api {
    /// The size of each API's block of ids.
    pub const IDS: u32 = 2048;

    pub fn function(&self, id: FunctionId) -> Option<&Function> {
        self.functions.get((id.0 % Self::IDS) as usize)
    }

    pub fn set(&self, id: SetId) -> Option<&EnumSet> {
        self.sets.get((id.0 % Self::IDS) as usize)
    }

    /// Every set needed to spell a call of `function`.
    pub fn sets_of(&self, function: &Function) -> Vec<&EnumSet> {
        let mut wanted = Vec::from_iter(function.status);
        for ty in function.params.iter().map(|param| &param.ty).chain(&function.returns) {
            ty.collect_sets(&mut wanted);
        }
        let mut found: Vec<&EnumSet> = Vec::new();
        while let Some(id) = wanted.pop() {
            if let Some(set) = self.set(id).filter(|_| found.iter().all(|set| set.id != id)) {
                for ty in set.constants.iter().filter_map(|constant| constant.ty.as_ref()) {
                    ty.collect_sets(&mut wanted);
                }
                found.push(set);
            }
        }
        found
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub id: FunctionId,
    pub api: String,
    pub name: String,
    pub role: Role,
    pub params: Vec<Param>,
    /// What the function returns besides its status, such as a new handle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returns: Option<Type>,
    /// The constants that spell the call's status, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<SetId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    /// Names of texts that the agent may attach to a call, such as a build log. They are
    /// numbered on from the parameters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
}

impl Function {
    pub fn param_with(&self, role: ParamRole) -> Option<usize> {
        self.params.iter().position(|param| param.role == Some(role))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Create,
    /// Creates a kernel, and returns its handle.
    CreateKernel,
    Retain,
    Release,
    Allocate,
    Free,
    Build,
    Launch,
    Copy,
    Fill,
    /// Gives a device any other command.
    Submit,
    Wait,
    Query,
    /// Changes a setting, such as a kernel's argument.
    Set,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    pub ty: Type,
    /// The runtime writes through this pointer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<ParamRole>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParamRole {
    Queue,
    Kernel,
    WaitList,
    SignalEvent,
    Bytes,
    Blocking,
    /// Where the runtime writes the call's status.
    Status,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnumSet {
    pub id: SetId,
    pub name: String,
    /// In order of value, one name for each.
    pub constants: Vec<Constant>,
}

impl EnumSet {
    pub fn find(&self, value: i64) -> Option<&Constant> {
        let index = self.constants.binary_search_by_key(&value, |constant| constant.value).ok()?;
        self.constants.get(index)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    pub value: i64,
    /// For a query's name or a property's key: the type of the value that goes with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ty: Option<Type>,
}
