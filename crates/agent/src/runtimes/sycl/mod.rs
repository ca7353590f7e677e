//! SYCL, and the calls of Unified Runtime (UR) beneath it.

mod call_stream;
mod events;
#[rustfmt::skip]
#[allow(non_snake_case, non_upper_case_globals)]
mod generated;
mod hooks;
mod release;
mod shared_loader;
mod variables;
mod xpti;

pub use events::with_location;

use acceltrace_schema::Api;
pub use call_stream::{note_if_silent as at_exit, note_if_too_late as detach};
use generated as ur;
pub use release::note_if_unknown as attach;

use crate::libraries::{self, Library};

/// What the generated code names.
mod prelude {
    pub use std::ops::Range;

    pub use super::call_stream::Handlers;
    pub use super::hooks::Hook;
    pub use super::release::Release;
    pub use super::shared_loader::{ROUTES, Route};
    pub use crate::wrappers::prelude::*;
}

#[derive(Default)]
pub struct State {
    calls: call_stream::State,
}

/// All that listens to XPTI's streams.
const LISTENERS: &[xpti::Listener] = &[call_stream::LISTENER, events::LISTENER];

#[inline(always)]
pub const fn is_ur(function: u32) -> bool {
    function / Api::IDS == const { ur::describe(0).unwrap().0.function / Api::IDS }
}

/// Wheels put a hash in the names of the libraries that they carry, and there is a preview build.
fn is_sycl(library: &Library) -> bool {
    let file = library.file_name();
    file.starts_with(b"libsycl.so")
        || file.starts_with(b"libsycl-") && !file.starts_with(b"libsycl-jit")
}

pub fn on_libraries_loaded() {
    libraries::each(|library| {
        shared_loader::take_over(library);
        if is_sycl(library) {
            call_stream::on_sycl_loaded(library);
        }
        xpti::on_library_loaded(library);
        true
    });
}
