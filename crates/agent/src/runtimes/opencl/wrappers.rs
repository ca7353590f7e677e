//! The shape of every OpenCL wrapper.
//!
//! All of OpenCL's parameters and results are integers or pointers, so a wrapper takes and passes
//! on whole words, and what reaches the runtime is what the program sent, bit for bit.

use super::hooks::Hook;
use super::route::Route;
use crate::call::{Call, Scratch};
use crate::plan::Plan;

macro_rules! wrappers {
    ($($index:literal $function:ident $name:literal $capture:ident ($($word:ident)*) $plan:expr, $hook:expr;)*) => {
        $(#[allow(dead_code)] pub const $function: usize = $index;)*

        pub const FUNCTIONS: usize = [$($index),*].len();

        /// Separated by spaces. An older signature follows the current one, under the same name.
        pub const NAMES: &str = concat!($($name, " "),*);

        $(mod $function {
            use super::*;

            #[inline(never)]
            #[allow(clippy::too_many_arguments)]
            unsafe extern "C-unwind" fn trace($($word: u64,)* route: &'static Route) -> u64 {
                const PLAN: &Plan = &$plan;
                const _: () = assert!(PLAN.inputs.len() <= 8 && PLAN.outputs.len() <= 8);
                let runtime = |words: &[u64]| {
                    let &[$($word),*] = words else { return 0 };
                    // SAFETY: a wrapper is handed out only once its route has the runtime's function.
                    unsafe { std::mem::transmute::<u64, unsafe extern "C-unwind" fn($($word: u64),*) -> u64>(route.next($index))($($word),*) }
                };
                $capture(PLAN, &$hook, route, &[$($word),*], &mut [$($word),*], runtime)
            }

            pub unsafe extern "C-unwind" fn wrapper<const ROUTE: usize>($($word: u64),*) -> u64 {
                // SAFETY: the program's call is passed on as it came.
                unsafe { trace($($word,)* &ROUTES[ROUTE]) }
            }
        })*

        /// The address of a function's wrapper on one route.
        pub fn wrapper<const ROUTE: usize>(function: usize) -> u64 {
            match function {
                $($index => $function::wrapper::<ROUTE> as *const () as u64,)*
                _ => 0,
            }
        }
    };
}

/// Compiled anew for each cheap function, with its plan as a constant.
#[inline(always)]
pub fn inlined(
    plan: &Plan,
    hook: &Hook,
    route: &'static Route,
    given: &[u64],
    passed: &mut [u64],
    runtime: impl Fn(&[u64]) -> u64,
) -> u64 {
    let scratch = Scratch::default();
    let Some(mut call) = Call::enter(plan, route.way(), given, passed, &scratch) else {
        return runtime(given);
    };
    hook.run(route, &mut call, runtime);
    call.returned
}

/// One copy serves all the other functions.
#[inline(always)]
pub fn shared(
    plan: &Plan,
    hook: &Hook,
    route: &'static Route,
    given: &[u64],
    passed: &mut [u64],
    runtime: impl Fn(&[u64]) -> u64,
) -> u64 {
    #[inline(never)]
    fn once(
        plan: &Plan,
        hook: &Hook,
        route: &'static Route,
        given: &[u64],
        passed: &mut [u64],
        runtime: &dyn Fn(&[u64]) -> u64,
    ) -> u64 {
        inlined(plan, hook, route, given, passed, runtime)
    }
    once(plan, hook, route, given, passed, &runtime)
}
