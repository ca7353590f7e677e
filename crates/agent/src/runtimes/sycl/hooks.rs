//! What the agent does around a UR call. The back end beneath it times the device.

use super::shared_loader::Route;
use crate::call::Call;
use crate::guard::guarded;
use crate::memory;
use crate::plan::Param;
use crate::process::Process;
use crate::runtimes::common::around::{Around, BY_WRAPPER};
use crate::runtimes::common::kernels::name_made;

/// A call never comes in by both ways, so they need not be told apart.
pub const WAY: u32 = BY_WRAPPER;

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
            name_kernel(call, made, name);
        }
        call.exit();
    }
}

#[cold]
fn name_kernel(call: &Call, made: Param, name: Option<Param>) {
    guarded(|| {
        let handle = *memory::read_words(call.arg(made), 1)?.first()?;
        let name = name.and_then(|name| memory::read_text(call.arg(name), LONGEST_NAME));
        name_made(Process::get()?, call, handle, &name.unwrap_or_default())
    });
}

impl Around for Hook {
    type Route = Route;

    #[inline(always)]
    fn can_be_bypassed(&self) -> bool {
        matches!(self, Self::None)
    }

    #[inline(always)]
    fn way(_: &Route) -> u32 {
        WAY
    }

    #[inline(always)]
    fn run(&self, _: &'static Route, call: &mut Call, runtime: impl Fn(&[u64]) -> u64) {
        call.invoke(runtime);
        self.finish(call);
    }
}
