//! `record` and `trace` as wrappers: input, output, exit status, signals, and where the trace goes.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use crate::support::*;

fn wrappers() -> [Program; 2] {
    ["record", "trace"].map(|command| acceltrace(&[command, "--"]))
}

#[test]
fn standard_input_and_output_are_the_programs() {
    for wrapper in wrappers() {
        let mut cat = wrapper.arg("cat").start();
        cat.send("one\ntwo");
        assert_eq!(cat.finish().stdout, "one\ntwo");
    }
}

#[test]
fn arguments_reach_the_program_untouched() {
    Recording::unnoticed(&Program::new("printf").args(&[
        "[%s]",
        "",
        "two words",
        "--force",
        "--",
        "*",
    ]));
}

#[test]
fn the_exit_status_is_the_programs() {
    for wrapper in wrappers() {
        for code in [0, 1, 42, 255] {
            wrapper
                .clone()
                .running(&Program::shell(&format!("exit {code}")))
                .run()
                .assert_exit(code);
        }
    }
}

#[test]
fn death_by_a_signal_is_passed_on_as_that_signal() {
    for wrapper in wrappers() {
        for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE, libc::SIGUSR1] {
            let run = wrapper.clone().running(&Program::shell(&format!("kill -{signal} $$"))).run();
            assert_eq!(run.status.signal(), Some(signal));
        }
    }
}

#[track_caller]
fn check_interrupted(signal: i32, send: fn(&Running, i32)) {
    let session = Session::new();
    // A test run that was started in the background inherits an ignored SIGINT.
    let record = Program::new("env")
        .arg("--default-signal")
        .running(&session.command(&[], &c_program("flood").arg("0")));
    let mut recorder = record.start();
    recorder.wait_for_line("ready");
    send(&recorder, signal);
    assert_eq!(recorder.wait().status.signal(), Some(signal));
    assert_eq!(session.trace.kernel_counts(), counts([("add", 10)]));
    session.trace.assert_complete();
}

#[test]
fn control_c_ends_the_program_and_leaves_a_whole_trace() {
    check_interrupted(libc::SIGINT, Running::signal_group);
}

#[test]
fn sigterm_to_the_recorder_reaches_the_program_and_leaves_a_whole_trace() {
    check_interrupted(libc::SIGTERM, Running::signal);
}

#[test]
fn a_program_that_cannot_be_run_gives_the_shells_status_and_no_trace() {
    let folder = Folder::new();
    let not_executable = folder.write("notes.txt", "");
    for wrapper in wrappers() {
        for (program, code) in [("no-such-program", 127), (not_executable.as_str(), 126)] {
            let run = wrapper.clone().arg(program).in_folder(&folder).run();
            run.assert_exit(code);
            assert_mentions(&run.stderr, &[program]);
            assert_eq!(folder.names(), ["notes.txt"]);
        }
    }
}

#[test]
fn an_existing_file_is_kept_and_the_program_not_started_unless_forced() {
    for command in ["record", "trace"] {
        let folder = Folder::new();
        let output = folder.write("old.actrace", "precious");
        let refused = acceltrace(&[command, "-o", &output, "--", "echo", "started"]).run();
        refused.assert_exit(125);
        assert_mentions(&refused.stderr, &["--force"]);
        assert_eq!(
            (refused.stdout.as_str(), folder.read("old.actrace").as_str()),
            ("", "precious")
        );

        let forced =
            acceltrace(&[command, "-o", &output, "--force", "--", "echo", "started"]).succeed();
        assert_eq!(forced.stdout, "started\n");
        assert!(!folder.read("old.actrace").contains("precious"));
    }
}

#[test]
fn an_output_that_cannot_be_made_fails_before_the_program_starts() {
    let run = acceltrace(&["record", "-o", "absent/run.actrace", "--", "echo", "started"]).run();
    run.assert_exit(125);
    assert_eq!(run.stdout, "");
    assert_mentions(&run.stderr, &["absent/run.actrace"]);
}

#[test]
fn bad_usage_of_a_wrapper_is_its_own_failure() {
    acceltrace(&["record"]).run().assert_exit(125);
    acceltrace(&["trace", "--no-such-option", "--", "true"]).run().assert_exit(125);
}

#[test]
fn without_a_name_each_run_gets_a_new_trace_and_is_told_what_to_try_next() {
    let folder = Folder::new();
    let record = acceltrace(&["record", "--"]).running(&c_program("workload")).in_folder(&folder);
    let reports = [record.succeed().stderr, record.succeed().stderr].concat();
    assert_eq!(folder.names().len(), 2);
    for name in folder.names() {
        assert!(name.ends_with(".actrace"), "{name}");
        assert_mentions(&reports, &[&name]);
    }
    assert_mentions(&reports, &["negate"]);
    assert_mentions(&reports, &["acceltrace summary", "acceltrace print"]);
}

#[test]
fn quiet_leaves_standard_error_to_the_program() {
    let program =
        Program::shell(r#""$@"; echo mine >&2"#).running(&c_program("family").arg("work"));
    assert_eq!(Recording::with(&["--quiet"], &program).run.stderr, "mine\n");
}

#[test]
fn a_program_that_uses_no_gpu_is_told_so() {
    let recording = Recording::of(&Program::new("true"));
    for report in [&recording.run.stderr, &recording.trace.output(&["summary"])] {
        assert_mentions(report, &["no calls", "no OpenCL", "no GPU", "no accelerator"]);
    }
    assert!(recording.trace.calls().is_empty());
}

#[test]
fn a_static_binary_runs_and_is_named_as_one() {
    let recording =
        Recording::however_it_ends(&[], &Build::new("no_opencl").flags(&["-static"]).program());
    recording.run.assert_exit(3);
    assert_eq!(recording.run.stdout, "hello\n");
    assert_mentions(&recording.run.stderr, &["static"]);
}

#[test]
fn nothing_is_left_in_shared_memory_even_after_a_kill() {
    let rings = Folder::new();
    let program =
        c_program("death").args(&["after_finish", "kill"]).env("ACCELTRACE_SHM_DIR", rings.root());
    Recording::however_it_ends(&[], &program).assert_whole(counts([("add", 1000)]));
    assert_eq!(rings.names(), [""; 0]);
}

#[test]
fn a_cached_agent_that_was_written_over_is_replaced() {
    let (folder, cache) = (Folder::new(), Folder::new());
    let record = || {
        let words = ["record", "--force", "-o", "run.actrace", "--", "clinfo", "-l"];
        let command = Program::new(env!("CARGO_BIN_EXE_acceltrace")).args(&words);
        command.env("XDG_CACHE_HOME", cache.root()).in_folder(&folder).succeed();
        Trace::at(&folder.path("run.actrace")).call_counts()
    };
    let calls = record();
    assert!(calls.contains_key("clGetDeviceInfo"));
    let version = fs::read_dir(cache.path("acceltrace")).unwrap().next().unwrap().unwrap();
    let library = version.path().join("libacceltrace.so");
    fs::write(&library, vec![0; library.metadata().unwrap().len() as usize]).unwrap();
    assert_eq!(record(), calls);
}

#[test]
fn the_command_needs_no_file_beside_it() {
    let (folder, cache) = (Folder::new(), Folder::new());
    // A link, as a copy could still be open for writing in another test's half-started child.
    fs::hard_link(env!("CARGO_BIN_EXE_acceltrace"), folder.path("acceltrace")).unwrap();
    let record = Program::new(&folder.path("acceltrace")).args(&[
        "record",
        "-o",
        "run.actrace",
        "--",
        "clinfo",
        "-l",
    ]);
    record.env("XDG_CACHE_HOME", cache.root()).in_folder(&folder).succeed();
    assert!(Trace::at(&folder.path("run.actrace")).call_counts().contains_key("clGetDeviceInfo"));
}
