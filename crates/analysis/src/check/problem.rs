//! Each way to break a rule: how often it has to happen, and how it is put in words.

use acceltrace_schema::{FunctionId, Trait};
use acceltrace_trace::{NameId, Tables, short_kernel_name};

use super::{Rule, Severity};
use crate::shape::Shapes;

/// The most commands that count as a few.
pub(super) const FEW_COMMANDS: u64 = 8;
pub(super) const TINY_KERNEL_NS: u64 = 10_000;
pub(super) const TINY_COPY_BYTES: u64 = 4096;
pub(super) const FEWEST_THREADS: u64 = 2560;
pub(super) const LONG_GAP_NS: u64 = 500_000_000;

/// A `FunctionId` is that of the function that made the object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Problem {
    Failed(i32),
    FailedProbe(i32),
    FailedOnDevice(NameId, i32),
    UseAfterRelease(FunctionId),
    DoubleRelease(FunctionId),
    DoubleFree,
    FreeInside,
    FreeUnknown,
    ReadPastEnd,
    WritePastEnd,
    Leak(FunctionId),
    Deprecated,
    Unwaited,
    BlockingWrite,
    BlockingRead,
    PageableCopy,
    WaitForNothing,
    WaitInOrder,
    FrequentWait,
    BusyPolling,
    OddGroup(NameId, u64),
    FewThreads(NameId),
    KernelOnHostMemory(NameId),
    TinyKernels,
    TinyCopies,
    AllocationInLoop,
    BuildInLoop,
    LongGap,
    MostlyIdle(u8),
}

impl Problem {
    /// With how often it has to happen at one line to be worth a finding.
    pub fn rule(self) -> (Rule, u64) {
        match self {
            Self::Failed(_) | Self::FailedProbe(_) | Self::FailedOnDevice(..) => {
                (Rule::FailedCall, 1)
            }
            Self::UseAfterRelease(_) => (Rule::UseAfterRelease, 1),
            Self::DoubleRelease(_) => (Rule::DoubleRelease, 1),
            Self::DoubleFree | Self::FreeInside | Self::FreeUnknown => (Rule::BadFree, 1),
            Self::ReadPastEnd | Self::WritePastEnd => (Rule::OutOfRange, 1),
            Self::Leak(_) => (Rule::Leak, 1),
            Self::Deprecated => (Rule::Deprecated, 1),
            Self::Unwaited => (Rule::UnwaitedWork, 1),
            Self::BlockingWrite | Self::BlockingRead => (Rule::BlockingTransfer, 1),
            Self::PageableCopy => (Rule::PageableCopy, 1),
            Self::WaitForNothing | Self::WaitInOrder => (Rule::NeedlessWait, 3),
            Self::FrequentWait => (Rule::FrequentWait, 20),
            Self::BusyPolling => (Rule::BusyPolling, 1),
            Self::OddGroup(..) | Self::FewThreads(_) => (Rule::WorkGroupSize, 1),
            Self::KernelOnHostMemory(_) => (Rule::MemoryPlacement, 1),
            Self::TinyKernels => (Rule::TinyKernels, 100),
            Self::TinyCopies => (Rule::TinyCopies, 100),
            Self::AllocationInLoop => (Rule::AllocationInLoop, 9),
            Self::BuildInLoop => (Rule::BuildInLoop, 2),
            Self::LongGap | Self::MostlyIdle(_) => (Rule::IdleDevice, 1),
        }
    }

    pub fn severity(self) -> Severity {
        if matches!(self, Self::FailedProbe(_)) {
            Severity::Advice
        } else {
            self.rule().0.severity()
        }
    }

    /// `function` is the one that was called.
    pub fn message(self, function: FunctionId, tables: &Tables, shapes: &Shapes) -> String {
        let call = tables.function_name(function);
        let name = |kernel| short_kernel_name(tables.op_name(kernel, function));
        let kind = |maker| {
            shapes.get(&maker).and_then(|shape| shape.product?.kind).unwrap_or("block of memory")
        };
        let is_on_device = matches!(self, Self::FailedOnDevice(..));
        let status = |code: i32| {
            let set = tables
                .functions
                .get(&function)
                .and_then(|function| tables.sets.get(&function.status?));
            match set.and_then(|set| set.find(code.into())) {
                _ if code == 0 => String::new(),
                // A command's -1, for "failed", is also the number of "no such device".
                Some(constant) if !(is_on_device && constant.traits.contains(&Trait::Probes)) => {
                    format!(" with {}", constant.name)
                }
                _ => format!(" with status {code}"),
            }
        };
        match self {
            Self::Failed(code) => format!("{call} failed{}", status(code)),
            Self::FailedProbe(code) => {
                format!("{call} failed{}, which may be only a probe", status(code))
            }
            Self::FailedOnDevice(kernel, code) => {
                format!("{} failed on the device{}", name(kernel), status(code))
            }
            Self::UseAfterRelease(maker) => {
                format!("{call} uses a {} that has been released", kind(maker))
            }
            Self::DoubleRelease(maker) => {
                format!("{call} releases a {} that has been released", kind(maker))
            }
            Self::DoubleFree => format!("{call} frees memory that has been freed"),
            Self::FreeInside => format!("{call} frees an address inside an allocation"),
            Self::FreeUnknown => format!("{call} frees an address that no allocation gave"),
            Self::ReadPastEnd => format!("{call} reads past the end of an allocation"),
            Self::WritePastEnd => format!("{call} writes past the end of an allocation"),
            Self::Leak(maker) => format!("a {} from {call} is never released", kind(maker)),
            Self::Deprecated => format!("{call} is deprecated"),
            Self::Unwaited => {
                format!("the process exits without waiting for its commands, the last from {call}")
            }
            Self::BlockingWrite => {
                format!("{call} holds up the host until the device has the data")
            }
            Self::BlockingRead => format!("{call} holds up the host, which has more to launch"),
            Self::PageableCopy => {
                format!("{call} copies pageable memory, which the driver has to stage")
            }
            Self::WaitForNothing => format!("{call} waits for a queue that is known to be empty"),
            Self::WaitInOrder => {
                format!("{call} waits between commands that their queue keeps in order anyway")
            }
            Self::FrequentWait => {
                format!("{call} waits after every {FEW_COMMANDS} commands or fewer")
            }
            Self::BusyPolling => format!("the host spins on {call} until work is over"),
            Self::OddGroup(kernel, size) => {
                format!("groups of {size} threads leave the device underused in {}", name(kernel))
            }
            Self::FewThreads(kernel) => {
                format!("fewer than {FEWEST_THREADS} threads run {}", name(kernel))
            }
            Self::KernelOnHostMemory(kernel) => {
                format!("host memory is used across the bus by {}", name(kernel))
            }
            Self::TinyKernels => {
                format!("{call} launches many kernels of under {} us", TINY_KERNEL_NS / 1000)
            }
            Self::TinyCopies => {
                format!("{call} makes many copies of {TINY_COPY_BYTES} bytes or fewer")
            }
            Self::AllocationInLoop => {
                format!("{call} allocates again after its last allocation was freed")
            }
            Self::BuildInLoop => {
                format!("{call} builds again with the same options, between launches")
            }
            Self::LongGap => format!(
                "the device is idle for {} ms or more before {call}",
                LONG_GAP_NS / 1_000_000
            ),
            Self::MostlyIdle(percent) => {
                format!("the device is idle {percent}% of the time, most of all before {call}")
            }
        }
    }
}
