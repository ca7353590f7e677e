//! Hosts whose wall clocks disagree are lined up by their collectives. No test machine has several
//! GPUs, so most of these jobs are made up, as files of the PyTorch profiler.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::foreign::{kineto_event, kineto_file, shared_trace};
use crate::support::*;

const ALL_REDUCE: &str =
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)";
/// RCCL runs every collective in one kernel.
const GENERIC: &str = "rccl_main_kernel(ncclDevComm*, unsigned long, ncclWork*)";
const EPOCH_NS: i64 = 1_790_000_000_000_000_000;

/// When each collective of a communicator truly ends, in microseconds.
fn moments(seed: u64, count: usize, step_us: u64, jitter_us: u64) -> Vec<f64> {
    let (mut random, mut now) = (Random(seed), 1_000_000);
    let next = |_| {
        now += step_us + random.below(jitter_us + 1);
        now as f64
    };
    (0..count).map(next).collect()
}

#[derive(Clone)]
struct Host {
    rank: u64,
    /// How far its wall clock is ahead, and how fast its clock gains.
    skew_us: i64,
    ppm: f64,
    /// The collectives that it recorded.
    part: Range<usize>,
}

impl Host {
    fn new(rank: u64, skew_us: i64) -> Self {
        Self { rank, skew_us, ppm: 0.0, part: 0..usize::MAX }
    }

    /// Each collective ends within 4 µs of its moment, after a wait of any length. The kernel
    /// `landmark` ends at the very moments of `truth`.
    fn write(&self, folder: &Folder, kernel: &str, streams: &[&[f64]], truth: &[f64]) {
        let (mut random, mut events) = (Random(self.rank), Vec::new());
        let mut add = |name: &str, stream: usize, end: f64, length: f64| {
            let end = (end * (1.0 + self.ppm / 1e6) * 1e3).round() / 1e3;
            let args = json!({"device": 0, "stream": stream});
            events.push(kineto_event("kernel", name, [end - length, length], args));
        };
        for (stream, moments) in (1..).zip(streams) {
            for moment in moments.iter().take(self.part.end).skip(self.part.start) {
                add(
                    kernel,
                    stream,
                    moment + random.below(5) as f64,
                    10.0 + random.below(90) as f64,
                );
            }
        }
        truth.iter().for_each(|&moment| add("landmark", 0, moment, 1.0 + self.rank as f64));
        let mut file = kineto_file(&events);
        file["baseTimeNanoseconds"] = json!(EPOCH_NS + self.skew_us * 1000);
        file["host_name"] = json!(format!("node{}", self.rank));
        file["distributedInfo"] = json!({"rank": self.rank});
        folder.write(&format!("rank{}.json", self.rank), file.to_string());
    }
}

fn job(hosts: &[Host], kernel: &str, moments: &[f64]) -> Folder {
    let (folder, truth) = (Folder::new(), [1, 2, 3].map(|at| moments[moments.len() * at / 4]));
    hosts.iter().for_each(|host| host.write(&folder, kernel, &[moments], &truth));
    folder
}

fn rows(trace: &Trace, sql: &str) -> Vec<Value> {
    serde_json::from_str(&trace.output(&["query", "--json", "--sql", sql])).unwrap()
}

/// How far apart the ranks put the same moment, at worst.
fn disagreement_us(folder: &Folder) -> i64 {
    let sql = "SELECT max(apart) AS ns FROM (SELECT max(end_ns) - min(end_ns) AS apart FROM (
        SELECT end_ns, row_number() OVER (PARTITION BY rank ORDER BY end_ns) AS n
        FROM device_ops WHERE name = 'landmark') GROUP BY n)";
    rows(&Trace::at(folder.root()), sql)[0].int("ns") / 1000
}

#[track_caller]
fn assert_aligned_by(folder: &Folder, methods: &[&str], notice: &str) {
    let trace = Trace::at(folder.root());
    let expected: Vec<_> = methods.iter().map(|method| json!({"aligned_by": method})).collect();
    assert_has(&trace.summary()["ranks"]["members"], json!(expected));
    assert_mentions(&trace.output(&["summary"]), &[notice]);
}

#[test]
fn nccl_and_rccl_collectives_remove_the_wall_clocks_errors() {
    let hosts = [Host::new(0, 0), Host::new(1, 7_300), Host::new(2, -2_500_000)];
    for (seed, kernel) in [(1, ALL_REDUCE), (2, GENERIC)] {
        let folder = job(&hosts, kernel, &moments(seed, 300, 2000, 1000));
        assert_aligned_by(&folder, &["collectives"; 3], "3 clocks were lined up by matching");
        assert!(disagreement_us(&folder) <= 5);
    }
}

#[test]
fn without_collectives_the_wall_clocks_decide_and_the_summary_says_so() {
    let folder = job(&[Host::new(0, 0), Host::new(1, 7_300)], "gemm", &moments(1, 50, 2000, 1000));
    assert_aligned_by(&folder, &["wall_clock"; 2], "by the hosts' wall clocks");
    assert_eq!(disagreement_us(&folder), 7_300);
}

#[test]
fn ranks_that_recorded_different_stretches_are_matched_where_those_overlap() {
    for seed in 0..10 {
        // The second has as many as the first, so counting would pair the wrong ones.
        let parts = [(0, 0, 0..400), (1, 9_000, 3..403), (2, -31_000, 250..600)];
        let hosts = parts.map(|(rank, skew, part)| Host { part, ..Host::new(rank, skew) });
        let folder = job(&hosts, ALL_REDUCE, &moments(seed, 600, 2000, 200));
        assert!(disagreement_us(&folder) <= 5, "seed {seed}");
    }
}

#[test]
fn steps_that_are_all_alike_are_matched_by_count_or_not_at_all() {
    let (moments, whole) = (moments(0, 300, 2000, 0), Host::new(1, 7_300));
    assert!(disagreement_us(&job(&[Host::new(0, 0), whole.clone()], GENERIC, &moments)) <= 5);
    let folder = job(&[Host::new(0, 0), Host { part: 20..290, ..whole }], GENERIC, &moments);
    assert_aligned_by(&folder, &["wall_clock"; 2], "no collectives could be matched");
}

#[test]
fn a_clock_that_drifts_is_followed() {
    // Over these 100 seconds it gains 3 ms.
    let hosts = [Host::new(0, 0), Host { ppm: 30.0, ..Host::new(1, 400) }];
    assert!(disagreement_us(&job(&hosts, ALL_REDUCE, &moments(5, 4000, 20_000, 10_000))) <= 15);
}

#[test]
fn a_host_is_reached_through_its_neighbour_and_one_that_shares_nothing_is_left_alone() {
    let (folder, truth) = (Folder::new(), [1_200_000.0]);
    let [first, second, third, fourth] = [1, 2, 3, 4].map(|seed| moments(seed, 200, 2000, 1000));
    Host::new(0, 0).write(&folder, GENERIC, &[&first, &third], &truth);
    Host::new(1, 5_000).write(&folder, GENERIC, &[&second, &first], &truth);
    Host::new(2, -8_000).write(&folder, GENERIC, &[&second], &truth);
    assert!(disagreement_us(&folder) <= 8);
    Host::new(3, 0).write(&folder, GENERIC, &[&fourth], &truth);
    let methods = ["collectives", "collectives", "collectives", "wall_clock"];
    assert_aligned_by(&folder, &methods, "3 of 4 clocks");
    assert!(disagreement_us(&folder) <= 8);
}

#[test]
fn ranks_keep_their_numbers_in_tables_and_share_one_window() {
    let hosts = [Host::new(2, 0), Host { part: 100..300, ..Host::new(10, 0) }];
    let folder = job(&hosts, ALL_REDUCE, &moments(1, 300, 2000, 1000));
    let (trace, sql) = (Trace::at(folder.root()), "SELECT DISTINCT trace, rank FROM device_ops");
    assert_eq!(
        rows(&trace, sql),
        [json!({"trace": 0, "rank": 2}), json!({"trace": 1, "rank": 10})]
    );
    assert_eq!(rows(&trace.with(&["--rank", "10"]), sql), [json!({"trace": 0, "rank": 10})]);
    assert_eq!(rows(&trace.with(&["--to", "50ms"]), sql), [json!({"trace": 0, "rank": 2})]);
}

/// Two processes of a real pipeline, on one host, are made into two hosts with a known error.
#[test]
fn real_nccl_kernels_give_back_the_error_that_was_put_in() {
    let Some(real) = shared_trace("nsys-before.sqlite.gz") else { return };
    let folder = Folder::new();
    for (device, skew_ns, lost) in [(0, 0, 0), (1, 12_345_000, 3)] {
        let path = folder.path(&format!("{device}.sqlite"));
        Program::shell(r#"gunzip < "$1" > "$2""#).args(&[&real.path, &path]).succeed();
        let sql = format!(
            "DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE deviceId != {device};
            DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE rowid IN (SELECT k.rowid
                FROM CUPTI_ACTIVITY_KIND_KERNEL k JOIN StringIds s ON s.id = shortName
                WHERE value LIKE 'nccl%' ORDER BY start LIMIT {lost});
            UPDATE TARGET_INFO_SESSION_START_TIME SET utcEpochNs = utcEpochNs + {skew_ns}"
        );
        rusqlite::Connection::open(path).unwrap().execute_batch(&sql).unwrap();
    }
    let apart = |trace: &Trace, by: &str| {
        let sql = format!(
            "SELECT max(end_ns) AS ns FROM device_ops WHERE name LIKE 'nccl%' GROUP BY {by} ORDER BY max(pid)"
        );
        let ends = rows(trace, &sql);
        ends[1].int("ns") - ends[0].int("ns")
    };
    let split = Trace::at(folder.root());
    assert_mentions(&split.notes(), &["by matching collectives"]);
    assert!((apart(&split, "trace") - apart(&real, "device_id")).abs() < 30_000);
}
