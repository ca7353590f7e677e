//! Each call that matters names the line of the user's code that made it.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn sites_c(flags: &[&str]) -> Build {
    Build::new("sites").flags(flags).flags(&["-lOpenCL"])
}

fn with_stacks(trace: &Trace) -> Vec<Value> {
    json_lines(&trace.output(&["print", "--stacks", "--json"]))
}

fn functions(call: &Value) -> Vec<&str> {
    call.list("stack").iter().filter_map(|frame| frame["function"].as_str()).collect()
}

#[track_caller]
fn assert_sites(trace: &Trace, file: &str, marked: &[(&str, &str)]) {
    let calls = trace.calls();
    for (function, marker) in marked {
        assert_at_mark(&last_named(&calls, function)["site"], file, marker);
    }
}

#[track_caller]
fn assert_sites_of_each_kind(trace: &Trace) {
    let marked = [
        ("clCreateBuffer", "create"),
        ("clSVMAlloc", "allocate"),
        ("clEnqueueNDRangeKernel", "launch"),
        ("clEnqueueReadBuffer", "copy"),
        ("clFinish", "wait"),
        ("clSetKernelArg", "fail"),
    ];
    assert_sites(trace, "sites.c", &marked);
}

#[test]
fn c_calls_have_their_file_and_line_however_the_program_was_built() {
    for flags in [&[][..], &["-O0"], &["-O2", "-fomit-frame-pointer", "-no-pie"]] {
        assert_sites_of_each_kind(&Recording::of(&sites_c(flags).program().arg("kinds")).trace);
    }
}

#[test]
fn a_kernel_has_the_site_of_its_launch_and_a_cheap_call_has_none() {
    let Recording { trace, .. } = &Recording::of(&c_program("sites").arg("kinds"));
    assert_eq!(named(&trace.calls(), "clSetKernelArg")[0]["site"], Value::Null);
    assert_at_mark(&last_named(&trace.device_ops(), "add")["site"], "sites.c", "launch");
    assert_at_mark(&last_named(trace.summary().list("device"), "add")["site"], "sites.c", "launch");
    for command in ["summary", "print"] {
        assert_mentions(
            &trace.output(&[command]),
            &[&format!("sites.c:{}", line_of("sites.c", "launch"))],
        );
    }
}

#[test]
fn cpp_calls_skip_the_bindings_inlined_or_not() {
    for level in ["-O0", "-O2"] {
        let program = Build::new("wrapped").flags(&[level, "-lOpenCL", "-lstdc++"]).program();
        let Recording { trace, .. } = &Recording::of(&program);
        let marked = [
            ("clCreateContextFromType", "context"),
            ("clCreateBuffer", "create"),
            ("clEnqueueNDRangeKernel", "launch"),
            ("clFinish", "wait"),
            ("clEnqueueMapBuffer", "copy"),
            ("clCreateKernel", "fail"),
        ];
        assert_sites(trace, "wrapped.cpp", &marked);
        let calls = trace.calls();
        let function = last_named(&calls, "clFinish")["site"].text("function");
        assert!(function.starts_with("simulation::Stepper::step"), "{function}");

        let full = "physics::scale<float, 4>(float*, int)";
        assert_eq!(trace.kernel_counts(), counts([(full, 1)]));
        for command in ["summary", "tree"] {
            assert!(trace.output(&[command, "--full-names"]).contains(full));
            let short = trace.output(&[command]);
            assert!(short.contains("scale<float, 4> ") && !short.contains("physics"), "{short}");
        }
    }
}

#[test]
fn pyopencl_calls_on_a_second_thread_have_the_stack_that_python_reports() {
    let Recording { trace, run, .. } = &Recording::of(&python_script("sites"));
    let marked = [
        ("clEnqueueNDRangeKernel", "launch"),
        ("clEnqueueReadBuffer", "copy"),
        ("clFinish", "wait"),
    ];
    assert_sites(trace, "sites.py", &marked);
    let calls = with_stacks(trace);
    let finish = last_named(&calls, "clFinish");
    assert_ne!(finish["tid"], finish["pid"]);
    assert_has(&finish["stack"], run.json());
}

#[test]
fn inside_moves_sites_into_a_package_and_refuses_one_that_no_stack_has() {
    let Recording { trace, .. } = &Recording::of(&python_script("sites"));
    let calls = trace.with(&["--inside", "pyopencl"]).calls();
    assert_eq!(last_named(&calls, "clEnqueueReadBuffer")["site"]["function"], "enqueue_copy");
    // It is called straight from the script.
    assert_at_mark(&last_named(&calls, "clFinish")["site"], "sites.py", "wait");
    let refused = trace.command(&["summary", "--inside", "pyopen"]).run();
    refused.assert_exit(2);
    assert_mentions(&refused.stderr, &["no stack passes through"]);
}

#[test]
fn a_full_stack_has_python_and_native_frames_in_order() {
    let Recording { trace, run, .. } =
        &Recording::with(&["--stacks", "full"], &python_script("sites"));
    let calls = with_stacks(trace);
    let finish = last_named(&calls, "clFinish");
    assert_at_mark(&finish["site"], "sites.py", "wait");
    let is_python =
        |frame: &&Value| frame["file"].as_str().is_some_and(|file| file.ends_with(".py"));
    let stack = finish.list("stack");
    assert_has(&json!(stack.iter().filter(is_python).collect::<Vec<_>>()), run.json());
    // pyopencl, then `step` and the lambda, then `map`, then `train`, and last the thread's start.
    let runs = stack.chunk_by(|one, other| is_python(&one) == is_python(&other)).count();
    assert!(runs >= 5 && !is_python(&&stack[0]), "{finish}");
}

#[test]
fn full_keeps_every_frame_and_the_default_says_where_it_stops() {
    let program = c_program("sites").args(&["deep", "40"]);
    let full = Recording::with(&["--stacks", "full"], &program);
    let calls = with_stacks(&full.trace);
    let functions = functions(last_named(&calls, "clEnqueueNDRangeKernel"));
    let own: Vec<_> = functions.into_iter().skip_while(|name| *name != "inner").take(44).collect();
    assert_eq!(own, [&["inner"][..], &["descend"; 41], &["deep", "main"]].concat());
    let text = full.trace.output(&["print", "--stacks", "--function", "clEnqueueNDRangeKernel"]);
    assert_eq!(text.matches(&format!("sites.c:{})", line_of("sites.c", "descend"))).count(), 41);
    assert_ne!(full.trace.tree()["children"][0]["type"], "truncated");

    let Recording { trace, .. } = &Recording::of(&program);
    assert_sites(trace, "sites.c", &[("clEnqueueNDRangeKernel", "launch")]);
    assert_eq!(trace.tree()["children"][0]["type"], "truncated");
}

#[test]
fn none_keeps_no_site_and_all_else() {
    let recording = Recording::with(&["--stacks", "none"], &c_program("sites").arg("kinds"));
    recording.assert_whole(counts([("add", 3), ("negate", 2)]));
    assert!(recording.trace.calls().iter().all(|call| call["site"].is_null()));
    assert_mentions(&recording.trace.command(&["tree"]).succeed().stderr, &["--stacks none"]);
}

#[test]
fn libraries_that_were_unloaded_keep_their_own_lines() {
    let plugin = |flag| Build::new("plugin").flags(&[flag, "-lOpenCL"]).shared_library();
    let (first, second) = (plugin("-DFIRST"), plugin("-DSECOND"));
    let recording = Recording::of(&c_program("sites").args(&["plugins", &first, &second, &first]));
    let calls = recording.trace.calls();
    let waits = named(&calls, "clFinish");
    assert_eq!(waits.len(), 3);
    for (wait, marker) in waits.iter().zip(["first", "second", "first"]) {
        assert_at_mark(&wait["site"], "plugin.c", marker);
    }
}

/// A copy of the program, after `script` has worked on it as `app`.
fn altered(script: &str) -> (Folder, Program) {
    let folder = Folder::new();
    let script = Program::shell(&format!(r#"cp "$1" app && {script}"#));
    script.running(&c_program("sites")).in_folder(&folder).succeed();
    let program = Program::new(&folder.path("app")).arg("kinds");
    (folder, program)
}

#[test]
fn with_less_debug_information_a_site_has_less_detail_and_a_note_says_why() {
    for (script, function, note) in
        [("strip --strip-debug app", json!("inner"), "-g"), ("strip app", Value::Null, "stripped")]
    {
        let (folder, program) = altered(script);
        let recording = Recording::of(&program);
        recording.assert_whole(counts([("add", 3), ("negate", 2)]));
        let ops = recording.trace.device_ops();
        let site = &last_named(&ops, "add")["site"];
        let module = fs::canonicalize(folder.path("app")).unwrap();
        assert_has(site, json!({"line": null, "function": function, "module": module}));
        assert_mentions(&recording.run.stderr, &[note]);

        // The offset leads to the line, for someone who has kept the full build.
        let lookup = Program::new("addr2line").args(&[site.text("offset"), "-e"]);
        let line = format!("sites.c:{}", line_of("sites.c", "launch"));
        assert_mentions(&lookup.running(&c_program("sites")).succeed().stdout, &[&line]);
    }
}

#[test]
fn a_separate_debug_file_gives_lines_that_outlast_the_program() {
    let (folder, program) = altered(
        "objcopy --only-keep-debug app app.debug && objcopy -S --add-gnu-debuglink=app.debug app",
    );
    let recording = Recording::of(&program);
    let elsewhere = Folder::new();
    let copy = elsewhere.write("copy.actrace", fs::read(&recording.trace.path).unwrap());
    drop((folder, recording));
    assert_sites_of_each_kind(&Trace::at(&copy));
    assert_eq!(last_named(&Trace::at(&copy).device_ops(), "add")["site"]["function"], "inner");
}

#[test]
fn an_unknown_python_gives_native_sites_and_a_note() {
    let program = sites_c(&["-rdynamic", "-DPYTHON_VERSION=0x036300f0"]).program();
    let recording = Recording::of(&program.arg("kinds"));
    assert_sites_of_each_kind(&recording.trace);
    assert_mentions(&recording.run.stderr, &["Python 3.99 is not supported"]);
}

#[test]
fn a_forked_child_has_sites_of_its_own() {
    let calls = Recording::of(&c_program("sites").arg("forked")).trace.calls();
    let failed = named(&calls, "clRetainContext");
    let (parent, child): (Vec<&Value>, Vec<_>) =
        failed.iter().partition(|call| call["pid"] == calls[0]["pid"]);
    assert_eq!((parent.len(), child.len()), (2, 2));
    for (call, marker) in parent.iter().chain(&child).zip(["shared", "shared", "shared", "child"]) {
        assert_at_mark(&call["site"], "sites.c", marker);
    }
}

#[test]
fn calls_that_are_printed_live_have_their_sites() {
    let run = acceltrace(&["trace", "--"]).running(&c_program("sites").arg("kinds")).succeed();
    let line = run.stderr.lines().find(|line| line.contains("clFinish(")).unwrap();
    assert!(line.ends_with(&format!(" at sites.c:{}", line_of("sites.c", "wait"))), "{line}");
}

#[test]
fn each_counter_moves_during_a_call_or_is_refused_as_the_kernel_refuses_it() {
    let available = c_program("counters").arg("available").succeed();
    for (counter, least) in
        [("page-faults", 100), ("context-switches", 1), ("cycles", 1000), ("instructions", 1000)]
    {
        let Recording { trace, run, folder } = &Recording::however_it_ends(
            &["--counters", counter],
            &c_program("counters").arg("work"),
        );
        if available.shown(counter) == 0 {
            run.assert_exit(125);
            assert_mentions(&run.stderr, &[&format!("cannot count {counter}")]);
            assert_mentions(&run.stderr, &["leave it out", "perf_event_paranoid"]);
            assert_eq!(folder.names(), [""; 0], "nothing ran, and no trace is left");
            continue;
        }
        run.assert_exit(0);
        let calls = trace.calls();
        let moved = |call: &Value| {
            let counts = &call["counters"][counter];
            counts.int("after") - counts.int("before")
        };
        let build = last_named(&calls, "clBuildProgram");
        assert!(moved(build) >= least, "{build}");
        assert!(calls.iter().all(|call| moved(call) >= 0));
        assert_mentions(&trace.output(&["print"]), &[&format!("{counter}=+{}", moved(build))]);
    }
}
