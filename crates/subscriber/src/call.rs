//! A call or an event, as a callback sees it.

use std::ffi::{CStr, c_char};

use crate::abi::{self, Value};
use crate::{Error, FromValue, ToValue};

/// One call of a runtime's function, or one SYCL event.
pub struct Call(pub(crate) *mut abi::Call);

/// # Safety
/// The pointer is a C string that outlives the result.
unsafe fn text<'a>(pointer: *const c_char) -> &'a str {
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default()
}

/// # Safety
/// The pointer is what `get` or `set` has just returned.
unsafe fn outcome(failure: *const c_char) -> Result<(), Error> {
    // SAFETY: a reason lasts until the callback returns.
    if failure.is_null() { Ok(()) } else { Err(Error(unsafe { text(failure) }.into())) }
}

impl Call {
    fn function(&self) -> &'static abi::Function {
        // SAFETY: a callback gets its `Call` by reference, so the call is still open.
        unsafe { (*self.0).function }
    }

    /// The function's name, or the event's kind.
    pub fn name(&self) -> &'static str {
        // SAFETY: a function's texts last as long as the process.
        unsafe { text(self.function().name) }
    }

    /// Such as `opencl`; for an event, `sycl`.
    pub fn api(&self) -> &'static str {
        // SAFETY: as in `name`.
        unsafe { text(self.function().api) }
    }

    /// Such as `launch`; for an event, empty.
    pub fn role(&self) -> &'static str {
        // SAFETY: as in `name`.
        unsafe { text(self.function().role) }
    }

    /// An argument by its name in the API's header, or by a path from it such as
    /// `local_work_size[0]` or `blockDim.x`; or an event's field.
    pub fn get<T: FromValue>(&self, name: &str) -> Result<T, Error> {
        let mut value = Value::number(T::KIND, 0);
        // SAFETY: the call is open, and what is read from it lasts until the callback returns.
        let bytes = unsafe {
            outcome((self.function().host.get)(self.0, name.as_ptr(), name.len(), &mut value))?;
            value.bytes()
        };
        let wanted = std::any::type_name::<T>();
        T::from_parts(value.bits, bytes)
            .ok_or_else(|| Error(format!("`{name}` does not fit in {wanted}. Use a wider type")))
    }

    /// Changes an argument, in a prologue that was registered as [`changing`](crate::Choice::changing).
    /// What lies behind a pointer is changed in a copy, not in the program's own memory.
    pub fn set(&mut self, name: &str, to: impl ToValue) -> Result<(), Error> {
        let set = self.function().host.set;
        // SAFETY: the call is open, and the value borrows from `to`.
        unsafe { outcome(set(self.0, name.as_ptr(), name.len(), &to.to_value())) }
    }

    /// In an epilogue: the call's status, wherever the API puts it, as a number or by name.
    pub fn result<T: FromValue>(&self) -> Result<T, Error> {
        self.get(abi::RESULT)
    }

    /// In an epilogue: what the call returns besides its status, such as a new handle.
    pub fn returned<T: FromValue>(&self) -> Result<T, Error> {
        self.get(abi::RETURNED)
    }

    /// In an epilogue: changes the status that the program gets. With a failure, it gets no handle.
    pub fn set_result(&mut self, to: impl ToValue) -> Result<(), Error> {
        self.set(abi::RESULT, to)
    }

    /// Writes a mark to the trace.
    pub fn mark(&self, text: &str) {
        // SAFETY: it takes a text and its length.
        unsafe { (self.function().host.mark)(text.as_ptr(), text.len()) }
    }
}
