//! A subscriber whose second call panics, and whose data is too large to stand in a call.

use std::sync::atomic::{AtomicU64, Ordering};

use acceltrace_subscriber::{Registry, subscriber};

static CALLS: AtomicU64 = AtomicU64::new(0);

subscriber!(|registry: &Registry| {
    let switch = registry.functions("clEnqueueNDRangeKernel").around(
        |_| {
            let calls = CALLS.fetch_add(1, Ordering::Relaxed) + 1;
            if calls == 2 {
                // With no message, which the tests would take for a panic of acceltrace's own.
                std::panic::resume_unwind(Box::new(()));
            }
            [calls; 16]
        },
        |_, kept| println!("kept={}", kept.iter().sum::<u64>()),
    );
    switch.map(drop)
});
