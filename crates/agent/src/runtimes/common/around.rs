//! The usual shape of a runtime's hooks: each call is entered, and then left to its hook.

use crate::call::{Call, Scratch};
use crate::plan::Plan;
use crate::wrappers::{Hooked, way_of};

/// The runtime's own function.
pub type Runtime<'a> = &'a dyn Fn(&[u64]) -> u64;

/// The ways in where a vendor reports calls as well, which [`Call::enter`] tells apart.
pub const BY_WRAPPER: u32 = 2;
pub const BY_CALLBACK: u32 = 4;

pub trait Around {
    /// Where calls go on to.
    type Route: 'static;

    /// For [`Call::enter`]. Unless this says otherwise, each route is a way of its own.
    #[inline(always)]
    fn way(route: &Self::Route) -> u32 {
        way_of(route)
    }

    /// See [`Hooked::can_be_bypassed`].
    fn can_be_bypassed(&self) -> bool;

    /// Has `runtime` make the call, and exits it.
    fn run(&self, route: &'static Self::Route, call: &mut Call, runtime: impl Fn(&[u64]) -> u64);
}

impl<H: Around> Hooked for H {
    type Route = H::Route;

    #[inline(always)]
    fn can_be_bypassed(&self) -> bool {
        Around::can_be_bypassed(self)
    }

    #[inline(always)]
    fn trace(
        &self,
        plan: &Plan,
        route: &'static H::Route,
        given: &[u64],
        passed: &mut [u64],
        runtime: impl Fn(&[u64]) -> u64,
    ) -> u64 {
        let scratch = Scratch::default();
        let Some(mut call) = Call::enter(plan, H::way(route), given, passed, &scratch) else {
            return runtime(given);
        };
        self.run(route, &mut call, runtime);
        call.returned
    }
}
