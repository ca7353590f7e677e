//! Runs every kernel with the work-group size in `GROUP_SIZE`, to try one without a rebuild.
//! It serves SYCL programs too, through the back end that they run on.
//!
//!     cargo build --package acceltrace-subscriber --examples
//!     GROUP_SIZE=32 acceltrace record --subscriber target/debug/examples/libgroup_size.so -- PROGRAM

use acceltrace_subscriber::{Call, Error, Registry, subscriber};

subscriber!(register);

fn register(registry: &Registry) -> Result<(), Error> {
    let size = std::env::var("GROUP_SIZE").ok().and_then(|size| size.parse().ok());
    let size: u32 =
        size.filter(|&size| size > 0).ok_or(Error("set GROUP_SIZE to a number".into()))?;
    registry.functions("clEnqueueNDRangeKernel").changing().before(move |call| {
        let outcome = resize_opencl(call, size);
        report(call, outcome);
    })?;
    registry.functions("zeKernelSetGroupSize").changing().before(move |call| {
        let outcome = call.set("groupSizeX", size);
        report(call, outcome);
    })?;
    Ok(())
}

fn resize_opencl(call: &mut Call, size: u32) -> Result<(), Error> {
    for dimension in 0..call.get::<u32>("work_dim")? {
        call.set(&format!("local_work_size[{dimension}]"), if dimension == 0 { size } else { 1 })?;
    }
    Ok(())
}

fn report(call: &Call, outcome: Result<(), Error>) {
    call.mark(&outcome.map_or_else(|error| error.to_string(), |()| "group size changed".into()));
}
