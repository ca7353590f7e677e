//! HIP's calls on the real runtime and the real roctracer, which need no GPU.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::bench::harness::Harness;
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, Tracer};
use crate::command::CommandExt;
use crate::install::catalog::{HIP_HEADERS, HIP_RUNTIME};
use crate::install::{Headers, roctracer};
use crate::workspace;

pub fn measure(harness: &Harness) -> Result<Table> {
    let mut table = Table::new("HIP 6.3 with roctracer, and no GPU");
    let Some(root) = roctracer::install()? else {
        table.note("**Skipped**: roctracer's source cannot be had here.");
        return Ok(table);
    };
    let (libraries, folder) = (HIP_RUNTIME.folder().join("lib"), workspace::target("bench"));
    let (program, report) = (folder.join("hip"), folder.join("hip.report"));
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-D__HIP_PLATFORM_AMD__", "-I"]).arg(Headers::root().join(HIP_HEADERS.folder));
    cc.arg(workspace::root().join("bench/hip.c")).arg(libraries.join("libamdhip64.so"));
    cc.args(["-Wl,--allow-shlib-undefined", "-ldl", "-o"]).arg(&program).run()?;

    let path = format!("LD_LIBRARY_PATH={}:{}/lib", libraries.display(), root.display());
    let (program, report) = (program.to_string_lossy(), report.to_string_lossy());
    let time = |tracer: &Tracer, [count, call]: [&str; 2], mode| -> Result<f64> {
        harness.run_program(tracer, &["env", &path, &program, &report, count, call, mode])?;
        Ok(fs::read_to_string(&*report)?.parse()?)
    };
    for (name, scenario, target) in [
        ("hipRuntimeGetVersion", ["5000000", "query"], Target::AtMost(40.0)),
        ("a refused hipLaunchKernel", ["1000000", "launch"], Target::None),
    ] {
        let runs = harness.repeat(harness.rounds, |tracer| {
            Ok(match tracer.kind {
                Kind::Untraced => {
                    Some([time(tracer, scenario, "bare")?, time(tracer, scenario, "callback")?])
                }
                Kind::Acceltrace => Some([time(tracer, scenario, "bare")?; 2]),
                Kind::Baseline | Kind::Peer => None,
            })
        })?;
        let over = |base: usize| runs.added(|run| run.map(|ns| ns[base]));
        table.row(&format!("{name}: ns"), Target::None, over(0));
        table.row(&format!("{name}: ns over an empty callback"), target, over(1));
    }
    table.note("In the second row of each pair, `untraced` has roctracer call an empty callback.");
    table.note("A launch also takes its call site, and is set aside for its device record.");
    Ok(table)
}
