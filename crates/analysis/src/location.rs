//! Where a call was made: by id while reading, and by name in a result.

use std::fmt;

use acceltrace_schema::FunctionId;
use acceltrace_trace::{Call, DeviceOp, RangeId, StackFrame, StackId, Tables, short_kernel_name};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Place {
    pub function: FunctionId,
    pub stack: StackId,
    /// Stands in for a stack where none was taken.
    range: RangeId,
}

impl Place {
    fn new(function: FunctionId, stack: StackId, range: RangeId) -> Self {
        let range = if stack == StackId::default() { range } else { RangeId::default() };
        Self { function, stack, range }
    }

    pub fn of_call(call: &Call) -> Self {
        Self::new(call.function, call.stack, call.range)
    }

    pub fn of_launch(op: &DeviceOp) -> Self {
        Self::new(op.function, op.stack, op.range)
    }

    pub fn locate(self, tables: &Tables) -> Location {
        // Calls that would be shown alike are counted together.
        let by_line = |site: &StackFrame| {
            let is_named = site.line.is_some() || site.function.is_some();
            StackFrame { offset: site.offset.filter(|_| !is_named), ..site.clone() }
        };
        Location {
            call: tables.function_name(self.function).into(),
            site: tables.site(self.stack).map(by_line),
            range: tables.ranges.get(&self.range).map(|path| tables.range_name(path)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Location {
    /// The runtime's function.
    pub call: String,
    pub site: Option<StackFrame>,
    /// The innermost range, for a call that has no site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
}

impl Location {
    /// The site, with a C++ function's name shortened where that stands in for a line.
    pub fn brief_site(&self) -> Option<String> {
        let site = self.site.as_ref()?;
        let function = site.function.as_deref().filter(|_| site.line.is_none());
        Some(function.map_or_else(|| site.to_string(), short_kernel_name))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.brief_site(), &self.range) {
            (Some(site), _) => write!(f, "{} at {site}", self.call),
            (None, Some(range)) => write!(f, "{} in {range}", self.call),
            (None, None) => f.write_str(&self.call),
        }
    }
}
