//! Launches of commands that an earlier call had recorded in a list.

use acceltrace_ring::record::Replay;
use acceltrace_trace::{Call, ProcessId, RawOp, Ticks};

use crate::decode::Decoder;

impl Decoder {
    /// Gives the operation back if it is already over.
    pub fn replay(
        &mut self,
        process: ProcessId,
        call: &Call<Ticks>,
        replay: &Replay,
    ) -> Option<RawOp> {
        let launch = &replay.launch;
        self.audit.sampled_launches += 1;
        let kernel = self.kernels.name_at(process, launch.kernel, Ticks(launch.returned));
        let capture = self.reports.capture(process, replay.node);
        self.launches.launch(process, &Call { kernel, ..*call }, launch, capture)
    }
}
