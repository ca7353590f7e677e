//! A job under Open MPI's own launcher, and Spark on a job's export. Both open sockets of their
//! own, so they run in a network namespace that has nothing but loopback.

use serde_json::{Value, json};

use super::{ranks_in, under_one_launcher};
use crate::support::runtimes::{self, WORKSPACE};
use crate::support::*;

fn on_loopback_alone(program: &Program) -> Program {
    let script = Program::shell(r#"ip link set lo up && hostname localhost && exec "$@""#);
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    Program::new("unshare").arg("-rnu").running(&script).running(program).env("PATH", &path)
}

fn mpi_program() -> Program {
    let flags = Program::new("mpicc.openmpi").arg("--showme").succeed().stdout;
    let nvtx = runtimes::site_packages("nvtx").join("nvidia/cu13/include");
    Build::new("mpi_ranks")
        .flags(&flags.split_whitespace().skip(1).collect::<Vec<_>>())
        .flags(&["-I", nvtx.to_str().unwrap(), "-lOpenCL"])
        .program()
}

/// Each rank's monotonic clock is 100,000 seconds ahead of the one before.
fn run_mpi_job(folder: &Folder) -> Outcome {
    let own_clock = r#"exec unshare --time --fork --monotonic ${OMPI_COMM_WORLD_RANK}00000 "$@""#;
    let mpirun = Program::new("mpirun.openmpi")
        .args(&["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "4"])
        .args(&["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "plm", "isolated"])
        .env("OMPI_MCA_orte_tmpdir_base", folder.root())
        .env("OMPI_MCA_mpi_yield_when_idle", "1")
        // Its plugins would look for X servers, and make OpenCL calls of their own.
        .env("HWLOC_PLUGINS_PATH", "/dev/null")
        .running(&Program::shell(own_clock))
        .running(&acceltrace(&["record", "-o", "job/", "--"]))
        .running(&mpi_program());
    on_loopback_alone(&mpirun).in_folder(folder).succeed()
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn four_mpi_ranks_on_four_clocks_are_lined_up_and_the_slow_one_is_named() {
    let folder = Folder::new();
    let run = run_mpi_job(&folder);
    assert_eq!(run.all_shown("all_ranks"), [1 + 2 + 3; 4]);
    let mut seconds: Vec<_> = run.all_shown("now.tv_sec").iter().flat_map(Value::as_i64).collect();
    seconds.sort();
    assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] > 99_000), "{seconds:?}");

    let job = Trace::at(&folder.path("job"));
    job.assert_complete();
    let summary = job.summary();
    assert_eq!(ranks_in(&summary), [0, 1, 2, 3]);
    assert_has(&summary["ranks"]["members"], json!(vec![json!({"aligned_by": "wall_clock"}); 4]));
    assert_has(&summary["ranks"]["straggler"], json!({"name": "range load", "slowest_rank": 2}));

    // Barriers made the kernels take turns, a millisecond apart.
    let kernels = job.device_ops();
    assert_eq!(kernels.len(), 20);
    for (turn, pair) in (0..).zip(kernels.windows(2)) {
        assert_eq!([pair[0].int("rank"), pair[1].int("rank")], [turn % 4, (turn + 1) % 4]);
        assert!(pair[0].int("end_ns") < pair[1].int("launch_start_ns"), "{pair:?}");
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn the_spark_job_gives_the_summarys_spread_and_straggler() {
    // Four ranks in a file each, and three more in one.
    let folder = Folder::new();
    run_mpi_job(&folder);
    let more = under_one_launcher([("RANK", 10), ("RANK", 11), ("RANK", 12)]);
    let job = Trace::at(&folder.path("job")).with(&[&more.trace.path]);
    let export = folder.path("job.parquet");
    job.output(&["export", "--format", "parquet", "--table", "device_ops,ranges", "-o", &export]);

    let home = runtimes::site_packages("spark").join("pyspark");
    let submit = Program::new(home.join("bin/spark-submit").to_str().unwrap())
        .args(&["--master", "local[2]", "--conf", "spark.ui.enabled=false"])
        .args(&["--conf", "spark.sql.shuffle.partitions=2"])
        .args(&[&format!("{WORKSPACE}/examples/spark/ranks.py"), &export])
        .env("SPARK_HOME", home.to_str().unwrap())
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env("SPARK_LOCAL_DIRS", folder.root())
        .env("PYSPARK_PYTHON", home.join("../../../../bin/python").to_str().unwrap());
    let found = on_loopback_alone(&submit).succeed().json();

    let summary = job.summary();
    assert_eq!(ranks_in(&summary), [0, 1, 2, 3, 10, 11, 12]);
    assert_eq!(names(summary["ranks"].list("spread")), ["device time", "range load"]);
    assert_eq!(found["spread"], summary["ranks"]["spread"]);
    assert_eq!(found["straggler"], summary["ranks"]["straggler"]);
    assert_eq!(found["straggler"]["slowest_rank"], 2);
}
