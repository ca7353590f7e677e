//! SYCL, and the calls of Unified Runtime (UR) beneath it.

mod events;
mod variables;
#[allow(dead_code)]
mod xpti;

pub use events::with_location;

use crate::libraries::{self, Library};

/// All that listens to XPTI's streams.
const LISTENERS: &[xpti::Listener] = &[events::LISTENER];

/// Wheels put a hash in the names of the libraries that they carry, and there is a preview build.
fn is_sycl(library: &Library) -> bool {
    let file = library.file_name();
    file.starts_with(b"libsycl.so")
        || file.starts_with(b"libsycl-") && !file.starts_with(b"libsycl-jit")
}

pub fn on_libraries_loaded() {
    libraries::each(|library| {
        xpti::on_library_loaded(library);
        true
    });
}
