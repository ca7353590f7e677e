//! Python stacks against `sys._getframe`, on every supported version that is installed.

mod support;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use support::{PROBE, PYTHONS, compile, run, source};

/// Runs a scenario of `programs/frames.py`, which must have compared `stacks` stacks.
fn agree(scenario: &str, stacks: usize) {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("library.so");
    compile("library.c", &library, &["-shared", "-fPIC", "-DNAME=inner", "-DSIZE=64"]);
    for (version, python) in PYTHONS.iter() {
        let script = source("frames.py");
        let output = run(Command::new(python).args([&script, &*PROBE, &library]).arg(scenario));
        assert_eq!(output.trim(), stacks.to_string(), "{version}");
    }
}

#[test]
fn shallow_and_deep_calls_agree() {
    agree("calls", 11);
}

#[test]
fn generators_and_coroutines_agree() {
    agree("generators", 154);
}

#[test]
fn the_shim_under_a_constructor_is_hidden() {
    agree("constructors", 400);
}

#[test]
fn other_threads_agree_while_one_keeps_python_busy() {
    agree("threads", 11 + 154 + 400);
}

#[test]
fn code_at_a_reused_address_is_told_apart() {
    agree("reuse", 300);
}

#[test]
fn names_in_any_encoding_agree() {
    agree("names", 8);
}

#[test]
fn long_and_backward_steps_between_lines_agree() {
    agree("lines", 9);
}

#[test]
fn native_and_python_frames_are_merged_in_order() {
    agree("merged", 1);
}

#[test]
fn a_daemon_thread_survives_shutdown() {
    agree("shutdown", 1);
}

#[test]
fn a_python_that_is_loaded_later_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("embed");
    compile("embed.c", &program, &[]);
    let script = format!("import ctypes\nctypes.CDLL({:?}).probe_print(0)", *PROBE);
    let mut embedded = 0;
    for (version, python) in PYTHONS.iter() {
        let ask = "import sys, sysconfig; print(sys.base_prefix, sysconfig.get_config_var('LIBDIR'), sep='\\n')";
        let answer = run(Command::new(python).args(["-c", ask]));
        let (home, libraries) = answer.trim().split_once('\n').unwrap();
        let library = Path::new(libraries).join(format!("libpython{version}.so.1.0"));
        if !library.exists() {
            continue;
        }
        let output = run(Command::new(&program).arg(library).arg(&script).env("PYTHONHOME", home));
        let stacks: Vec<Value> = output.lines().map(|it| it.parse().unwrap()).collect();
        let frame = json!({ "code": { "file": "<string>", "name": "<module>" }, "line": 2 });
        assert_eq!(stacks[2]["frames"], json!([frame]), "{version}");
        for outside in [0, 1, 3] {
            assert_eq!(stacks[outside]["frames"][0]["module"]["is_executable"], true, "{version}");
        }
        embedded += 1;
    }
    assert!(embedded > 0, "no installed Python has a shared library");
}
