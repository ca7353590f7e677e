//! The shape of every wrapper, in every runtime.
//!
//! A wrapper takes and passes on whole registers and words of the stack, so what reaches the
//! runtime is what the program sent, bit for bit.

use std::cell::Cell;

use crate::plan::{Plan, Status};
use crate::subscribers::{self, Course};
use crate::{call, memory};

/// What all generated code names.
pub mod prelude {
    pub use super::{Carrier, Words, inlined, shared};
    #[allow(unused_imports)]
    pub use crate::chains::{Elements, Layout, Links};
    pub use crate::plan::Extent::*;
    pub use crate::plan::{Blocks, Plan, Status};
}

/// What a runtime does around each of its calls.
pub trait Hooked {
    /// Where calls go on to.
    type Route: 'static;

    /// Whether the function needs nothing of the agent while the recording is paused, and cannot
    /// come in a second time by another way.
    #[inline(always)]
    fn can_be_bypassed(&self) -> bool {
        false
    }

    /// Records the call, has `runtime` make it, and gives what the program is to get.
    fn trace(
        &self,
        plan: &Plan,
        route: &'static Self::Route,
        given: &[u64],
        passed: &mut [u64],
        runtime: impl Fn(&[u64]) -> u64,
    ) -> u64;
}

/// Tells one route into the agent from another. It is odd.
#[inline(always)]
pub fn way_of<Route>(route: &Route) -> u32 {
    std::ptr::from_ref(route) as u32 | 1
}

/// A type in which a parameter travels, and the word that stands for it in a call.
pub trait Carrier: Copy {
    fn word(&self) -> u64;
    /// What to pass on, if a hook has left this word.
    fn passing(self, word: u64) -> Self;
}

impl Carrier for u64 {
    #[inline(always)]
    fn word(&self) -> u64 {
        *self
    }

    #[inline(always)]
    fn passing(self, word: u64) -> Self {
        word
    }
}

/// A `float` travels in the lower half.
impl Carrier for f64 {
    fn word(&self) -> u64 {
        self.to_bits()
    }

    fn passing(self, word: u64) -> Self {
        Self::from_bits(word)
    }
}

/// A struct that is passed by value. Its word is its address.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Words<const N: usize>(pub [u64; N]);

impl<const N: usize> Carrier for Words<N> {
    #[inline(always)]
    fn word(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    #[inline(always)]
    fn passing(self, word: u64) -> Self {
        // SAFETY: the word is the struct's own address, or that of a subscriber's changed copy.
        unsafe { (word as *const Self).read_unaligned() }
    }
}

/// What the program calls. A cheap function also has short ways for a pause and for subscribers.
macro_rules! entry {
    (shared $index:literal ($($param:ident: $ty:ty),*)) => {
        pub unsafe extern "C-unwind" fn wrapper<const ROUTE: usize>($($param: $ty),*) -> u64 {
            // SAFETY: the program's call is passed on as it came.
            unsafe { trace($($param,)* &ROUTES[ROUTE]) }
        }
    };
    (inlined $index:literal ($($param:ident: $ty:ty),*)) => {
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        unsafe extern "C-unwind" fn bypass($($param: $ty,)* process: &$crate::process::Process) -> u64 {
            $crate::thread::Thread::current_in(process).inspect(|thread| thread.writer.count(acceltrace_ring::Tally::Filtered, 1));
            // SAFETY: as in `trace`.
            unsafe { std::mem::transmute::<u64, unsafe extern "C-unwind" fn($($ty),*) -> u64>(ROUTES[0].next($index))($($param),*) }
        }

        #[inline(never)]
        #[allow(clippy::too_many_arguments, unused_variables, unused_mut)]
        unsafe extern "C-unwind" fn subscribed($($param: $ty,)* route: &'static Route) -> u64 {
            let traced = |words: &[u64]| {
                let mut words = words.iter().copied();
                // SAFETY: the call is passed on as the user's subscribers have left it.
                unsafe { trace($($param.passing(words.next().unwrap_or(0)),)* route) }
            };
            let runtime = runtime!(route $index ($($param: $ty),*));
            $crate::wrappers::subscribed(&DESCRIPTION.0, &DESCRIPTION.1, route, [$($param.word()),*], traced, &runtime)
        }

        pub unsafe extern "C-unwind" fn wrapper<const ROUTE: usize>($($param: $ty),*) -> u64 {
            // SAFETY: the program's call is passed on as it came.
            unsafe {
                if $crate::subscribers::are_possible() {
                    std::hint::cold_path();
                    return subscribed($($param,)* &ROUTES[ROUTE]);
                }
                if ROUTE == 0 && $crate::wrappers::Hooked::can_be_bypassed(&DESCRIPTION.1) && let Some(process) = $crate::process::Process::paused() {
                    return bypass($($param,)* process);
                }
                trace($($param,)* &ROUTES[ROUTE])
            }
        }
    };
}

/// A closure that calls the runtime's own function with a call's words.
macro_rules! runtime {
    ($route:ident $index:literal ($($param:ident: $ty:ty),*)) => {
        |words: &[u64]| {
            let mut words = words.iter().copied();
            // SAFETY: a wrapper is handed out only once its route has the runtime's function.
            unsafe { std::mem::transmute::<u64, unsafe extern "C-unwind" fn($($ty),*) -> u64>($route.next($index))($($param.passing(words.next().unwrap_or(0))),*) }
        }
    };
}

macro_rules! wrappers {
    ($($index:literal $function:ident $name:literal $capture:ident ($($param:ident: $ty:ty),*) $plan:expr, $hook:expr;)*) => {
        $(#[allow(dead_code)] pub const $function: usize = $index;)*

        pub const FUNCTIONS: usize = [$($index),*].len();

        /// Separated by spaces. An older signature follows the current one, under the same name.
        pub const NAMES: &str = concat!($($name, " "),*);

        $(mod $function {
            use super::*;

            pub const DESCRIPTION: &(Plan, Hook) = &($plan, $hook);

            #[inline(never)]
            #[allow(clippy::too_many_arguments)]
            unsafe extern "C-unwind" fn trace($($param: $ty,)* route: &'static Route) -> u64 {
                const _: () = assert!(DESCRIPTION.0.inputs.len() <= 9 && DESCRIPTION.0.outputs.len() <= 9);
                #[allow(unused_variables, unused_mut)]
                let runtime = runtime!(route $index ($($param: $ty),*));
                $capture(&DESCRIPTION.0, &DESCRIPTION.1, route, &[$($param.word()),*], &mut [$($param.word()),*], &runtime)
            }

            entry!($capture $index ($($param: $ty),*));
        })*

        /// The address of a function's wrapper on one route.
        pub fn wrapper<const ROUTE: usize>(function: usize) -> u64 {
            match function {
                $($index => $function::wrapper::<ROUTE> as *const () as u64,)*
                _ => 0,
            }
        }

        #[allow(dead_code)]
        pub const fn describe(function: usize) -> Option<&'static (Plan, Hook)> {
            match function {
                $($index => Some($function::DESCRIPTION),)*
                _ => None,
            }
        }
    };
}

/// Compiled anew for each cheap function, with its plan as a constant.
#[inline(always)]
pub fn inlined<H: Hooked>(
    plan: &Plan,
    hook: &H,
    route: &'static H::Route,
    given: &[u64],
    passed: &mut [u64],
    runtime: impl Fn(&[u64]) -> u64,
) -> u64 {
    hook.trace(plan, route, given, passed, runtime)
}

/// One copy serves all the other functions.
#[inline(never)]
pub fn shared<H: Hooked>(
    plan: &'static Plan,
    hook: &H,
    route: &'static H::Route,
    given: &[u64],
    passed: &mut [u64],
    runtime: &dyn Fn(&[u64]) -> u64,
) -> u64 {
    let way = way_of(route);
    let hooked @ (hooks, _) = match subscribers::course_of(plan, way) {
        Course::Usual => return traced(plan, hook, route, given, passed, runtime),
        Course::Straight => return runtime(given),
        Course::Hooked(hooks, local) => (hooks, local),
    };
    // A status that goes through a parameter is seen here, since the program may not ask for it.
    let status = Cell::new(0);
    let runtime = |words: &[u64]| {
        let returned = runtime(words);
        if let Status::Through(param) = plan.status
            && words[param] != 0
        {
            // SAFETY: it is the call's scratch, or a place that the runtime has just written.
            let written = unsafe { memory::load(words[param]) };
            status.set(if written == call::UNWRITTEN { 0 } else { written });
        }
        returned
    };
    subscribers::around(hooked, plan, way, given, |given| {
        passed.copy_from_slice(given);
        let mut recorded =
            |runtime: &dyn Fn(&[u64]) -> u64| traced(plan, hook, route, given, passed, runtime);
        let Some(fault) = hooks.next_fault() else { return (recorded(&runtime), status.get()) };
        (fault.inject(plan, given, &mut recorded, &runtime), fault.error.unwrap_or(status.get()))
    })
}

#[inline(never)]
fn traced<H: Hooked>(
    plan: &Plan,
    hook: &H,
    route: &'static H::Route,
    given: &[u64],
    passed: &mut [u64],
    runtime: &dyn Fn(&[u64]) -> u64,
) -> u64 {
    hook.trace(plan, route, given, passed, runtime)
}

/// A cheap function's call in a process that may have subscribers. `traced` is its own compiled
/// capture, which serves all but faults and statuses that go through a parameter.
#[inline(always)]
pub fn subscribed<H: Hooked, const PARAMS: usize>(
    plan: &'static Plan,
    hook: &H,
    route: &'static H::Route,
    words: [u64; PARAMS],
    traced: impl Fn(&[u64]) -> u64,
    runtime: &dyn Fn(&[u64]) -> u64,
) -> u64 {
    let (way, given) = (way_of(route), &words[..]);
    match subscribers::course_of(plan, way) {
        Course::Usual => traced(given),
        Course::Straight => runtime(given),
        Course::Hooked(hooks, _)
            if hooks.has_faults() || matches!(plan.status, Status::Through(_)) =>
        {
            shared(plan, hook, route, given, &mut { words }, runtime)
        }
        Course::Hooked(hooks, local) => {
            subscribers::around((hooks, local), plan, way, given, |given| (traced(given), 0))
        }
    }
}
