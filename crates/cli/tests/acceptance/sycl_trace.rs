//! `sycl-trace` and its formats, against Intel's tool of that name.

use crate::support::oneapi::{OneApi, real_sycl_trace};
use crate::support::*;

const FORMATS: [&str; 3] = ["classic", "compact", "verbose"];

fn ours(flags: &[&str], program: &Program) -> Program {
    acceltrace(&["sycl-trace"]).args(flags).running(program)
}

/// With `#` for each word for which `is_masked` holds, given the text before it.
fn masked(line: &str, is_masked: fn(&str, &str) -> bool) -> String {
    let mut out = String::new();
    for piece in line.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        out += if !word.is_empty() && is_masked(&out, word) { "#" } else { word };
        out += &piece[word.len()..];
    }
    out
}

fn is_id(before: &str, _word: &str) -> bool {
    ["TID ", "event=", "instanceID="].iter().any(|key| before.ends_with(key))
}

fn is_address_or_id(before: &str, word: &str) -> bool {
    // Some addresses are in decimal, and no size in these programs is that large.
    is_id(before, word)
        || word.starts_with("0x")
        || word.parse::<u64>().is_ok_and(|it| it >= 1 << 22)
}

/// Without the lines that the program prints by itself.
fn comparable(printed: &str, own: &str, is_masked: fn(&str, &str) -> bool) -> Vec<String> {
    let is_own = |line: &str| own.lines().any(|its| its == line);
    printed.lines().filter(|line| !is_own(line)).map(|line| masked(line, is_masked)).collect()
}

#[track_caller]
fn assert_alike(ours: &[String], real: &[String], what: &str) {
    assert!(
        real.iter().any(|line| line.contains("urQueueCreate(") || line.contains("Queue create")),
        "{what}: {real:?}"
    );
    let at = (0..).find(|&at| ours.get(at) != real.get(at) || at == real.len()).unwrap();
    let around = |lines: &[String]| lines[at.saturating_sub(2)..lines.len().min(at + 2)].join("\n");
    assert!(
        ours == real,
        "{what}, line {at}:\n--- ours\n{}\n--- Intel's\n{}",
        around(ours),
        around(real)
    );
}

fn matches_intels_tool(release: OneApi) {
    for what in ["usm", "mistakes"] {
        let program = release.program("events").arg(what);
        let own = program.succeed().stdout;
        let lines = |printed: &str| comparable(printed, &own, is_address_or_id);
        let recording = Recording::with(&["--sycl-events=all,debug"], &program);
        for format in FORMATS {
            let flags = ["--ur.call", "--sycl", &format!("--print-format={format}")];
            let real = lines(&real_sycl_trace(&flags, &program).succeed().stdout);
            let live = ours(&flags, &program).succeed().stdout;
            assert_alike(&lines(&live), &real, &format!("sycl-trace, {format}, {what}"));
            let printed = recording.trace.output(&["print", "--format", format]);
            assert_alike(&lines(&printed), &real, &format!("print, {format}, {what}"));
        }
    }
    let program = release.program("events").arg("usm");
    for flags in [&[][..], &["-print-format", "verbose", "-ur.call"], &["--sycl", "--color"]] {
        let [live, real] = [ours, real_sycl_trace].map(|tool| {
            comparable(&tool(flags, &program).succeed().stdout, "42", is_address_or_id)
        });
        assert_alike(&live, &real, &format!("{flags:?}"));
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn all_three_formats_match_intels_tool_on_2025() {
    matches_intels_tool(OneApi::V2025);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn all_three_formats_match_intels_tool_on_2026() {
    matches_intels_tool(OneApi::V2026);
}

/// Which calls buffers need depends on timing, so here both tools watch the same run.
#[test]
#[ignore = "needs cargo xtask test --all"]
fn in_one_run_under_both_tools_even_the_addresses_match() {
    // On 2026.2, that tool would take the stream of UR's calls for itself.
    let modes = [(OneApi::V2025, "--ur.call"), (OneApi::V2026, "--sycl")];
    for ((release, mode), what) in
        modes.into_iter().flat_map(|it| [(it, "buffers"), (it, "rectangle")])
    {
        let folder = Folder::new();
        let flags = [mode, "--sycl", "--print-format=verbose"];
        let inner = real_sycl_trace(&flags, &release.program("events").arg(what));
        let outer = acceltrace(&[
            "trace",
            "--sycl-events",
            "--format",
            "verbose",
            if mode == "--sycl" { "--api=level_zero" } else { "--api=ur" },
            "-o",
            &folder.path("out"),
            "--",
        ]);
        let real = outer.running(&inner).succeed().stdout;
        let [live, real] =
            [folder.read("out"), real].map(|printed| comparable(&printed, "41", is_id));
        assert_alike(&live, &real, &format!("{release:?}, {what}"));
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn the_lines_of_four_threads_never_interleave() {
    let program = OneApi::V2026.program("events").args(&["threads", "2000"]);
    let printed = ours(&["--print-format=verbose"], &program).succeed().stdout;
    let mut sizes = std::collections::BTreeMap::<(&str, &str), u64>::new();
    for block in printed.split_terminator("\n\n") {
        let [thread, name, params, result] = block.lines().collect::<Vec<_>>()[..] else {
            panic!("{block}")
        };
        assert!(
            thread.starts_with("[UR:TID ")
                && name.ends_with('(')
                && result.starts_with("---> UR_RESULT_"),
            "{block}"
        );
        if name == "urEnqueueUSMMemcpy(" {
            let size = params.split(", ").find(|param| param.starts_with(".size")).unwrap();
            *sizes.entry((thread, size)).or_default() += 1;
        }
    }
    assert_eq!(sizes.into_values().collect::<Vec<_>>(), [2000; 4]);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn the_variable_chooses_the_format_unless_the_flag_does_also_through_a_link() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_acceltrace"), folder.path("sycl-trace"))
        .unwrap();
    let program =
        OneApi::V2026.program("events").arg("buffers").env("SYCL_TRACE_PRINT_FORMAT", "classic");
    for (flag, start) in
        [("--ur.call", "---> urAdapterGet(\n"), ("--print-format=compact", "[UR] urAdapterGet(\n")]
    {
        let run = Program::new(&folder.path("sycl-trace")).arg(flag).running(&program).succeed();
        assert!(
            run.stdout.contains(start) && !run.stderr.contains("urAdapterGet"),
            "{}",
            run.stdout
        );
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn verify_finds_a_leak_at_its_line_and_nothing_in_a_sound_program() {
    let verified =
        |what| ours(&["--verify"], &OneApi::V2026.program("events").arg(what)).succeed().stdout;
    assert_eq!(verified("usm"), "42\n0 errors, 0 warnings, 0 pieces of advice\n");
    let line = line_of("../sycl/events.cpp", "leaked");
    assert_mentions(&verified("leak"), &[&format!("warning: leak\n  events.cpp:{line}: ")]);
}

#[test]
fn it_ends_as_the_program_did_and_leaves_the_programs_flags_alone() {
    let program = Program::shell(r#"echo "$@"; exit 7"#).args(&["-sycl", "--verify"]);
    let run =
        ours(&["-ur.call", "-print-format", "classic", "--level_zero", "--cuda"], &program).run();
    run.assert_exit(7);
    assert_eq!(run.stdout, "-sycl --verify\n");
}

#[test]
fn a_wrong_format_or_program_is_refused() {
    let run = ours(&[], &Program::new("true").env("SYCL_TRACE_PRINT_FORMAT", "fancy")).run();
    run.assert_exit(125);
    assert_mentions(&run.stderr, &["compact, verbose or classic"]);
    ours(&[], &Program::new("no-such-program")).run().assert_exit(127);
}

#[test]
fn printing_a_trace_that_has_nothing_for_the_format_says_so() {
    let folder = Folder::new();
    let trace = crate::exports::made_up::trace(&folder, "opencl.actrace");
    assert_mentions(
        &trace.command(&["print", "--format", "compact"]).succeed().stderr,
        &["--format text"],
    );
    trace.command(&["print", "--format", "compact", "--device"]).run().assert_exit(2);
}

/// Each UR call's name, and the names of the Level Zero calls between its braces.
fn nesting_in(printed: &str) -> Vec<(String, Vec<String>)> {
    let (mut calls, mut is_open) = (Vec::<(String, Vec<String>)>::new(), false);
    for line in printed.lines() {
        let name =
            |tag| line.strip_prefix(tag).map(|rest: &str| rest.trim_end_matches('(').to_owned());
        calls.extend(name("[UR] ").map(|name| (name, Vec::new())));
        is_open = line == " {" || is_open && !line.starts_with("} .");
        if let Some(inner) = name("*  [L0] ").filter(|_| is_open) {
            calls.last_mut().unwrap().1.push(inner);
        }
    }
    calls
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn level_zero_calls_stand_inside_the_ur_call_that_made_them() {
    let program =
        level_zero::Adapter::Second.running(OneApi::V2026.program("events").arg("buffers"));
    let Recording { trace, .. } = &Recording::of(&program);
    let mut by_depth = Vec::<(String, Vec<String>)>::new();
    for call in trace.calls() {
        match call.text("api") {
            "ur" => by_depth.push((call.text("name").into(), Vec::new())),
            _ if call["depth"] == 1 => {
                by_depth.last_mut().unwrap().1.push(call.text("name").into())
            }
            _ => {}
        }
    }
    let printed = trace.output(&["print", "--format", "compact"]);
    assert_eq!(nesting_in(&printed), by_depth);
    let fill = [
        "zeCommandListAppendMemoryFill(",
        "*     pattern_size: 4",
        "*     size: 1024",
        "*  ) ---> ZE_RESULT_SUCCESS",
    ];
    fill.into_iter().for_each(|line| assert_mentions(&printed, &[&format!("{line}\n")]));

    let live = nesting_in(&ours(&["--ur.call", "--level_zero"], &program).succeed().stdout);
    let (_, inside) = live.iter().find(|(name, _)| name == "urEnqueueMemBufferFill").unwrap();
    assert!(inside.contains(&"zeCommandListAppendMemoryFill".into()), "{inside:?}");
    let alone = ours(&["--level_zero"], &program).succeed().stdout;
    assert!(alone.contains("\n[L0] zeCommandListAppendMemoryFill(\n") && !alone.contains("[UR]"));
    assert!(!ours(&[], &program).succeed().stdout.contains("[L0]"));
}
