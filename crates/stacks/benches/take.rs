//! What a take costs, from C built without frame pointers and from each installed Python.
//!
//! Run `cargo bench -p acceltrace-stacks`. Each warm figure is the best of many rounds, and
//! includes the call into the probe library and its thread-local walker.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;

use support::{PROBE, PYTHONS, compile, run, source};

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("bench");
    compile("bench.c", &program, &[]);
    print!("{}", run(&mut Command::new(program)));
    for (version, python) in PYTHONS.iter() {
        print!("{}", run(Command::new(python).arg(source("bench.py")).arg(&*PROBE).arg(version)));
    }
}
