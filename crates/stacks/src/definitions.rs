//! What the caller is told when a stack, or a part of one, is first seen.

use std::ops::Range;

/// Names a stack. The caller chooses the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub u32);

/// Names one load of an executable or library. The caller chooses the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub u32);

/// Names a Python function, by file and name. The caller chooses the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(pub u32);

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// `address` is as the module's file has it, and lies inside the calling instruction: look it
    /// up as it is.
    Native { module: ModuleId, address: u64 },
    /// Code in no module, such as a JIT's.
    Anonymous { address: u64 },
    /// `line` is 0 where the instruction has none.
    Python { code: CodeId, line: u32 },
}

/// An executable or library, as loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Absolute, unless the module has no file.
    pub path: Vec<u8>,
    /// The address in memory less the address in the file.
    pub bias: u64,
    /// Where it lies in memory.
    pub range: Range<u64>,
    /// Empty if it was linked without one.
    pub build_id: Vec<u8>,
    /// Stands in for a missing build id: the file's [`file_stamp`](crate::file_stamp). Otherwise,
    /// or if the file is already gone, 0.
    pub stamp: u64,
    /// Whether this is the program itself.
    pub is_executable: bool,
}

/// Hands out ids and records what they stand for.
///
/// Any method may refuse with `None`. The take then gives `None`, and the next one asks again.
/// Parts are defined before the stack that uses them. All threads share the ids, and none sees an
/// id before its method has returned. Calls are made one at a time, under a lock.
pub trait Definitions {
    fn module(&mut self, module: &Module) -> Option<ModuleId>;

    /// `name` is the qualified name from Python 3.11 on. Both are UTF-8, except where the file's
    /// name on disk is not.
    fn code(&mut self, file: &[u8], name: &[u8]) -> Option<CodeId>;

    /// `frames` are innermost first. `truncated` says that outer frames are missing.
    fn stack(&mut self, frames: &[Frame], truncated: bool) -> Option<StackId>;
}
