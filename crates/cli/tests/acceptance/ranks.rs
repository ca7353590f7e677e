//! The ranks of a job: their labels, one time line, and the one that is slow.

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
