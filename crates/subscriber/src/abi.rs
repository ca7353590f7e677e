//! What `include/acceltrace_subscriber.h` declares, and describes. The agent is its other user.

use std::ffi::{c_char, c_void};

pub const VERSION: u32 = 1;

pub const RESULT: &str = "(result)";
pub const RETURNED: &str = "(returned)";

#[repr(C)]
pub struct Function {
    pub host: &'static Host,
    pub name: *const c_char,
    pub api: *const c_char,
    pub role: *const c_char,
}

#[repr(C)]
pub struct Call {
    pub function: &'static Function,
}

pub type Data = [u64; 4];
pub type Callback = unsafe extern "C" fn(*mut Call, *mut Data, *mut c_void);

#[repr(C)]
pub struct Subscription {
    pub functions: *const c_char,
    pub roles: *const c_char,
    pub apis: *const c_char,
    pub events: *const c_char,
    pub changes: u32,
    pub starts_off: u32,
    pub prologue: Option<Callback>,
    pub epilogue: Option<Callback>,
    pub context: *mut c_void,
}

pub const UNSIGNED: u32 = 1;
pub const SIGNED: u32 = 2;
pub const REAL: u32 = 3;
pub const ADDRESS: u32 = 4;
pub const TEXT: u32 = 5;
pub const BYTES: u32 = 6;

#[repr(C)]
pub struct Value {
    pub kind: u32,
    pub bits: u64,
    pub data: *const u8,
    pub length: usize,
}

impl Value {
    pub fn number(kind: u32, bits: u64) -> Self {
        Self { kind, bits, data: std::ptr::null(), length: 0 }
    }

    pub fn slice(kind: u32, bytes: &[u8]) -> Self {
        Self { kind, bits: 0, data: bytes.as_ptr(), length: bytes.len() }
    }

    /// # Safety
    /// `data` is null, or has `length` bytes that outlive the result.
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        if self.data.is_null() {
            return &[];
        }
        // SAFETY: the caller vouches for it.
        unsafe { std::slice::from_raw_parts(self.data, self.length) }
    }
}

#[repr(C)]
pub struct Host {
    pub subscribe: unsafe extern "C" fn(&Subscription) -> *mut c_void,
    pub turn: unsafe extern "C" fn(*mut c_void, u32),
    pub get: unsafe extern "C" fn(*mut Call, *const u8, usize, &mut Value) -> *const c_char,
    pub set: unsafe extern "C" fn(*mut Call, *const u8, usize, &Value) -> *const c_char,
    pub mark: unsafe extern "C" fn(*const u8, usize),
    pub refuse: unsafe extern "C" fn(*const u8, usize),
}
