//! The program cannot tell that it is traced. observer.c prints what could give the tracer away.

use crate::support::runtimes::on_intel;
use crate::support::*;

fn observer(scenario: &str) -> Program {
    c_program("observer").arg(scenario)
}

/// The kernels must be timed as well: doing nothing is an easy way to go unnoticed.
#[track_caller]
fn check(program: Program, kernels: u64) {
    let recording = Recording::unnoticed(&program);
    recording.assert_has_every_call();
    recording.trace.assert_complete();
    let ops = recording.trace.device_ops();
    let timed = ops.iter().filter(|op| op["kind"] == "kernel" && op["state"] == "finished");
    assert_eq!(timed.count() as u64, kernels);
}

#[test]
fn queue_properties_and_profiling_queries_answer_as_untraced() {
    check(observer("queues"), 10);
}

#[test]
fn reference_counts_are_as_untraced() {
    check(observer("reference_counts"), 10);
}

#[test]
fn a_released_context_is_destroyed() {
    check(observer("destruction"), 10);
}

#[test]
fn a_kernel_held_by_a_user_event_holds_up_nothing_else() {
    check(observer("user_events"), 2);
}

#[test]
fn an_out_of_order_queue_stays_out_of_order() {
    check(observer("out_of_order"), 2);
}

#[test]
fn a_queue_can_be_released_with_work_in_flight() {
    check(observer("released_queue"), 1);
}

#[test]
fn event_callbacks_can_call_opencl_and_are_traced() {
    check(observer("callbacks"), 40);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn intels_runtime_answers_as_untraced() {
    for (scenario, kernels) in [
        ("queues", 10),
        ("reference_counts", 10),
        ("destruction", 10),
        ("user_events", 2),
        ("out_of_order", 2),
        ("released_queue", 1),
        ("callbacks", 40),
    ] {
        eprintln!("scenario {scenario}");
        check(on_intel(observer(scenario)), kernels);
    }
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn one_variable_as_wait_list_and_output_is_treated_as_untraced() {
    let recording = Recording::unnoticed(&on_intel(observer("chained_event")));
    let calls = recording.trace.calls();
    let launches = named(&calls, "clEnqueueNDRangeKernel");
    assert_eq!(launches[1]["args"].list("event_wait_list"), [launches[0]["args"]["event"].clone()]);
}

#[test]
fn errno_is_left_alone() {
    Recording::unnoticed(&observer("error_number"));
}

#[test]
fn the_signal_mask_and_dispositions_are_as_untraced() {
    Recording::unnoticed(&observer("signals"));
}

#[test]
fn ignored_and_blocked_signals_are_inherited_through_the_recorder() {
    let (wrapper, program, session) =
        (observer("with_odd_signals"), observer("signals"), Session::new());
    let traced = wrapper.clone().running(&session.command(&[], &program)).run();
    traced.assert_same_as(&wrapper.running(&program).succeed());
}

#[test]
fn the_program_inherits_no_open_files_from_the_recorder() {
    Recording::unnoticed(&Program::new("ls").arg("/proc/self/fd"));
}

#[test]
fn a_closed_standard_input_stays_closed() {
    let (closing, session) = (Program::shell(r#"exec "$@" <&-"#), Session::new());
    let program = Program::shell("test -e /proc/$$/fd/0; echo $?");
    let traced = closing.clone().running(&session.command(&[], &program)).run();
    traced.assert_same_as(&closing.running(&program).succeed());
}
