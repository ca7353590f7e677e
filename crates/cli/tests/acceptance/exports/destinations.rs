use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use super::{export, known_program, made_up};
use crate::support::*;

const FORMATS: [&str; 6] = ["perfetto", "chrome", "atp", "sqlite", "parquet", "csv"];

#[test]
fn an_export_that_runs_out_of_room_leaves_what_was_there() {
    let recording = known_program();
    for format in FORMATS {
        let folder = Folder::new();
        let command =
            recording.trace.command(&["export", "--format", format, "-o", &folder.path(format)]);
        let cramped = Program::shell("trap '' XFSZ; ulimit -f 4; exec \"$@\"").running(&command);
        let outcome = cramped.run();
        outcome.assert_exit(2);
        assert_mentions(&outcome.stderr, &["cannot write"]);
        assert_eq!(folder.names(), [""; 0]);

        let sums = Program::shell("find . -type f -exec cksum {} +").in_folder(&folder);
        command.succeed();
        let before = sums.succeed().stdout;
        cramped.run().assert_exit(2);
        assert_eq!(sums.succeed().stdout, before);
        command.succeed();
        assert_eq!(folder.names(), [format]);
    }
}

#[test]
fn neither_a_trace_nor_a_folder_of_other_files_is_replaced() {
    let folder = Folder::new();
    let trace = made_up::trace(&folder, "made-up.actrace");
    export(&trace, "parquet", &folder);
    folder.write("parquet/calls/mine.parquet", "mine");
    let unnamed = folder.write("run1", fs::read(&trace.path).unwrap());
    for name in ["notes", "plots", "plots/empty"] {
        fs::create_dir(folder.path(name)).unwrap();
    }
    folder.write("notes/notes.csv", "my,own,notes,and,more\n");
    for (format, path, cause) in [
        ("chrome", unnamed, "is a trace"),
        ("csv", folder.path("notes"), "it holds notes.csv"),
        ("csv", folder.path("plots"), "it holds empty"),
        ("chrome", trace.path.clone(), "is a trace"),
        ("csv", folder.root().into(), "no part of this export"),
        ("parquet", folder.path("parquet"), "calls/mine.parquet"),
        ("parquet", folder.path("parquet/calls/mine.parquet"), "it is a file"),
        ("sqlite", "-".into(), "pipe"),
    ] {
        let outcome = trace.command(&["export", "--format", format, "-o", &path]).run();
        outcome.assert_exit(2);
        assert_mentions(&outcome.stderr, &[cause]);
    }
    assert_eq!(folder.read("parquet/calls/mine.parquet"), "mine");
    trace.assert_complete();
}

#[test]
fn what_is_replaced_stays_private_and_a_folder_stays_the_same_one() {
    let folder = Folder::new();
    let trace = made_up::trace(&folder, "made-up.actrace");
    for (format, mode) in [("chrome", 0o600), ("csv", 0o700), ("parquet", 0o700)] {
        export(&trace, format, &folder);
        let path = folder.path(format);
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let before = fs::metadata(&path).unwrap();
        export(&trace, format, &folder);
        let after = fs::metadata(&path).unwrap();
        assert_eq!(after.mode() & 0o777, mode, "{format}");
        assert!(after.is_file() || after.ino() == before.ino(), "{format}");
    }
    assert!(folder.read("csv/calls.csv").lines().count() > 1);
}

#[test]
fn a_chrome_export_is_not_taken_for_pytorchs_trace() {
    let folder = Folder::new();
    export(&made_up::trace(&folder, "made-up.actrace"), "chrome", &folder);
    let outcome = acceltrace(&["summary", &folder.path("chrome")]).run();
    outcome.assert_exit(2);
    assert_mentions(&outcome.stderr, &["that acceltrace exported"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    let trace = made_up::trace(&folder, "made-up.actrace");
    // The reading end is closed before the command starts.
    let script = "import os, sys; read, write = os.pipe(); os.close(read); os.dup2(write, 1); os.execv(sys.argv[1], sys.argv[1:])";
    let exports = ["perfetto", "chrome", "atp", "csv"]
        .map(|format| ["export", "--format", format, "-o", "-"]);
    let queries = ["table", "csv", "json"]
        .map(|format| ["query", "--format", format, "--sql", "SELECT * FROM calls"]);
    for words in exports.iter().chain(&queries) {
        let outcome = crate::support::runtimes::python()
            .args(&["-c", script])
            .running(&trace.command(words))
            .succeed();
        assert!(!outcome.stderr.contains("pipe"), "{}", outcome.stderr);
    }
}

/// An export that has begun to write, and is held there.
fn stopped_midway(script: &str, trace: &Trace, format: &str, folder: &Folder) -> Running {
    let export = trace.command(&["export", "--format", format, "-o", &folder.path("out")]);
    let has_begun = |name: &String| Path::new(&folder.path(name)).join("new").exists();
    // On a busy machine it may be over before this thread looks again.
    loop {
        let running = Program::shell(script).running(&export).start();
        wait_until("it begins", || folder.names().iter().any(|it| it == "out" || has_begun(it)));
        running.signal(libc::SIGSTOP);
        let stat = format!("/proc/{}/stat", running.pid());
        let is_in = |state| fs::read_to_string(&stat).unwrap().contains(state);
        wait_until("it stops", || is_in(") T ") || is_in(") Z "));
        if folder.names().iter().any(has_begun) {
            return running;
        }
        drop(running);
        Program::shell("rm -rf out .acceltrace-*").in_folder(folder).succeed();
    }
}

fn long_trace() -> Session {
    let session = Session::new();
    session.command(&[], &c_program("flood").arg("200000")).succeed();
    session
}

#[test]
fn an_interrupted_export_leaves_nothing_half_made() {
    let session = long_trace();
    let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().cycle();
    for (format, signal) in FORMATS.into_iter().zip(signals) {
        let folder = Folder::new();
        let heeding = r#"exec env --default-signal "$@""#;
        let export = stopped_midway(heeding, &session.trace, format, &folder);
        export.signal(signal);
        export.signal(libc::SIGCONT);
        let status = export.finish().status;
        // It may have been about to finish.
        if folder.names() != ["out"] {
            assert_eq!((status.signal(), folder.names()), (Some(signal), vec![]), "{format}");
        }
    }
}

#[test]
fn an_export_clears_what_a_killed_one_left_and_spares_one_that_runs_under_nohup() {
    let (session, folder) = (long_trace(), Folder::new());
    let under_nohup = r#"trap '' HUP; exec "$@""#;
    let killed = stopped_midway(under_nohup, &session.trace, "chrome", &folder);
    killed.signal(libc::SIGKILL);
    killed.finish();
    export(&session.trace, "folded", &folder);
    assert_eq!(folder.names(), ["folded"]);

    let running = stopped_midway(under_nohup, &session.trace, "chrome", &folder);
    export(&session.trace, "folded", &folder);
    running.signal(libc::SIGHUP);
    running.signal(libc::SIGCONT);
    running.finish().assert_exit(0);
    assert!(folder.names().len() == 2 && folder.read("out").contains("clSetKernelArg"));
}
