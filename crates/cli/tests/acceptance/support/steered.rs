//! A recording of `steered.c`, which a test leads step by step.

use serde_json::Value;

use super::{Folder, Program, Running, Session, Trace, acceltrace, c_program};

pub struct Steered {
    pub recorder: Running,
    pub session: Session,
    /// Where its rings are, so that other tests' recordings are out of sight.
    rings: String,
    steps: u32,
}

impl Steered {
    #[track_caller]
    pub fn start(rings: &Folder, options: &[&str]) -> Self {
        let session = Session::new();
        let record = session.command(options, &c_program("steered"));
        let recorder = record.env("ACCELTRACE_SHM_DIR", rings.root()).start();
        recorder.wait_for_line("ready");
        Self { recorder, session, rings: rings.root().into(), steps: 0 }
    }

    #[track_caller]
    pub fn step(&mut self, line: &str) {
        self.steps += 1;
        self.recorder.send(&format!("{line}\n"));
        self.recorder.wait_for_line(&self.steps.to_string());
    }

    /// What the program has printed as `name=value`.
    #[track_caller]
    pub fn shown(&self, name: &str) -> String {
        let output = self.recorder.stdout();
        output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().into()
    }

    pub fn command(&self, words: &[&str]) -> Program {
        let command = acceltrace(words).in_folder(&self.session.folder);
        command.env("ACCELTRACE_SHM_DIR", &self.rings).env("TMPDIR", &self.rings)
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.command(&["status", "--json"]).succeed().json()
    }

    #[track_caller]
    pub fn finish(&mut self) -> &Trace {
        self.recorder.close_input();
        self.recorder.wait().assert_exit(0);
        &self.session.trace
    }
}
