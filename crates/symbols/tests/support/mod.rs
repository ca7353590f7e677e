//! Builds and runs the programs in `programs/`, and resolves the stacks that they print.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use acceltrace_stacks::file_stamp;
use acceltrace_symbols::{Frame, Module, Symbolizer, call_site};

pub type Stack = Vec<(Arc<Module>, u64)>;

/// A folder with a built `program` in it.
pub struct Program {
    pub folder: tempfile::TempDir,
    pub source: PathBuf,
}

impl Program {
    pub fn build(source: &str, flags: &str) -> Self {
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        let program =
            Program { folder: tempfile::tempdir().unwrap(), source: programs.join(source) };
        program.shell(r#"cc -shared -fPIC "${SOURCE%/*}/runtime.c" -ldl -o libOpenCL.so"#);
        program.rebuild(flags);
        program
    }

    pub fn rebuild(&self, flags: &str) {
        let compiler = if self.source.extension().unwrap() == "c" { "cc" } else { "c++" };
        self.shell(&format!(r#"{compiler} {flags} "$SOURCE" "$PWD/libOpenCL.so" -o program"#));
    }

    /// The output of a script that is run in the folder, and must succeed.
    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("SOURCE", &self.source).current_dir(&self.folder);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// In hex, by `readelf`.
    pub fn build_id(&self, path: &Path) -> String {
        let notes = self.shell(&format!("readelf -n '{}' 2>/dev/null || true", path.display()));
        notes.split("Build ID: ").nth(1).and_then(|it| it.lines().next()).unwrap_or("").to_owned()
    }

    fn module(&self, name: &str) -> Arc<Module> {
        let path = if name.is_empty() { self.folder.path().join("program") } else { name.into() };
        let hex = self.build_id(&path);
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        Arc::new(Module {
            build_id: (0..hex.len()).step_by(2).map(byte).collect(),
            stamp: file_stamp(&path.metadata().unwrap()),
            is_executable: name.is_empty(),
            path,
        })
    }

    pub fn run(&self) -> Vec<Stack> {
        let mut modules = std::collections::HashMap::new();
        let mut frame = |line: &str| {
            let (address, name) = line.split_once(' ').unwrap();
            let module = modules.entry(name.to_owned()).or_insert_with(|| self.module(name));
            (module.clone(), address.parse().unwrap())
        };
        let output = self.shell("./program");
        output.split_terminator("\n\n").map(|it| it.lines().map(&mut frame).collect()).collect()
    }

    /// Each `file:line` of the source that has this comment.
    pub fn marked(&self, comment: &str) -> Vec<String> {
        let text = std::fs::read_to_string(&self.source).unwrap();
        let lines =
            text.lines().zip(1..).filter(|(it, _)| it.contains(&format!("/* {comment} */")));
        let marked: Vec<_> =
            lines.map(|(_, line)| format!("{}:{line}", self.source.display())).collect();
        assert!(!marked.is_empty());
        marked
    }
}

pub fn resolve(symbolizer: &mut Symbolizer, stack: &Stack) -> Vec<Frame> {
    stack
        .iter()
        .flat_map(|(module, address)| symbolizer.resolve(module, *address).to_vec())
        .collect()
}

/// The call site of each stack, as text.
pub fn sites(symbolizer: &mut Symbolizer, stacks: &[Stack]) -> Vec<String> {
    let site = |frames: Vec<Frame>| frames[call_site(&frames).unwrap()].to_string();
    stacks.iter().map(|stack| site(resolve(symbolizer, stack))).collect()
}
