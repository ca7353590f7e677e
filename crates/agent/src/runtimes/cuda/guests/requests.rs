//! Answers each of a guest's requests in CUPTI's stead.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use acceltrace_ring::monotonic_ns;
use rustix::time::ClockId;

use super::super::clock::{self, TimeSource};
use super::super::cupti::Cupti;
use super::super::records::KINDS;
use super::super::{activity, callbacks, cu, session, switches};
use super::copies::Request;
use super::{DOMAINS, GUEST, IDS, bit, is_recording, is_subscribed, wants, word_for};
use crate::memory;
use crate::process::Process;
use crate::runtimes::common::vendor_clock::system_ns;

extern "C" fn wall_clock() -> u64 {
    system_ns(ClockId::Realtime)
}

/// Starts the guest off with no records of the agent's, and on its own clock or CUPTI's usual one.
fn hand_over(cupti: &Cupti, is_active: bool) {
    // SAFETY: the word is null, or the guest's callback.
    let clock: Option<TimeSource> = unsafe { std::mem::transmute(GUEST.clock.load(Acquire)) };
    session::undisturbed(|| {
        if is_active {
            session::drain(cupti);
        }
        activity::promise_zeros(cupti, false);
        clock::use_foreign(cupti, clock.unwrap_or(wall_clock), |kind| is_active || wants(kind));
    });
}

/// # Safety
/// The words are the arguments of the request's function.
pub unsafe fn share(
    process: &'static Process,
    cupti: &Cupti,
    request: Request,
    words @ [first, second, third, fourth]: [u64; 4],
    pass_on: &dyn Fn() -> i32,
) -> i32 {
    let is_active = process.runtimes.cuda.active.load(Relaxed);
    let all_calls = process.control().filter(|_| is_active).map(|it| it.settings().all_calls);
    // One by one, so that the agent's own are never off.
    let withdraw = |is_chosen: &dyn Fn(u32, u32) -> bool| {
        let all =
            (0..DOMAINS as u32).flat_map(|domain| (0..IDS as u32).map(move |id| (domain, id)));
        for (domain, id) in all.filter(|&(domain, id)| is_chosen(domain, id)) {
            let before =
                word_for(domain, id).map_or(0, |it| it.fetch_and(!bit(id.into()), Relaxed));
            let is_needed = all_calls.is_some_and(|all| callbacks::is_needed(domain, id, all));
            if before & bit(id.into()) != 0 && !is_needed {
                cupti.switch_callback(domain, id, false);
            }
        }
    };
    let is_agents = |kind: u32| is_active && KINDS.contains(&kind);
    let in_context = matches!(request, Request::EnableIn | Request::DisableIn);
    let kind = words[usize::from(in_context)] as u32;
    match request {
        // CUPTI refuses these, as it would have without the agent.
        Request::Subscribe | Request::SubscribeNamed if is_subscribed() || first == 0 => {
            return pass_on();
        }
        Request::Subscribe | Request::SubscribeNamed => {
            GUEST.user_data.store(third, Relaxed);
            GUEST.callback.store(second, Release);
            // SAFETY: it is the place for the subscription.
            unsafe { memory::store(first, cupti.subscriber.load(Relaxed)) };
        }
        Request::Unsubscribe | Request::Finalize => {
            GUEST.callback.store(0, Release);
            withdraw(&|_, _| true);
            if request == Request::Finalize {
                let theirs = (0..64).filter(|&kind| wants(kind) && !is_agents(kind));
                theirs.for_each(|kind| _ = cupti.switch(kind, false));
                GUEST.kinds.store(0, Relaxed);
            }
            all_calls.inspect(|&all| callbacks::enable(cupti, all));
        }
        Request::Callback if first as u32 == 0 => {
            // It stays on in CUPTI, where it costs little.
            word_for(third as u32, fourth as u32).map(|it| it.fetch_and(!bit(fourth), Relaxed));
        }
        Request::Domain if first as u32 == 0 => withdraw(&|domain, _| domain == third as u32),
        Request::AllDomains if first as u32 == 0 => withdraw(&|_, _| true),
        Request::Callback | Request::Domain | Request::AllDomains => {
            let (domain, id) = (third as u32, fourth as u32);
            let (chosen, mask) = match request {
                Request::Callback => (word_for(domain, id).map(std::slice::from_ref), bit(fourth)),
                Request::Domain => (GUEST.callbacks.get(domain as usize).map(|it| &it[..]), !0),
                _ => (Some(GUEST.callbacks.as_flattened()), !0),
            };
            chosen.unwrap_or_default().iter().for_each(|word| _ = word.fetch_or(mask, Relaxed));
            return pass_on();
        }
        Request::Buffers => {
            GUEST.buffer_sink.store(second, Release);
            GUEST.buffer_source.store(first, Release);
        }
        Request::Clock => {
            if GUEST.clock.swap(first, Release) != first && is_recording() {
                hand_over(cupti, is_active);
            }
        }
        Request::Time => {
            // SAFETY: the word is null or the guest's callback, and the other is the place for a time.
            unsafe {
                let clock: Option<TimeSource> = std::mem::transmute(GUEST.clock.load(Acquire));
                if first == 0 {
                    return pass_on();
                }
                memory::store(first, clock.unwrap_or(wall_clock)());
            }
        }
        Request::Enable | Request::EnableAndDump | Request::EnableIn => {
            if !is_recording() {
                hand_over(cupti, is_active);
                process.note(
                    "the program ran a profiler of its own, and acceltrace shared its CUDA records",
                );
            }
            GUEST.kinds.fetch_or(bit(kind.into()), Relaxed);
            // Handing over waits for the device, which may have outlasted the grace.
            switches::make_way(process);
            let status = if is_agents(kind) { cu::CUPTI_SUCCESS } else { pass_on() };
            if status != cu::CUPTI_SUCCESS {
                GUEST.kinds.fetch_and(!bit(kind.into()), Relaxed);
            }
            return status;
        }
        Request::Disable | Request::DisableIn => {
            GUEST.stopped_ns.store(monotonic_ns(), Relaxed);
            let before = GUEST.kinds.fetch_and(!bit(kind.into()), Relaxed);
            if before & bit(kind.into()) != 0 && !is_agents(kind) {
                return pass_on();
            }
        }
    }
    cu::CUPTI_SUCCESS
}
