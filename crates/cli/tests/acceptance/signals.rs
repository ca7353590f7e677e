//! Each signal reaches the program once, whoever it was sent to.

use libc::{SIGALRM, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::support::*;

fn listener() -> Program {
    c_program("trials").arg("listen_and_echo")
}

fn times_heard(recorder: &Running, signal: i32) -> usize {
    recorder.stdout().matches(&format!("signal={signal:02}")).count()
}

/// Returns once the recorder has dealt with every signal so far: it takes the lowest first.
fn settle(recorder: &Running) {
    let before = times_heard(recorder, SIGTERM);
    recorder.signal(SIGTERM);
    wait_until("SIGTERM is passed on", || times_heard(recorder, SIGTERM) > before);
}

#[test]
fn a_signal_to_the_group_arrives_once_and_so_does_one_to_the_recorder() {
    let session = Session::new();
    let recorder = session.start_and_hold(&listener());
    settle(&recorder);
    for signal in [SIGINT, SIGUSR1, SIGUSR2, SIGALRM] {
        let sends = [Running::signal_group, Running::signal_group, Running::signal];
        for (count, send) in (1..).zip(sends) {
            send(&recorder, signal);
            wait_until("it arrives", || times_heard(&recorder, signal) >= count);
            settle(&recorder);
            assert_eq!(times_heard(&recorder, signal), count, "signal {signal}");
        }
    }
    recorder.finish().assert_exit(0);
}

#[test]
fn a_program_that_has_left_the_group_still_gets_the_groups_signal() {
    let session = Session::new();
    let recorder = session.start_and_hold(&listener().arg("in_its_own_group"));
    settle(&recorder);
    recorder.signal_group(SIGUSR1);
    wait_until("it arrives", || times_heard(&recorder, SIGUSR1) == 1);
    recorder.finish().assert_exit(0);
}

#[test]
fn an_interactive_program_has_the_terminal_and_gets_one_control_c() {
    let session = Session::new();
    let mut terminal = session.command(&[], &listener()).on_a_terminal().start();
    terminal.wait_for_line("ready");
    terminal.send("one\n");
    terminal.wait_for_line("heard one");
    terminal.send("\x03");
    wait_until("Ctrl-C arrives", || times_heard(&terminal, SIGINT) > 0);
    terminal.send("two\n");
    terminal.wait_for_line("heard two");
    terminal.send("quit\n");
    let run = terminal.wait();
    run.assert_exit(0);
    assert_eq!(run.shown("tcgetpgrp(0) == getpgrp()"), 1);
    assert_eq!(times_heard(&terminal, SIGINT), 1);
    assert_eq!(session.trace.call_counts()["clGetPlatformInfo"], 2);
}
