//! The rules' names, and what to do about each.

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Advice,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Advice => "advice",
        }
    }
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident $advice:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $($rule,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub(super) fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity,)* }
            }

            pub(super) fn advice(self) -> &'static str {
                match self { $(Self::$rule => $advice,)* }
            }
        }
    };
}

rules! {
    FailedCall "failed-call" Error "see it with `acceltrace print --failed`, and `--device` for a device operation",
    UseAfterRelease "use-after-release" Error "release it after its last use, or retain it",
    DoubleRelease "double-release" Error "release it once for each time that it is made or retained",
    BadFree "bad-free" Error "free each allocation once, by the address that it was given",
    OutOfRange "out-of-range" Error "check the size and the offset, which are in bytes",
    Leak "leak" Warning "release it when it is no longer needed",
    Deprecated "deprecated" Warning "use the function that replaces it",
    UnwaitedWork "unwaited-work" Warning "wait for the queue before the program ends",
    BlockingTransfer "blocking-transfer" Advice "make it asynchronous, and wait only where the host needs the memory",
    PageableCopy "pageable-copy" Advice "copy from and to pinned memory",
    NeedlessWait "needless-wait" Advice "drop the wait, unless it is there to time the work",
    FrequentWait "frequent-wait" Advice "keep results on the device, and wait once for many commands",
    BusyPolling "busy-polling" Advice "wait for the event, or have a callback",
    WorkGroupSize "work-group-size" Advice "use thousands of threads, in groups of 64 or more that are a multiple of 32",
    MemoryPlacement "memory-placement" Advice "put the data where it is used, and copy it across in bulk",
    TinyKernels "tiny-kernels" Advice "fuse them, give each more to do, or launch them as a graph",
    TinyCopies "tiny-copies" Advice "gather them into fewer, larger copies",
    AllocationInLoop "allocation-in-loop" Advice "allocate once and reuse, or use a pool",
    BuildInLoop "build-in-loop" Advice "build once and keep the program",
    IdleDevice "idle-device" Advice "`acceltrace gaps` says why",
}

impl Rule {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }

    /// Whether it goes by calls that were not made, and so is wrong where some were not recorded.
    pub(super) fn needs_every_call(self) -> bool {
        use Rule::*;
        matches!(
            self,
            UseAfterRelease
                | DoubleRelease
                | BadFree
                | OutOfRange
                | Leak
                | UnwaitedWork
                | PageableCopy
                | NeedlessWait
                | FrequentWait
                | MemoryPlacement
                | IdleDevice
        )
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
