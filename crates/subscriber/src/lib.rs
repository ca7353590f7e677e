//! Runs your own code before and after a GPU runtime's calls, on OpenCL, Level Zero, SYCL, HIP
//! and CUDA. Build a `cdylib`, and run `acceltrace record --subscriber libmine.so -- PROGRAM`.
//!
//! ```
//! use acceltrace_subscriber::{Error, Registry, subscriber};
//! use std::time::Instant;
//!
//! subscriber!(register);
//!
//! fn register(registry: &Registry) -> Result<(), Error> {
//!     registry.roles("wait").around(
//!         |_| Instant::now(),
//!         |call, began| {
//!             if began.elapsed().as_millis() > 10 {
//!                 call.mark(&format!("{} was slow", call.name()));
//!             }
//!         },
//!     )?;
//!     Ok(())
//! }
//! ```
//!
//! Callbacks run on the program's threads. One that panics switches its subscription off, and the
//! program runs on. A call that you change is made as changed: a size that overruns the program's
//! buffer does what it would if the program had passed it.

#[doc(hidden)]
pub mod abi;
mod call;
mod registry;
mod value;

pub use call::Call;
pub use registry::{Choice, Registry, Switch};
pub use value::{Address, FromValue, ToValue};

/// Why something could not be read, set or subscribed to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Names the function that makes the library's subscriptions: a `fn(&Registry) -> Result<(), E>`.
/// An error from it keeps the program from starting.
#[macro_export]
macro_rules! subscriber {
    ($register:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn acceltrace_interface_version() -> u32 {
            $crate::abi::VERSION
        }

        #[unsafe(no_mangle)]
        extern "C" fn acceltrace_register(registry: &'static $crate::Registry) {
            registry.run($register)
        }
    };
}
