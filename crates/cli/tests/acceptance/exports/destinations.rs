use super::{export, known_program, made_up};
use crate::support::{Folder, Program, assert_mentions};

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
    for (format, path, cause) in [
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
