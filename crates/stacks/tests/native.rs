//! Native stacks against the call chains in `programs/native.c`, named by binutils' `addr2line`.

mod support;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use support::{compile, run};

const SHAPES: [&str; 5] = ["leaf", "large", "dynamic", "realigned", "shapes"];

struct Program(tempfile::TempDir);

impl Program {
    fn new(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        compile("native.c", &folder.path().join("native"), &[flags, &["-rdynamic"]].concat());
        Program(folder)
    }

    fn library(&self, file: &str, function: &str, size: u32, flag: &str) {
        let defines = [format!("-DNAME={function}"), format!("-DSIZE={size}")];
        let flags = ["-shared", "-fPIC", &defines[0], &defines[1], flag];
        compile("library.c", &self.0.path().join(file), &flags);
    }

    fn run(&self, arguments: &[&str]) -> Vec<Value> {
        let output = run(Command::new(self.0.path().join("native"))
            .args(arguments)
            .env("ASAN_OPTIONS", "detect_leaks=0")
            .current_dir(&self.0));
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The functions of the frames in our own modules.
    fn names(&self, stack: &Value) -> Vec<String> {
        let folder = self.0.path().canonicalize().unwrap();
        let name = |frame: &Value| {
            let path = frame["module"]["path"].as_str()?;
            Path::new(path).starts_with(&folder).then(|| {
                let address = format!("{:x}", frame["address"].as_u64().unwrap());
                let output = run(Command::new("addr2line").args(["-fe", path, &address]));
                output.lines().next().unwrap().to_owned()
            })
        };
        frames(stack).iter().filter_map(name).collect()
    }
}

fn frames(stack: &Value) -> &[Value] {
    stack["frames"].as_array().unwrap()
}

#[test]
fn every_shape_of_frame_is_unwound_however_the_program_was_built() {
    for flag in ["-pie", "-no-pie", "-O0", "-fno-omit-frame-pointer", "-fsanitize=address"] {
        let program = Program::new(&[flag]);
        let stack = &program.run(&["shapes"])[0];
        assert_eq!(program.names(stack), [&SHAPES[..], &["main", "_start"]].concat(), "{flag}");
        assert_eq!(frames(stack)[0]["module"]["is_executable"], true, "the agent is left out");
        assert_eq!(stack["truncated"], false);
    }
}

#[test]
fn addresses_agree_with_glibcs_backtrace() {
    let output = Program::new(&[]).run(&["glibc"]);
    let return_address = |frame: &Value| {
        frame["address"].as_u64().unwrap() + frame["module"]["bias"].as_u64().unwrap() + 1
    };
    assert_eq!(frames(&output[0])[1..].iter().map(return_address).collect::<Value>(), output[1]);
}

#[test]
fn another_thread_has_its_whole_stack_also_after_it_forks() {
    let program = Program::new(&[]);
    for (scenario, root) in [("thread", "thread_main"), ("forked", "fork_main")] {
        let stack = &program.run(&[scenario])[0];
        assert_eq!(program.names(stack), [&SHAPES[..], &[root]].concat());
        assert_eq!(stack["truncated"], false);
    }
}

#[test]
fn a_deep_stack_keeps_its_inner_frames_and_says_so() {
    let output = Program::new(&[]).run(&["deep"]);
    assert!((200..=256).contains(&frames(&output[0]).len()));
    assert_eq!(frames(&output[1]).len(), 12);
    assert!(output.iter().all(|stack| stack["truncated"] == true));
}

#[test]
fn a_stack_keeps_its_id_across_loads_and_threads() {
    let program = Program::new(&[]);
    let output = program.run(&["repeat"]);
    assert_ne!(output[0]["id"], output[1]["id"]);
    assert_eq!(output[..4], output[2..]);

    let ids = program.run(&["race"]);
    assert!(ids.len() == 8000 && ids[0] != -1 && ids.iter().all(|id| *id == ids[0]));
}

#[test]
fn sites_that_differ_only_in_outer_frames_stay_apart_when_repeated() {
    let chains: [&[&str]; 5] =
        [&["left"], &["right"], &["left", "two"], &["padded"], &SHAPES[1..4]];
    for flag in ["-O2", "-O0"] {
        let program = Program::new(&[flag]);
        let output = program.run(&["sites"]);
        for (stack, chain) in output.iter().zip(chains) {
            let chain = [&["site", "wrapper"], chain, &["sites", "main", "_start"]].concat();
            assert_eq!(program.names(stack), chain);
        }
        assert_eq!(output[..195], output[5..]);
    }
}

#[test]
fn a_stack_seen_before_costs_no_system_call() {
    assert_eq!(Program::new(&[]).run(&["quiet"]), [true]);
}

#[test]
fn a_refused_definition_is_asked_for_again() {
    let program = Program::new(&[]);
    let output = program.run(&["refuse"]);
    assert_eq!(output[..2], [Value::Null, Value::Null]);
    assert_eq!(program.names(&output[2]), ["refuse", "main", "_start"]);
}

#[test]
fn signal_frames_are_crossed_from_either_stack() {
    let program = Program::new(&[]);
    let names: Vec<_> = program.run(&["signals"]).iter().map(|it| program.names(it)).collect();
    assert_eq!(names, [["leaf", "handler", "interrupted", "signals", "main", "_start"]; 2]);
}

#[test]
fn a_fiber_has_its_own_frames() {
    let program = Program::new(&[]);
    assert_eq!(program.names(&program.run(&["fiber"])[0]), SHAPES);
}

#[test]
fn missing_or_false_unwind_entries_only_cut_the_stack_short() {
    let liars = ["no_entry", "too_far", "in_place", "wild_base", "false_signal", "gibberish"];
    for (flag, scenario) in
        [("-O2", "lies"), ("-O2", "lies_on_fiber"), ("-fsanitize=address", "lies")]
    {
        let program = Program::new(&[flag]);
        let output = program.run(&[scenario]);
        assert_eq!(output.len(), 24);
        for (index, stack) in output.iter().enumerate() {
            assert_eq!(program.names(stack)[..2], ["leaf", liars[index / 4]]);
            // A false signal frame leads to whatever is on the stack, which may look complete.
            assert!(stack["truncated"] == true || liars[index / 4] == "false_signal");
        }
    }
}

#[test]
fn generated_code_is_an_anonymous_last_frame() {
    let stack = &Program::new(&[]).run(&["jit"])[0];
    let [_, generated] = frames(stack) else { panic!("{stack}") };
    assert!(generated["module"].is_null());
    assert_eq!(generated["address"].as_u64().unwrap() % 4096, 2, "the last byte of the call");
    assert_eq!(stack["truncated"], true);
}

#[test]
fn a_library_at_the_address_of_an_unloaded_one_is_told_apart() {
    for flag in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let program = Program::new(&[]);
        // The same code at the same offsets, but for the size of the frame.
        program.library("a.so", "in_a", 1000, flag);
        program.library("b.so", "in_b", 3000, flag);
        let output = program.run(&["libraries", "./a.so", "./b.so", "./a.so"]);
        for (stack, inner) in output.iter().zip(["in_a", "in_b", "in_a"]) {
            let chain = ["leaf", inner, "library_call", "through", "libraries", "main", "_start"];
            assert_eq!(program.names(stack), chain);
        }

        let [a, b] = [0, 1].map(|index| &frames(&output[index])[1]["module"]);
        assert_eq!(a["bias"], b["bias"], "the loader did not reuse the address");
        let file = program.0.path().join("a.so");
        if flag.ends_with("none") {
            assert_eq!(a["stamp"], acceltrace_stacks::file_stamp(&file.metadata().unwrap()));
        } else {
            let bytes = a["build_id"].as_array().unwrap().iter();
            let id: String = bytes.map(|byte| format!("{:02x}", byte.as_u64().unwrap())).collect();
            let notes = run(Command::new("readelf").arg("-n").arg(file));
            assert!(notes.contains(&format!("Build ID: {id}\n")), "{id} is not in {notes}");
        }
    }
}

#[test]
fn a_site_leaves_out_vendor_libraries() {
    let program = Program::new(&[]);
    program.library("libcudart.so", "vendors", 8, "-O2");
    program.library("libcube.so", "users", 8, "-O2");
    let output = program.run(&["library_sites", "./libcudart.so", "./libcube.so"]);
    assert_eq!(program.names(&output[0])[..2], ["site", "through"]);
    assert_eq!(program.names(&output[1])[..4], ["site", "users", "library_call", "through"]);
}

#[test]
fn a_python_that_cannot_be_read_gives_native_frames_and_a_note() {
    for (version, note) in [("0x036300f0", "Python 3.99 is not"), ("0x030d00f0", "not laid out")] {
        let program = Program::new(&[&format!("-DPYTHON_VERSION={version}")]);
        let output = program.run(&["note"]);
        assert_eq!(program.names(&output[0])[..3], ["site", "note", "main"]);
        assert!(output[1].as_str().unwrap().contains(note), "{}", output[1]);
    }
    assert_eq!(Program::new(&[]).run(&["note"])[1], "");
}
