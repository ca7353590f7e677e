//! Running a command with a time limit, in a folder and a process group of its own.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Only there to turn a hang into a failure, so far longer than anything should take.
const TIME_LIMIT: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A temporary folder, removed on drop.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::with_prefix_in("test-", env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn names(&self) -> Vec<String> {
        fs::read_dir(self.root())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }
}

/// A command line with its environment. Unlike `Command`, it can be put under another command.
#[derive(Clone, Debug)]
pub struct Program {
    words: Vec<String>,
    env: Vec<(String, String)>,
    folder: Option<String>,
}

pub fn acceltrace(args: &[&str]) -> Program {
    Program::new(env!("CARGO_BIN_EXE_acceltrace")).args(args)
}

impl Program {
    pub fn new(path: &str) -> Self {
        Self { words: vec![path.to_owned()], env: Vec::new(), folder: None }
    }

    /// A shell script, which sees further arguments as `"$@"`.
    pub fn shell(script: &str) -> Self {
        Self::new("sh").args(&["-c", script, "sh"])
    }

    pub fn arg(self, arg: &str) -> Self {
        self.args(&[arg])
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.words.extend(args.iter().map(|arg| arg.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn in_folder(mut self, folder: &Folder) -> Self {
        self.folder = Some(folder.root().to_owned());
        self
    }

    /// Appends `inner` as arguments, as for `env` or `nice`, and takes on its environment.
    pub fn running(mut self, inner: &Program) -> Self {
        self.words.extend_from_slice(&inner.words);
        self.env.extend_from_slice(&inner.env);
        self.folder = self.folder.or_else(|| inner.folder.clone());
        self
    }

    /// With a terminal for all three of its streams.
    pub fn on_a_terminal(mut self) -> Self {
        let line = format!("exec '{}'", self.words.join("' '"));
        self.words = ["script", "-qefc", &line, "/dev/null"].map(String::from).into();
        self.env("SHELL", "/bin/sh")
    }

    pub fn start(&self) -> Running {
        let scratch = Folder::new();
        let child = Command::new(&self.words[0])
            .args(&self.words[1..])
            .env_remove("OPENCL_LAYERS")
            .env_remove("OCL_ICD_FILENAMES")
            .env("OCL_ICD_VENDORS", super::runtimes::pocl_only())
            .env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"))
            .envs(self.env.iter().cloned())
            .current_dir(self.folder.as_deref().unwrap_or(scratch.root()))
            .stdin(Stdio::piped())
            .stdout(File::create(scratch.path("stdout")).unwrap())
            .stderr(File::create(scratch.path("stderr")).unwrap())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| {
                panic!("cannot run {}: {error}; run cargo xtask test", self.words[0])
            });
        Running { child, scratch, words: self.words.join(" ") }
    }

    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.start().finish()
    }

    /// Runs, and requires exit status 0.
    #[track_caller]
    pub fn succeed(&self) -> Outcome {
        let outcome = self.run();
        outcome.assert_exit(0);
        outcome
    }
}

/// A started program. Dropping it kills whatever is left of its process group.
pub struct Running {
    child: Child,
    scratch: Folder,
    words: String,
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn stdout(&self) -> String {
        self.scratch.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.scratch.read("stderr")
    }

    #[track_caller]
    pub fn wait_for_line(&self, line: &str) {
        wait_until(&format!("`{}` prints {line}", self.words), || {
            self.stdout().lines().any(|seen| seen == line)
        });
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    pub fn signal(&self, signal: i32) {
        kill(self.pid(), signal);
    }

    /// Signals the process and its descendants, as a terminal or a job scheduler does.
    pub fn signal_group(&self, signal: i32) {
        kill(-self.pid(), signal);
    }

    /// Waits for the process alone. Its descendants run on, and its input stays open.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let mut status = None;
        wait_until(&format!("`{}` ends", self.words), || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        let outcome =
            Outcome { status: status.unwrap(), stdout: self.stdout(), stderr: self.stderr() };
        assert!(
            !outcome.stderr.contains("panicked"),
            "`{}` panicked:\n{}",
            self.words,
            outcome.stderr
        );
        outcome
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.close_input();
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("standard error of `{}`:\n{}", self.words, self.stderr());
        }
        self.signal_group(libc::SIGKILL);
        let _ = self.child.wait();
    }
}

pub fn kill(pid: i32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_exit(&self, code: i32) {
        assert_eq!(self.status.code(), Some(code), "{}\n{}", self.status, self.stderr);
    }

    #[track_caller]
    pub fn assert_same_as(&self, untraced: &Outcome) {
        assert_eq!(self.status, untraced.status, "{}", self.stderr);
        let mut lines = self.stdout.lines().zip(untraced.stdout.lines()).enumerate();
        if let Some((index, (traced, plain))) = lines.find(|(_, (traced, plain))| traced != plain) {
            panic!(
                "line {} of the output differs\n  traced: {traced}\nuntraced: {plain}",
                index + 1
            );
        }
        assert_eq!(self.stdout, untraced.stdout);
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }

    /// Every value that the program printed as `name=value`: a number where it is one.
    pub fn all_shown(&self, name: &str) -> Vec<Value> {
        let values =
            self.stdout.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        values
            .map(|value| value.parse::<i64>().map_or_else(|_| value.into(), Value::from))
            .collect()
    }

    #[track_caller]
    pub fn shown(&self, name: &str) -> Value {
        let Some(value) = self.all_shown(name).pop() else {
            panic!("no {name} in:\n{}", self.stdout)
        };
        value
    }
}
