//! The call tree, its options and its exports, against the device operations that they sum up.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

/// Nanoseconds on the device by a path like `step;add`, summed from the list of operations.
fn times_by_path(trace: &Trace) -> BTreeMap<String, i64> {
    let mut times = BTreeMap::new();
    for op in trace.device_ops() {
        let ranges = op["ranges"].as_array().into_iter().flatten();
        let path: Vec<_> = ranges.chain([&op["name"]]).filter_map(Value::as_str).collect();
        *times.entry(path.join(";")).or_default() += op.int("end_ns") - op.int("start_ns");
    }
    times
}

#[test]
fn a_node_has_the_time_count_and_share_of_all_below_it() {
    let Recording { trace, .. } = &Recording::of(&nvtx_program("nested"));
    let (times, root) = (times_by_path(trace), trace.tree());
    let all: i64 = times.values().sum();
    let step = last_named(root.list("children"), "step");
    assert_eq!((root.int("device_ns"), root.int("count")), (all, 13));
    assert_eq!((step.int("device_ns"), step.int("count")), (all - times["negate"], 12));
    let share = step.int("device_ns") as f64 / all as f64;
    assert!((step["share"].as_f64().unwrap() - share).abs() < 1e-9);
    assert!(step.list("children").is_sorted_by_key(|child| -child.int("device_ns")));

    let twice = Folder::new();
    for name in ["a.actrace", "b.actrace"] {
        twice.write(name, std::fs::read(&trace.path).unwrap());
    }
    assert_eq!(Trace::at(twice.root()).tree()["device_ns"], 2 * all);
}

#[test]
fn options_choose_the_branches() {
    let Recording { trace, .. } = &Recording::of(&nvtx_program("nested"));
    let leaves = |options: &[&str]| trace.with(options).leaves();
    assert_eq!(leaves(&["--depth", "1"]), counts([("negate", 1), ("step", 12)]));
    assert_eq!(
        leaves(&["--include", "*ward"]),
        counts([("step/backward/negate", 4), ("step/forward/add", 6)])
    );
    assert_eq!(
        leaves(&["--include", "negate"]),
        counts([("negate", 1), ("step/backward/negate", 4)])
    );
    assert_eq!(leaves(&["--include", "step", "--exclude", "ward"]), counts([("step/add", 2)]));
    assert_eq!(trace.with(&["--exclude", "forward"]).tree()["count"], 7);

    let times = times_by_path(trace);
    let (all, lone) = (times.values().sum::<i64>() as f64, times["negate"] as f64);
    for (limit, is_shown) in [(lone - 0.5, true), (lone + 0.5, false)] {
        let threshold = format!("{}%", 100.0 * limit / all);
        assert_eq!(leaves(&["--threshold", &threshold]).contains_key("negate"), is_shown);
    }
    trace.command(&["tree", "--threshold", "101%"]).run().assert_exit(2);
    let nothing = trace.command(&["tree", "--include", "absent"]).succeed();
    assert_mentions(&nothing.stderr, &["no device operation"]);
}

#[test]
fn with_no_ranges_the_tree_is_by_stack() {
    let Recording { trace, .. } = &Recording::of(&c_program("sites").arg("kinds"));
    let frame = |marker, function| format!("sites.c:{} {function}", line_of("sites.c", marker));
    let inner = frame("launch", "inner");
    let leaves = trace.leaves();
    for (path, count) in [
        (format!("{}/{}/{inner}/add", frame("loop", "kinds"), frame("outer", "outer")), 3),
        (format!("{}/{inner}/negate", frame("direct", "kinds")), 2),
    ] {
        assert!(leaves.iter().any(|(leaf, n)| leaf.ends_with(&path) && *n == count), "{leaves:?}");
    }
    assert_eq!(trace.with(&["--include", "outer"]).tree()["count"], 3);
    let shorter = trace.with(&["--skip-frames", "outer", "--skip-frames", "add"]).leaves();
    let without = |(path, &count): (&String, _)| {
        (path.replace(&format!("{}/", frame("outer", "outer")), ""), count)
    };
    assert_eq!(shorter, leaves.iter().map(without).collect());
    assert_ne!(shorter, leaves);
    for choice in ["--include", "--exclude"] {
        let count = |more: &[&str]| {
            trace.with(&[&[choice, "outer"], more].concat()).tree()["count"].clone()
        };
        assert_eq!(count(&["--skip-frames", "sites.c"]), count(&[]));
    }
    assert_mentions(&trace.command(&["tree", "--by", "range"]).succeed().stderr, &["--by stack"]);
}

#[test]
fn folded_has_each_path_with_its_nanoseconds() {
    let Recording { trace, .. } = &Recording::of(&nvtx_program("nested"));
    let folded = |by| {
        let text = trace.output(&["export", "--format", "folded", "--by", by, "-o", "-"]);
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines
            .map(|(path, time)| (path.to_owned(), time.parse().unwrap()))
            .collect::<BTreeMap<_, i64>>()
    };
    let times = times_by_path(trace);
    assert_eq!(folded("range"), times);
    assert_eq!(folded("stack").values().sum::<i64>(), times.values().sum::<i64>());
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn hatchet_reads_the_export_with_the_same_totals() {
    let Recording { trace, folder, .. } = &Recording::of(&python_ranges("metrics"));
    let read = |by: &str| {
        let file = folder.path(&format!("{by}.hatchet"));
        trace.output(&["export", "--format", "hatchet", "--by", by, "-o", &file]);
        runtimes::python_in("hatchet").args(&[&source("read_hatchet.py"), &file]).succeed().json()
    };
    let times = times_by_path(trace);
    let time_under = |start: &str| {
        times.iter().filter(|(path, _)| path.starts_with(start)).map(|(_, time)| time).sum::<i64>()
    };
    let totals = |node: &Value, names: [&str; 2]| {
        names.map(|name| node[&format!("{name} (inc)")].as_f64().expect(name) as i64)
    };
    let (by_range, by_stack) = (read("range"), read("stack"));
    let own = ["time (ns)", "count"];
    assert_eq!(totals(&by_range["ROOT"], own), [time_under(""), 11]);
    assert_eq!(totals(&by_stack["ROOT"], own), [time_under(""), 11]);
    assert_eq!(totals(&by_range["layer"], own), [time_under("step;layer"), 6]);
    assert_eq!(totals(&by_range["step"], ["flops", "tokens"]), [2_001_000, 10]);
}
