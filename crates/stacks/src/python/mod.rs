//! CPython's stack, read without the GIL.
//!
//! While a thread is inside a traced call, its own frames stand still and keep their code objects
//! alive. No reference count is touched, and nothing is called that allocates or locks.

mod discovery;
mod frames;
mod interpreter;
mod layout;
mod lines;
mod objects;

pub use discovery::{in_global_scope, in_loaded_library};
pub use frames::RawFrame;
pub use interpreter::{Anchor, Interpreter};
