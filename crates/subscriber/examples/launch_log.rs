//! Prints each launch on any runtime, with its result and how long it took, and each SYCL task.
//!
//!     cargo build --package acceltrace-subscriber --examples
//!     acceltrace record --subscriber target/debug/examples/liblaunch_log.so -- PROGRAM

use std::time::Instant;

use acceltrace_subscriber::{Error, Registry, subscriber};

subscriber!(register);

fn register(registry: &Registry) -> Result<(), Error> {
    registry.roles("launch").around(
        |_| Instant::now(),
        |call, began| {
            let result = call.result::<String>().unwrap_or_else(|error| error.to_string());
            let nanoseconds = began.elapsed().as_nanos();
            eprintln!("launch: {} {} {result} {nanoseconds} ns", call.api(), call.name());
        },
    )?;
    registry.events("task_begin").before(|task| {
        eprintln!("task: queue {}", task.get::<u64>("queue_id").unwrap_or_default());
    })?;
    Ok(())
}
