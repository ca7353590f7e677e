//! Where in a program something happened: its stack, and the ranges that were open.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{FrameId, NameId, RangeId, StackId, Tables};

/// One call in a stack, inlined or not, with all that is known of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct StackFrame {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// For native code: the executable or library, and the address in its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl StackFrame {
    /// The function, and then the whole path and line, or else the module and offset.
    pub fn in_full(&self) -> String {
        let place = match (self.file.as_ref().zip(self.line), &self.module) {
            (Some((file, line)), _) => format!("{file}:{line}"),
            (None, Some(module)) => format!("{module}+{:#x}", self.offset.unwrap_or(0)),
            (None, None) => {
                self.file.clone().unwrap_or_else(|| format!("{:#x}", self.offset.unwrap_or(0)))
            }
        };
        self.function.as_ref().map_or(place.clone(), |function| format!("{function} ({place})"))
    }
}

/// The best that is known, in brief: `train.py:212`, or else the function, or else `module+0xoffset`.
impl fmt::Display for StackFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file.as_deref().zip(self.line), &self.function, &self.module) {
            (Some((file, line)), ..) => write!(f, "{}:{line}", file_name(file)),
            (None, Some(function), _) => f.write_str(function),
            (None, None, Some(module)) => {
                write!(f, "{}+{:#x}", file_name(module), self.offset.unwrap_or(0))
            }
            (None, None, None) => write!(f, "{:#x}", self.offset.unwrap_or(0)),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<FrameId>,
    /// Which of them is the call site: the first that is the user's own. With none, it is past the end.
    pub site: u32,
    /// Outer frames are missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// A range's name, within the ranges that were open around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RangePath {
    /// It has a smaller id.
    pub parent: RangeId,
    pub name: NameId,
    pub domain: NameId,
}

impl Tables {
    pub fn site(&self, stack: StackId) -> Option<&StackFrame> {
        let stack = self.stacks.get(&stack)?;
        self.frames.get(stack.frames.get(stack.site as usize)?)
    }

    /// Whether the stack was taken, and has only a runtime's own doing in it.
    pub fn is_runtimes_own(&self, stack: StackId) -> bool {
        self.stacks.get(&stack).is_some_and(|it| (1..=it.site as usize).contains(&it.frames.len()))
    }

    /// Makes each stack's site its innermost frame in a package or library, if it has one there.
    /// Says whether any has.
    pub fn move_sites_inside(&mut self, name: &str) -> bool {
        // A folder or a file: `torch`, `solver.py`, `libclblast` or `libclblast.so.1`.
        let is_named = |part: &str| {
            part.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let is_inside = |id: &FrameId| {
            let paths =
                self.frames.get(id).into_iter().flat_map(|it| it.file.iter().chain(&it.module));
            paths.flat_map(|path| path.split('/')).any(is_named)
        };
        let mut found = false;
        for stack in self.stacks.values_mut() {
            if let Some(place) = stack.frames.iter().position(is_inside) {
                (stack.site, found) = (place as u32, true);
            }
        }
        found
    }

    /// Innermost first.
    pub fn frames_of(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &StackFrame> {
        let ids = self.stacks.get(&stack).map_or(&[][..], |stack| &stack.frames);
        ids.iter().filter_map(|id| self.frames.get(id))
    }

    /// The range and those around it, innermost first.
    pub fn ranges_around(&self, range: RangeId) -> impl Iterator<Item = &RangePath> {
        let found = |id: RangeId| Some((id, self.ranges.get(&id)?));
        let outward = move |&(id, path): &(RangeId, &RangePath)| {
            found(path.parent).filter(|_| path.parent < id)
        };
        std::iter::successors(found(range), outward).map(|(_, path)| path)
    }

    /// Their names, outermost first.
    pub fn range_names(&self, range: RangeId) -> Vec<String> {
        let mut names: Vec<_> =
            self.ranges_around(range).map(|path| self.range_name(path)).collect();
        names.reverse();
        names
    }

    /// Its name, after its domain's if it has one.
    pub fn range_name(&self, path: &RangePath) -> String {
        let name = self.name(path.name).unwrap_or_default();
        self.name(path.domain).map_or_else(|| name.into(), |domain| format!("{domain}:{name}"))
    }
}
