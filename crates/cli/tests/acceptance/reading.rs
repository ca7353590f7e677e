//! What the reading commands share: windows of time, several traces, pipes and exit statuses.

use std::fs;

use crate::support::*;

#[test]
fn calls_are_printed_in_the_order_they_started_across_threads() {
    let calls = Recording::of(&c_program("family").arg("shared_queue")).trace.calls();
    assert!(calls.is_sorted_by_key(|call| call.int("start_ns")));
    assert!(
        calls
            .iter()
            .all(|call| call.int("start_ns") <= call.int("end_ns") && call.get("site").is_some())
    );
}

#[test]
fn a_call_made_inside_another_is_one_level_deeper() {
    let calls = Recording::of(&c_program("observer").arg("callbacks")).trace.calls();
    let mut deepest = 0;
    for call in &calls {
        let encloses = |outer: &&serde_json::Value| {
            outer["tid"] == call["tid"]
                && outer.int("start_ns") < call.int("start_ns")
                && call.int("end_ns") < outer.int("end_ns")
        };
        assert_eq!(call["depth"], calls.iter().filter(encloses).count(), "{call}");
        deepest = deepest.max(call.int("depth"));
    }
    assert_eq!(deepest, 1);
}

#[test]
fn text_shows_each_call_with_its_decoded_arguments() {
    let recording = Recording::of(&c_program("arguments").arg("scalars"));
    let text = recording.trace.output(&["print"]);
    assert_eq!(text, recording.trace.output(&["print", "--format", "text"]));
    let words = ["clCreateBuffer", "CL_MEM_READ_ONLY|CL_MEM_ALLOC_HOST_PTR", "size", "12345"];
    assert!(text.lines().any(|line| words.iter().all(|word| line.contains(word))), "{text}");
    assert_mentions(&text, &["CL_INVALID_KERNEL_NAME"]);
}

#[test]
fn a_window_keeps_the_calls_on_its_side_of_a_pause() {
    let program =
        Program::shell(r#""$@"; sleep 1; "$@""#).running(&c_program("family").arg("work"));
    let recording = Recording::of(&program);
    let (trace, calls) = (&recording.trace, recording.trace.calls());
    let (first, second) = calls.split_at(calls.len() / 2);

    // The trace began at an unknown time before the first call, so search for the pause.
    let count_until = |ms: &i64| trace.with(&["--to", &format!("{ms}ms")]).calls().len();
    let pause =
        (0..1000).map(|step| step * 200).find(|ms| count_until(ms) >= first.len()).unwrap() + 200;
    let before = trace.with(&["--to", &format!("{pause}ms")]);
    let after = trace.with(&["--from", &format!("{}s", pause as f64 / 1000.0)]);
    for (window, expected) in [(before, first), (after, second)] {
        assert_eq!(window.calls(), expected);
        assert_eq!(window.call_counts(), count_each(names(expected)));
        assert_eq!(window.kernel_counts(), counts([("add", 10)]));
    }
}

#[test]
fn several_traces_or_a_folder_of_them_are_read_as_one() {
    let (one, other) =
        (Recording::of(&c_program("workload")), Recording::of(&c_program("family").arg("work")));
    let folder = Folder::new();
    fs::copy(&one.trace.path, folder.path("b.actrace")).unwrap();
    fs::copy(&other.trace.path, folder.path("a.actrace")).unwrap();
    folder.write("notes.txt", "not a trace");
    for both in [other.trace.with(&[&one.trace.path]), Trace::at(folder.root())] {
        assert_eq!(both.kernel_counts(), counts([("add", 110), ("negate", 5)]));
        assert_eq!(names(&both.calls()), names(&[one.trace.calls(), other.trace.calls()].concat()));
        both.assert_complete();
    }
}

#[test]
fn a_trace_can_be_read_while_it_is_being_recorded() {
    let session = Session::new();
    let recorder = session.start_and_hold(&c_program("flood").arg("0"));
    wait_until("the kernels so far are in the file", || {
        session.trace.kernel_counts() == counts([("add", 10)])
    });
    recorder.finish().assert_exit(0);
    assert_eq!(session.trace.kernel_counts(), counts([("add", 20)]));
    session.trace.assert_complete();
}

#[test]
fn printing_into_head_ends_quietly() {
    let recording = Recording::of(&c_program("flood").arg("20000"));
    for format in ["text", "jsonl"] {
        let print = recording.trace.command(&["print", "--format", format]);
        let run = Program::shell(r#"{ { "$@"; echo "status=$?" >&3; } | head -n 1; } 3>&1"#)
            .running(&print)
            .succeed();
        assert_eq!(run.stderr, "");
        let status = run.shown("status");
        assert!(status == 0 || status == 128 + libc::SIGPIPE, "{status}");
    }
}

#[test]
fn a_missing_file_is_named_with_its_cause_once() {
    let said = acceltrace(&["summary", "/nowhere.actrace"]).run().stderr;
    assert_mentions(&said, &["/nowhere.actrace"]);
    assert_eq!(said.matches("os error").count(), 1, "{said}");
}

#[test]
fn bad_usage_exits_with_2() {
    let recording = Recording::of(&Program::new("true"));
    let (trace, empty) = (recording.trace.path.as_str(), Folder::new());
    let commands: [&[&str]; 5] = [
        &["no-such-command"],
        &["summary"],
        &["summary", empty.root()],
        &["print", trace, "--format", "no-such-format"],
        &["print", trace, "--from", "soon"],
    ];
    for command in commands {
        let run = acceltrace(command).run();
        run.assert_exit(2);
        assert_ne!(run.stderr, "", "{command:?}");
    }
}
