//! Joins each device operation's end to its launch.

use acceltrace_ring::record::{Finish, Launch};
use acceltrace_trace::{
    Call, DeviceNanos, DeviceTimes, Direction, OpKind, OpState, ProcessId, QueueId, RangeId, RawOp,
    StackId, Ticks,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A `Finish` that was read before its launch, from another thread's ring.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Early(ProcessId, [u64; size_of::<Finish>() / 8]);

#[derive(Default)]
pub struct Launches {
    in_flight: FxHashMap<u64, (ProcessId, RawOp)>,
    early: FxHashMap<u64, Early>,
    /// Launched since the last commit.
    unsaved: Vec<u64>,
}

impl Launches {
    pub fn resume(in_flight: impl Iterator<Item = (ProcessId, RawOp)>, early: Vec<Early>) -> Self {
        Self {
            in_flight: in_flight.map(|entry| (entry.1.id, entry)).collect(),
            early: early.into_iter().map(|early| (early.finish().operation, early)).collect(),
            unsaved: Vec::new(),
        }
    }

    /// Gives the operation back if it is already over.
    #[inline(always)]
    pub fn launch(
        &mut self,
        process: ProcessId,
        call: &Call<Ticks>,
        launch: &Launch,
        (capture_stack, capture_range): (StackId, RangeId),
    ) -> Option<RawOp> {
        let op = RawOp {
            capture_stack,
            capture_range,
            queue: QueueId(launch.queue),
            direction: direction_of(launch.direction),
            bytes: launch.bytes,
            dimensions: launch.dimensions.min(3) as u8,
            global_size: launch.global_size,
            local_size: launch.local_size,
            ..RawOp::launched_by(
                call,
                launch.operation,
                kind_of(launch.kind),
                Ticks(launch.returned),
            )
        };
        if !self.early.is_empty()
            && let Some(early) = self.early.remove(&op.id)
        {
            return Some(finished(op, &early.finish()));
        }
        self.unsaved.push(op.id);
        self.in_flight.insert(op.id, (process, op));
        None
    }

    #[inline(always)]
    pub fn finish(&mut self, process: ProcessId, finish: &Finish) -> Option<RawOp> {
        let launched = self.in_flight.remove(&finish.operation);
        if launched.is_none() {
            self.early.insert(finish.operation, Early(process, zerocopy::transmute!(*finish)));
        }
        launched.map(|(_, op)| finished(op, finish))
    }

    /// For a launch whose device reports on it.
    pub fn take(&mut self, operation: u64) -> Option<RawOp> {
        self.in_flight.remove(&operation).map(|(_, op)| op)
    }

    /// Forgets the launches that were to be reported on, and turned out to hold no work.
    pub fn drop_idle(&mut self, process: ProcessId, until: Ticks) {
        self.in_flight.retain(|_, (owner, op)| {
            let awaits_report = *owner == process && op.id & Launch::REPORTED != 0;
            !awaits_report || op.kind == OpKind::Kernel || op.launch_end > until
        });
    }

    /// What a process that has ended left unfinished.
    pub fn abandon(&mut self, process: ProcessId) -> Vec<RawOp> {
        self.early.retain(|_, early| early.0 != process);
        let left = self.in_flight.extract_if(|_, (owner, _)| *owner == process);
        let mut left: Vec<RawOp> = left.map(|(_, (_, op))| op).collect();
        left.sort_by_key(|op| op.id);
        left
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &RawOp> {
        self.in_flight.values().map(|(_, op)| op)
    }

    pub fn count(&self) -> u64 {
        self.in_flight.len() as u64
    }

    /// What a commit has to save.
    pub fn settle(&mut self, everything: bool) -> (Vec<RawOp>, Vec<Early>) {
        if everything {
            self.unsaved = self.in_flight.keys().copied().collect();
            self.unsaved.sort_unstable();
        }
        let in_flight = self.unsaved.drain(..).filter_map(|id| Some(self.in_flight.get(&id)?.1));
        (in_flight.collect(), self.early.values().copied().collect())
    }
}

impl Early {
    fn finish(&self) -> Finish {
        zerocopy::transmute!(self.1)
    }
}

#[inline(always)]
fn finished(op: RawOp, finish: &Finish) -> RawOp {
    // Some runtimes answer with zeros for commands that they do not time.
    let state = match finish.times {
        _ if finish.status < 0 => OpState::Failed,
        [.., 0, 0] => OpState::Untimed,
        _ if finish.has_times == 0 => OpState::Untimed,
        _ => OpState::Finished,
    };
    let [queued, submitted, start, end] =
        if state == OpState::Finished { finish.times } else { [0; 4] }.map(DeviceNanos);
    RawOp {
        state,
        status: finish.status,
        times: DeviceTimes { queued, submitted, start, end },
        seen: Ticks(finish.seen),
        ..op
    }
}

pub fn kind_of(code: u8) -> OpKind {
    match code {
        Launch::KERNEL => OpKind::Kernel,
        Launch::COPY => OpKind::Copy,
        Launch::FILL => OpKind::Fill,
        _ => OpKind::Other,
    }
}

pub fn direction_of(code: u8) -> Option<Direction> {
    match code {
        Launch::HOST_TO_DEVICE => Some(Direction::HostToDevice),
        Launch::DEVICE_TO_HOST => Some(Direction::DeviceToHost),
        Launch::DEVICE_TO_DEVICE => Some(Direction::DeviceToDevice),
        Launch::HOST_TO_HOST => Some(Direction::HostToHost),
        _ => None,
    }
}
