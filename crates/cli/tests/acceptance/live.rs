//! `trace` prints calls while the program runs.

use crate::support::*;

fn lines_with(text: &str, word: &str) -> usize {
    text.lines().filter(|line| line.contains(word)).count()
}

#[test]
fn calls_go_to_standard_error_and_no_file_is_left() {
    let (program, folder) = (c_program("workload"), Folder::new());
    let run = acceltrace(&["trace", "--"]).running(&program).in_folder(&folder).run();
    run.assert_same_as(&program.succeed());
    assert_eq!(lines_with(&run.stderr, "clEnqueueNDRangeKernel"), 105);
    assert_eq!(lines_with(&run.stderr, "CL_INVALID_ARG_INDEX"), 1);
    assert_eq!(folder.names(), [""; 0]);
}

#[test]
fn calls_go_to_the_named_file_instead() {
    let folder = Folder::new();
    let run = acceltrace(&["trace", "-o", &folder.path("calls"), "--"])
        .running(&c_program("workload"))
        .succeed();
    assert_eq!(lines_with(&folder.read("calls"), "clEnqueueNDRangeKernel"), 105);
    assert_eq!(lines_with(&run.stderr, "clEnqueueNDRangeKernel"), 0);
}

#[test]
fn calls_appear_before_the_program_ends() {
    let tracer = acceltrace(&["trace", "--"]).running(&c_program("flood").arg("0")).start();
    wait_until("the calls so far are printed", || lines_with(&tracer.stderr(), "clFinish") == 1);
    assert_eq!(lines_with(&tracer.finish().stderr, "clFinish"), 2);
}

#[test]
fn a_call_that_never_returned_is_printed() {
    let run = acceltrace(&["trace", "--"])
        .running(&c_program("death").args(&["while_blocked", "clWaitForEvents"]))
        .run();
    assert_mentions(&run.stderr, &["clWaitForEvents"]);
}

#[test]
fn filters_choose_what_is_printed() {
    let run = acceltrace(&["trace", "--kernel", "negate", "--"])
        .running(&c_program("workload"))
        .succeed();
    assert_eq!(lines_with(&run.stderr, "clEnqueueNDRangeKernel"), 5);
    assert_eq!(lines_with(&run.stderr, "clFinish"), 0);
}

#[test]
fn the_program_finishes_when_the_reader_of_the_calls_goes_away() {
    let tracer = acceltrace(&["trace", "--"]).running(&c_program("flood").arg("20000"));
    let run = Program::shell(r#"{ { "$@"; echo "status=$?"; } 2>&1 >&3 | head -n 1; } 3>&1"#)
        .running(&tracer)
        .succeed();
    assert_mentions(&run.stdout, &["done\n"]);
    assert_eq!(run.shown("status"), 0);
}
