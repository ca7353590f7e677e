//! Level Zero's calls on the real loader and the test driver, beside Intel's tracing layer.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::bench::harness::Harness;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, Tracer};
use crate::command::CommandExt;
use crate::install::catalog::LEVEL_ZERO_LOADER;
use crate::install::level_zero;
use crate::workspace;

const CALLS: [(&str, &str, Target); 5] = [
    ("zeKernelSetArgumentValue", "4000000", Target::AtMost(40.0)),
    ("zeKernelSetGroupSize", "4000000", Target::AtMost(40.0)),
    ("zeKernelSetIndirectAccess", "4000000", Target::AtMost(40.0)),
    ("zeDeviceGetProperties", "1000000", Target::None),
    ("zeCommandListAppendLaunchKernel", "100000", Target::None),
];

pub fn measure(harness: &Harness) -> Result<Table> {
    LEVEL_ZERO_LOADER.install()?;
    let (headers, loader) = (level_zero::for_programs()?, LEVEL_ZERO_LOADER.folder().join("lib"));
    let [driver, program, report] = ["ze_driver.so", "level_zero", "level_zero.report"]
        .map(|name| workspace::target("bench").join(name).display().to_string());
    let cc = |source: &str, output: &str| {
        let mut cc = Command::new("cc");
        cc.current_dir(workspace::root()).args(["-O2", source, "-o", output, "-I"]).arg(&headers);
        cc
    };
    cc("tests/programs/level_zero/driver.c", &driver).args(["-shared", "-fPIC"]).run()?;
    cc("bench/level_zero.c", &program).arg(loader.join("libze_loader.so.1")).run()?;

    let path = format!("LD_LIBRARY_PATH={}", loader.display());
    let driver = format!("ZE_ENABLE_ALT_DRIVERS={driver}");
    let mut table = Table::new("Level Zero on loader 1.33 and the test driver, in CPU ns a call");
    for (function, count, target) in CALLS {
        let cpu_ns = |tracer: &Tracer, more: &[&str]| -> Result<f64> {
            let words = ["env", &path, &driver, &program, &report, function, count];
            harness.run_program(tracer, &[&words, more].concat())?;
            Ok(fs::read_to_string(&report)?.parse()?)
        };
        let runs = harness.repeat(harness.rounds, |tracer| {
            let is_untraced = tracer.kind == Kind::Untraced;
            let is_measured = is_untraced || tracer.kind == Kind::Acceltrace;
            let plain = is_measured.then(|| cpu_ns(tracer, &[])).transpose()?;
            Ok((plain, is_untraced.then(|| cpu_ns(tracer, &["layer"])).transpose()?))
        })?;
        table.row(function, target, runs.added(|(plain, _)| *plain));
        let layer = runs.each(|&(plain, layered)| Some(layered? - plain?));
        table.row("  Intel's layer adds, with empty callbacks", Target::None, layer);
    }
    table.note("`zeKernelSetIndirectAccess` stands for the functions that share one wrapper.");
    table.note("`zeDeviceGetProperties` records a struct of 368 bytes.");
    table.note("A launch also takes its call site, and is timed on the device.");
    Ok(table)
}
