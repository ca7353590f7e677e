//! A frame with its names.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// An executable or library, as the program saw it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: PathBuf,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    /// Without a build id, the [`acceltrace_stacks::file_stamp`] that the file had.
    pub stamp: u64,
    pub is_executable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `address` is as the module's file has it.
    Native {
        module: Arc<Module>,
        address: u64,
    },
    /// Code in no module, such as a JIT's.
    Anonymous {
        address: u64,
    },
    Python,
}

/// One call, inlined or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Demangled.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub origin: Origin,
}

impl Frame {
    /// Line 0 is no line.
    pub fn python(file: &[u8], function: &[u8], line: u32) -> Self {
        Frame {
            function: Some(String::from_utf8_lossy(function).into_owned()),
            file: Some(String::from_utf8_lossy(file).into_owned()),
            line: (line != 0).then_some(line),
            origin: Origin::Python,
        }
    }

    /// A frame of which nothing is known but where it is.
    pub fn unnamed(origin: Origin) -> Self {
        Frame { function: None, file: None, line: None, origin }
    }
}

/// The best that is known: `file:line`, or else the function, or else `module+0xoffset`.
impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.file, self.line, &self.function, &self.origin) {
            (Some(file), Some(line), ..) => write!(out, "{file}:{line}"),
            (_, _, Some(function), _) => out.write_str(function),
            (.., Origin::Native { module, address }) => {
                write!(
                    out,
                    "{}+{address:#x}",
                    module.path.file_name().unwrap_or_default().display()
                )
            }
            (.., Origin::Anonymous { address }) => write!(out, "{address:#x}"),
            (.., Origin::Python) => out.write_str("<python>"),
        }
    }
}
