//! The ranks of a job: their labels, one time line, and the one that is slow.

mod collectives;
mod launchers;

use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

fn ranks_in(summary: &Value) -> Vec<i64> {
    summary["ranks"].list("members").iter().map(|member| member.int("rank")).collect()
}

#[test]
fn ranks_with_clocks_of_their_own_are_lined_up_and_the_slow_one_is_named() {
    let (folder, began) = (Folder::new(), Instant::now());
    let launch = |rank: usize| {
        let record = acceltrace(&["record", "-o", "job/", "--"]);
        Program::new("unshare")
            .args(&["-rT", "--fork", "--monotonic", &(rank * 100_000).to_string()])
            .running(&record.running(&python_with_packages("steering", "rank")))
            .env("OMPI_COMM_WORLD_RANK", &rank.to_string())
            .env("LOAD", if rank == 2 { "3" } else { "0.01" })
            .in_folder(&folder)
            .start()
    };
    [0, 1, 2, 3].map(launch).into_iter().for_each(|rank| rank.finish().assert_exit(0));
    let wall_ns = began.elapsed().as_nanos() as i64;

    let job = Trace::at(&folder.path("job"));
    let summary = job.summary();
    assert_eq!(ranks_in(&summary), [0, 1, 2, 3]);
    assert_eq!(job.kernel_counts(), counts([("add", 10)]));
    assert_has(&summary["ranks"]["straggler"], json!({"name": "range load", "slowest_rank": 2}));
    assert_mentions(&job.output(&["summary"]), &["Rank 2 is the straggler"]);
    assert_mentions(&job.notes(), &["4 clocks"]);
    assert!(summary.int("device_span_ns") < wall_ns);

    // Rank 2's kernels come after its three seconds of loading, on the same line as the others'.
    let first_start = summary.list("runs").iter().map(|run| run.int("start_ns")).min().unwrap();
    for op in job.with(&["--rank", "2"]).device_ops() {
        assert!((3_000_000_000..wall_ns).contains(&(op.int("start_ns") - first_start)), "{op}");
    }
    let own = Trace::at(&folder.path("job/python-rank3.actrace"));
    assert_eq!(own.kernel_counts(), counts([("add", 4)]));
}

#[test]
fn ranks_under_one_launcher_are_labelled_and_can_be_chosen() {
    let script = Program::shell(
        r#"echo add 1 | RANK=0 "$@" & echo negate 2 | RANK=1 "$@" &
           echo add 4 | PMI_RANK=2 "$@" & echo negate 8 | "$@"; wait"#,
    );
    let job = script.running(&c_program("steered")).env("SLURM_PROCID", "7");
    let recording = Recording::of(&job);
    let trace = &recording.trace;
    assert_eq!(ranks_in(&trace.summary()), [0, 1, 2, 7]);

    let some = trace.with(&["--rank", "1,2"]);
    assert_eq!(some.kernel_counts(), counts([("add", 4), ("negate", 2)]));
    assert_eq!(some.call_counts()["clFinish"], 2);
    assert_eq!(some.summary().list("processes").len(), 2);
    some.assert_complete();

    let absent = trace.with(&["--rank", "3"]).command(&["summary"]).run();
    absent.assert_exit(2);
    assert_mentions(&absent.stderr, &["rank 3"]);
}

/// Each process is told its rank through a variable, and runs one kernel.
fn under_one_launcher<const N: usize>(ranks: [(&str, u32); N]) -> Recording {
    let each = ranks.map(|(variable, rank)| format!(r#"echo add 1 | {variable}={rank} "$@" &"#));
    Recording::of(&Program::shell(&(each.concat() + " wait")).running(&c_program("steered")))
}

#[test]
fn each_launchers_variable_labels_calls_kernels_and_timelines() {
    let variables = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];
    let recording =
        under_one_launcher::<5>(std::array::from_fn(|at| (variables[at], 20 + at as u32)));
    let trace = &recording.trace;
    assert_eq!(ranks_in(&trace.summary()), [20, 21, 22, 23, 24]);
    let one = trace.with(&["--rank", "23"]);
    assert!(one.calls().iter().chain(&one.device_ops()).all(|event| event["rank"] == 23));
    assert_mentions(&one.output(&["print"]), &[" rank 23 "]);
    assert_mentions(&one.output(&["export", "--format", "chrome", "-o", "-"]), &["(rank 23)"]);
}

/// As `srun acceltrace record -o job/ -- torchrun --nproc-per-node 2` has it on one of two nodes.
fn node_of_a_slurm_job(node: u32, folder: &Folder) -> Program {
    let torchrun = r#"for local in 0 1; do
        echo add 1 | LOCAL_RANK=$local RANK=$((2 * SLURM_PROCID + local)) "$@" &
    done; wait"#;
    acceltrace(&["record", "-o", "job/", "--"])
        .running(&Program::shell(torchrun).running(&c_program("steered")))
        .env("SLURM_PROCID", &node.to_string())
        .in_folder(folder)
}

#[test]
fn torchrun_under_srun_gives_a_file_for_each_node_and_a_rank_for_each_worker() {
    let folder = Folder::new();
    let run = || (0..2).for_each(|node| _ = node_of_a_slurm_job(node, &folder).succeed());
    run();
    assert_eq!(ranks_in(&Trace::at(&folder.path("job/sh-rank1.actrace")).summary()), [2, 3]);
    let job = Trace::at(&folder.path("job"));
    let members: Vec<_> =
        (0..4).map(|it| json!({"rank": it, "aligned_by": "same_clock"})).collect();
    assert_has(&job.summary()["ranks"]["members"], json!(members));
    assert_eq!(job.notes(), "[]");

    run();
    assert_mentions(&job.notes(), &["rank 0 is in more than one trace"]);
}

#[test]
fn ranks_open_no_sockets() {
    let sockets = |program: &Program| {
        let (folder, calls) = (Folder::new(), "trace=socket,connect,bind,listen");
        let strace = Program::new("strace").args(&["-f", "--seccomp-bpf", "-e", calls]);
        let strace = strace.args(&["-qq", "-e", "signal=none", "-o", &folder.path("log")]);
        Program::new("unshare").arg("-rn").running(&strace).running(program).succeed();
        folder.read("log").lines().filter(|line| line.contains("AF_")).count()
    };
    let folder = Folder::new();
    for node in 0..2 {
        assert_eq!(sockets(&node_of_a_slurm_job(node, &folder)), 0);
    }
    assert_eq!(sockets(&Trace::at(&folder.path("job")).command(&["summary"])), 0);
    assert_eq!(ranks_in(&Trace::at(&folder.path("job")).summary()), [0, 1, 2, 3]);

    let opening = runtimes::python().args(&["-Sc", "import socket; socket.socket()"]);
    let session = Session::new();
    assert_eq!(sockets(&session.command(&[], &opening)), 1, "one would have been seen");
}
