//! From addresses to functions and lines, and from a stack to its call site.
//!
//! A [`Symbolizer`] turns an address in a module into [`Frame`]s, and [`call_site`] picks the
//! user's own among them. A file is opened only when an address in it is asked for, and read only
//! while it is the file that the program loaded.

mod debug_file;
mod demangle;
mod elf_file;
mod frame;
mod image;
mod own;
mod symbol_table;
mod symbolizer;

pub use demangle::demangle;
pub use frame::{Frame, Module, Origin};
pub use own::{call_site, is_own};
pub use symbolizer::Symbolizer;
