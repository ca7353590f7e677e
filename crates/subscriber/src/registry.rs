//! Making subscriptions, and calling their closures from the agent.

use std::ffi::{CString, c_void};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::{Call, Error, abi};

/// What a library's registering function gets. Lists are separated by commas or spaces.
#[repr(transparent)]
pub struct Registry(abi::Host);

impl Registry {
    fn choice(&self) -> Choice<'_> {
        Choice { host: &self.0, lists: Default::default(), changes: false, starts_off: false }
    }

    /// Functions by name, in which `*` and `?` are wildcards.
    pub fn functions(&self, names: &str) -> Choice<'_> {
        self.choice().with(0, names)
    }

    /// Functions by what they do, such as `launch`, `copy`, `wait` or `allocate`.
    pub fn roles(&self, roles: &str) -> Choice<'_> {
        self.choice().with(1, roles)
    }

    /// Kinds of SYCL events, such as `task_begin`. Give them a callback with [`Choice::before`].
    pub fn events(&self, kinds: &str) -> Choice<'_> {
        self.choice().with(3, kinds)
    }

    #[doc(hidden)]
    pub fn run<E: Display>(&self, register: impl FnOnce(&Self) -> Result<(), E>) {
        let refusal = match catch_unwind(AssertUnwindSafe(|| register(self))) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it panicked".into(),
        };
        // SAFETY: it takes a text and its length.
        unsafe { (self.0.refuse)(refusal.as_ptr(), refusal.len()) }
    }
}

/// Chosen functions or events, which have no callbacks yet.
#[must_use = "nothing is subscribed to until `before`, `after` or `around`"]
pub struct Choice<'a> {
    host: &'a abi::Host,
    /// Functions, roles, APIs and events.
    lists: [CString; 4],
    changes: bool,
    starts_off: bool,
}

impl Choice<'_> {
    fn with(mut self, list: usize, names: &str) -> Self {
        self.lists[list] = CString::new(names.replace('\0', " ")).unwrap_or_default();
        self
    }

    /// Only functions of these APIs, such as `opencl` or `level_zero`.
    pub fn apis(self, apis: &str) -> Self {
        self.with(2, apis)
    }

    /// The callbacks will set arguments or results.
    pub fn changing(self) -> Self {
        Self { changes: true, ..self }
    }

    /// The callbacks do not run until their [`Switch`] is turned on.
    pub fn switched_off(self) -> Self {
        Self { starts_off: true, ..self }
    }

    /// Runs `prologue` before each call, or at each event.
    pub fn before<P>(self, prologue: P) -> Result<Switch, Error>
    where
        P: Fn(&mut Call) + Send + Sync + 'static,
    {
        self.subscribe(prologue, |_: &mut Call, ()| {}, false)
    }

    pub fn after<E>(self, epilogue: E) -> Result<Switch, Error>
    where
        E: Fn(&mut Call) + Send + Sync + 'static,
    {
        self.around(|_| {}, move |call, ()| epilogue(call))
    }

    /// What `prologue` returns is given to `epilogue`, on the same thread.
    pub fn around<T, P, E>(self, prologue: P, epilogue: E) -> Result<Switch, Error>
    where
        P: Fn(&mut Call) -> T + Send + Sync + 'static,
        E: Fn(&mut Call, T) + Send + Sync + 'static,
    {
        self.subscribe(prologue, epilogue, true)
    }

    fn subscribe<T, P, E>(self, prologue: P, epilogue: E, both: bool) -> Result<Switch, Error>
    where
        P: Fn(&mut Call) -> T + Send + Sync + 'static,
        E: Fn(&mut Call, T) + Send + Sync + 'static,
    {
        let closures =
            &*Box::leak(Box::new(Closures { switch: OnceLock::new(), prologue, epilogue }));
        let [functions, roles, apis, events] = self.lists.each_ref().map(|list| list.as_ptr());
        let subscription = abi::Subscription {
            functions,
            roles,
            apis,
            events,
            changes: self.changes.into(),
            starts_off: self.starts_off.into(),
            prologue: Some(Closures::<P, E>::enter::<T>),
            epilogue: both.then_some(Closures::<P, E>::leave::<T>),
            context: std::ptr::from_ref(closures).cast_mut().cast(),
        };
        // SAFETY: the lists are C strings, and the callbacks fit their context, which is never freed.
        let which = unsafe { (self.host.subscribe)(&subscription) } as usize;
        if which == 0 {
            return Err(Error("a subscription was refused".into()));
        }
        Ok(*closures.switch.get_or_init(|| Switch { turn: self.host.turn, which }))
    }
}

/// Turns a subscription on and off, from any thread at any time. A call whose prologue has run
/// still gets its epilogue.
#[derive(Clone, Copy)]
pub struct Switch {
    turn: unsafe extern "C" fn(*mut c_void, u32),
    which: usize,
}

impl Switch {
    pub fn turn(self, on: bool) {
        // SAFETY: a subscription lasts as long as the process.
        unsafe { (self.turn)(self.which as *mut c_void, on.into()) }
    }
}

struct Closures<P, E> {
    switch: OnceLock<Switch>,
    prologue: P,
    epilogue: E,
}

/// Whether a call's data has room for a prologue's value. A larger one is boxed.
const fn fits<T>() -> bool {
    size_of::<Option<T>>() <= size_of::<abi::Data>() && align_of::<T>() <= align_of::<abi::Data>()
}

impl<P, E> Closures<P, E> {
    /// # Safety
    /// The agent is the caller, with this subscription's context.
    unsafe extern "C" fn enter<T>(call: *mut abi::Call, data: *mut abi::Data, this: *mut c_void)
    where
        P: Fn(&mut Call) -> T,
    {
        // SAFETY: the context is a leaked `Self`, and the data has room for what is put there.
        unsafe {
            let this = &*this.cast::<Self>();
            let kept = this.guarded(call, &this.prologue);
            if fits::<T>() {
                data.cast::<Option<T>>().write(kept);
            } else {
                data.cast::<Option<Box<T>>>().write(kept.map(Box::new));
            }
        }
    }

    /// # Safety
    /// The same, and `enter` had this data.
    unsafe extern "C" fn leave<T>(call: *mut abi::Call, data: *mut abi::Data, this: *mut c_void)
    where
        E: Fn(&mut Call, T),
    {
        // SAFETY: the context is a leaked `Self`, and the data is read once, as it was written.
        let (this, kept) = unsafe {
            let kept = if fits::<T>() {
                data.cast::<Option<T>>().read()
            } else {
                data.cast::<Option<Box<T>>>().read().map(|boxed| *boxed)
            };
            (&*this.cast::<Self>(), kept)
        };
        if let Some(kept) = kept {
            this.guarded(call, |call| (this.epilogue)(call, kept));
        }
    }

    #[inline(always)]
    fn guarded<T>(&self, call: *mut abi::Call, run: impl FnOnce(&mut Call) -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&mut Call(call)))).ok();
        if outcome.is_none() {
            self.switch.get().inspect(|switch| switch.turn(false));
            Call(call).mark("a subscriber panicked, and was switched off");
        }
        outcome
    }
}
