//! What the agent does around a UR call. The back end beneath it times the device.

use acceltrace_ring::record::KernelName;

use super::shared_loader::Route;
use crate::call::{Call, Scratch};
use crate::guard::guarded;
use crate::memory;
use crate::plan::{Param, Plan};
use crate::process::Process;
use crate::wrappers::Hooked;

/// A call never comes in by both ways, so they need not be told apart.
pub const WAY: u32 = 2;

const LONGEST_NAME: usize = acceltrace_ring::record::PIECE_BYTES;

pub enum Hook {
    None,
    /// One that the back end made has no name here, but must lose that of its handle's last kernel.
    CreateKernel {
        name: Option<Param>,
        made: Param,
    },
}

impl Hook {
    /// Ends a call that the runtime has answered.
    #[inline(always)]
    pub fn finish(&self, call: &mut Call) {
        if let Self::CreateKernel { name, made } = *self
            && !call.failed()
        {
            let name = name.map(|param| call.arg(param));
            name_kernel(call.arg(made), name, call.recorder().map(|_| call.ended));
        }
        call.exit();
    }
}

#[cold]
fn name_kernel(made: u64, name: Option<u64>, ended: Option<u64>) {
    guarded(|| {
        let process = Process::get()?;
        let since = ended.unwrap_or(process.control()?.settings().clock.ticks());
        let handle = *memory::read_words(made, 1)?.first()?;
        let name = name.and_then(|name| memory::read_text(name, LONGEST_NAME));
        Some(process.define(&KernelName { handle, since }, &name.unwrap_or_default()))
    });
}

impl Hooked for Hook {
    type Route = Route;

    #[inline(always)]
    fn can_be_bypassed(&self) -> bool {
        matches!(self, Self::None)
    }

    #[inline(always)]
    fn trace(
        &self,
        plan: &Plan,
        _: &'static Route,
        given: &[u64],
        passed: &mut [u64],
        runtime: impl Fn(&[u64]) -> u64,
    ) -> u64 {
        let scratch = Scratch::default();
        let Some(mut call) = Call::enter(plan, WAY, given, passed, &scratch) else {
            return runtime(given);
        };
        call.invoke(runtime);
        self.finish(&mut call);
        call.returned
    }
}
