//! The events that a trace holds. They are stored with raw times, and read with the host's.

use acceltrace_schema::FunctionId;
use serde::{Deserialize, Serialize};

use crate::{DeviceId, DeviceNanos, HostClock, NameId, Nanos, QueueId, ThreadId, Ticks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call<T = Nanos> {
    pub function: FunctionId,
    pub thread: ThreadId,
    /// Counts its thread's calls in the order that they began. With the thread, it is the call's id.
    pub sequence: u64,
    pub start: T,
    /// The same as `start` for a call that never returned.
    pub end: T,
    pub returned: bool,
    pub failed: bool,
    /// How many calls it is nested in.
    pub depth: u32,
    /// The sequence number of the call that it is nested in, if `depth` is not zero.
    pub parent: u64,
    /// The kernel that it takes or makes.
    pub kernel: NameId,
}

impl Call<Ticks> {
    pub fn with_times(&self, clock: &HostClock) -> Call {
        let Self {
            function,
            thread,
            sequence,
            start,
            end,
            returned,
            failed,
            depth,
            parent,
            kernel,
        } = *self;
        let (start, end) = (clock.convert(start), clock.convert(end));
        Call { function, thread, sequence, start, end, returned, failed, depth, parent, kernel }
    }
}

impl Call {
    pub fn duration(&self) -> u64 {
        self.end.since(self.start)
    }
}

/// Declares an enum that is stored as its variant's position, and spelt by the given names.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident $spelling:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $spelling)] $variant,)* }

        impl $name {
            pub fn from_code(code: u64) -> Option<Self> {
                [$(Self::$variant),*].get(usize::try_from(code).ok()?).copied()
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $spelling,)* }
            }
        }
    };
}

coded!(OpKind {
    Kernel "kernel",
    Copy "copy",
    Fill "fill",
    Other "other",
});

coded!(Direction {
    HostToDevice "host_to_device",
    DeviceToHost "device_to_host",
    DeviceToDevice "device_to_device",
    HostToHost "host_to_host",
});

coded!(OpState {
    Finished "finished",
    /// The runtime reported an error for it.
    Failed "failed",
    /// It finished, and the runtime gave no times.
    Untimed "untimed",
    /// It was launched and not seen to finish.
    Unfinished "unfinished",
});

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceTimes<T = Nanos> {
    pub queued: T,
    pub submitted: T,
    pub start: T,
    pub end: T,
}

/// Work on a device, stamped with what is known of the call that launched it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeviceOp<Host = Nanos, OnDevice = Nanos> {
    /// Unique in the trace.
    pub id: u64,
    pub function: FunctionId,
    pub thread: ThreadId,
    pub sequence: u64,
    pub launch_start: Host,
    pub launch_end: Host,
    pub queue: QueueId,
    pub kind: OpKind,
    pub kernel: NameId,
    pub direction: Option<Direction>,
    pub bytes: u64,
    /// How many of the sizes count.
    pub dimensions: u8,
    pub global_size: [u64; 3],
    /// Zeros where the runtime chose.
    pub local_size: [u64; 3],
    pub state: OpState,
    /// The runtime's error, where it failed.
    pub status: i32,
    /// They count only where the state is `Finished`.
    pub times: DeviceTimes<OnDevice>,
    /// When the host saw it to be over.
    pub seen: Host,
}

pub type RawOp = DeviceOp<Ticks, DeviceNanos>;

impl<Host, OnDevice> DeviceOp<Host, OnDevice> {
    /// Runtimes need not time markers and the like, and cannot time what failed.
    pub fn lacks_times(&self) -> bool {
        self.state == OpState::Unfinished
            || self.state == OpState::Untimed && self.kind != OpKind::Other
    }

    pub fn global_size(&self) -> Option<&[u64]> {
        self.global_size.get(..self.dimensions.into()).filter(|sizes| !sizes.is_empty())
    }

    pub fn local_size(&self) -> Option<&[u64]> {
        self.local_size
            .get(..self.dimensions.into())
            .filter(|sizes| sizes.iter().any(|&size| size != 0))
    }
}

/// A device operation on the host's time line.
#[derive(Clone, Copy, Debug)]
pub struct TimedOp {
    pub op: DeviceOp,
    pub device: DeviceId,
    /// It ends before it starts, or lies outside its launch and its sighting by more than the clock's error.
    pub impossible: bool,
}

impl TimedOp {
    pub fn times(&self) -> Option<&DeviceTimes> {
        (self.op.state == OpState::Finished).then_some(&self.op.times)
    }

    /// Its times, where they can be believed.
    pub fn sound_times(&self) -> Option<&DeviceTimes> {
        self.times().filter(|_| !self.impossible)
    }

    /// Where it stands in time order.
    pub fn position(&self) -> Nanos {
        self.sound_times().map_or(self.op.launch_start, |times| times.start)
    }
}
