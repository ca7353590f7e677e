//! CPU used while a program that has opened its device does nothing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::de::IgnoredAny;

use crate::bench::harness::{Harness, Scenario};
use crate::bench::processes::{self, Pid};
use crate::bench::table::{Table, Target};
use crate::bench::tracer::Tracer;

/// Time for the tracer to write out the program's set-up.
const SETTLE: Duration = Duration::from_millis(500);
const WINDOW: Duration = Duration::from_secs(3);

/// In percent of a core.
struct Load {
    program: f64,
    recorder: Option<f64>,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let loads = harness.repeat(harness.rounds.min(3), |tracer| watch(harness, tracer))?;

    let mut table = Table::new(format!("An idle program, over {} s", WINDOW.as_secs()));
    table.row("recorder's % of a core", Target::AtMost(0.2), loads.each(|load| load.recorder));
    table.row("program's % of a core", Target::None, loads.added(|load| load.program));
    Ok(table)
}

fn watch(harness: &Harness, tracer: &Tracer) -> Result<Load> {
    let mut running = harness.start(tracer, Scenario { name: "idle", count: 1, threads: 1 })?;
    let program = harness.wait_until_ready(&mut running)?;
    sleep(SETTLE);
    let mut others = processes::family(running.pid())?;
    others.retain(|&pid| pid != program);

    let cpu_ns = |pids: &[Pid]| pids.iter().map(|&pid| processes::cpu_ns(pid)).sum::<Result<f64>>();
    let (start, program_before, others_before) =
        (Instant::now(), cpu_ns(&[program])?, cpu_ns(&others)?);
    sleep(WINDOW);
    let percent = |ns: f64| 100.0 * ns / start.elapsed().as_nanos() as f64;
    let program = percent(cpu_ns(&[program])? - program_before);
    let recorder = percent(cpu_ns(&others)? - others_before);

    let run = harness.finish::<IgnoredAny>(tracer, running)?;
    Ok(Load { program, recorder: run.output.recorder_is_visible.then_some(recorder) })
}
