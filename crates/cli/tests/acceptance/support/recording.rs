//! A run under `acceltrace record`, with the program's own list of calls to hold the trace against.

use std::collections::BTreeMap;

use super::{Counts, Fields, Folder, Outcome, Program, Running, Trace, acceltrace, count_each};

/// A recording that is yet to be made, for tests that step in while it runs.
pub struct Session {
    pub folder: Folder,
    pub trace: Trace,
}

impl Session {
    pub fn new() -> Self {
        let folder = Folder::new();
        Self { trace: Trace::at(&folder.path("run.actrace")), folder }
    }

    pub fn command(&self, options: &[&str], program: &Program) -> Program {
        acceltrace(&["record", "-o", &self.trace.path])
            .args(options)
            .arg("--")
            .running(program)
            .in_folder(&self.folder)
    }

    /// Starts recording a program that calls `wait_for_test`, and returns when it has.
    #[track_caller]
    pub fn start_and_hold(&self, program: &Program) -> Running {
        let recorder = self.command(&[], program).start();
        recorder.wait_for_line("ready");
        recorder
    }
}

pub struct Recording {
    pub folder: Folder,
    pub trace: Trace,
    pub run: Outcome,
}

impl Recording {
    /// Records a program that must succeed.
    #[track_caller]
    pub fn of(program: &Program) -> Self {
        Self::with(&[], program)
    }

    #[track_caller]
    pub fn with(options: &[&str], program: &Program) -> Self {
        let recording = Self::however_it_ends(options, program);
        recording.run.assert_exit(0);
        recording
    }

    #[track_caller]
    pub fn however_it_ends(options: &[&str], program: &Program) -> Self {
        let session = Session::new();
        let run =
            session.command(options, program).env("TALLY", &session.folder.path("tally")).run();
        Self { folder: session.folder, trace: session.trace, run }
    }

    /// Runs the program untraced, then traced, and requires the same success and output.
    #[track_caller]
    pub fn unnoticed(program: &Program) -> Self {
        let untraced = program.succeed();
        let recording = Self::however_it_ends(&[], program);
        recording.run.assert_same_as(&untraced);
        recording
    }

    /// The calls that a C test program says it made, by process and thread.
    fn tally(&self) -> BTreeMap<(i64, i64), Vec<String>> {
        let mut threads = BTreeMap::<_, Vec<_>>::new();
        for line in self.folder.read("tally").lines() {
            let [pid, tid, name] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("bad tally: {line}")
            };
            threads
                .entry((pid.parse().unwrap(), tid.parse().unwrap()))
                .or_default()
                .push(name.to_owned());
        }
        assert!(!threads.is_empty(), "the program listed no calls");
        threads
    }

    pub fn own_counts(&self) -> Counts {
        count_each(self.tally().values().flatten().map(String::as_str))
    }

    /// Each thread's calls in the trace are those that the program listed: no more, no fewer, in order.
    #[track_caller]
    pub fn assert_has_every_call(&self) {
        let calls = self.trace.calls();
        assert_eq!(
            count_each(super::names(&calls)),
            self.own_counts(),
            "traced, and the program's own count"
        );
        let mut threads = BTreeMap::<_, Vec<_>>::new();
        for call in &calls {
            threads
                .entry((call.int("pid"), call.int("tid")))
                .or_default()
                .push(call.text("name").to_owned());
        }
        assert!(threads == self.tally(), "calls are out of order, or given to the wrong thread");
    }

    /// The trace has every call and just these kernels, and says that it is complete.
    #[track_caller]
    pub fn assert_whole(&self, kernels: Counts) {
        self.assert_has_every_call();
        assert_eq!(self.trace.kernel_counts(), kernels);
        self.trace.assert_complete();
    }
}
