//! The programs in tests/programs, compiled when first needed and cached by their content.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::runtimes::{self, WORKSPACE};
use super::{Folder, Program};

pub fn source(file: &str) -> String {
    format!("{WORKSPACE}/tests/programs/opencl/{file}")
}

/// `NAME.c`, linked to the system's loader.
pub fn c_program(name: &str) -> Program {
    Build::new(name).flags(&["-lOpenCL"]).program()
}

pub fn python_script(name: &str) -> Program {
    // With its cache on, pyopencl makes different calls the second time it runs.
    runtimes::python().arg(&source(&format!("{name}.py"))).env("PYOPENCL_NO_CACHE", "1")
}

#[derive(Hash)]
pub struct Build {
    name: String,
    folder: String,
    compiler: String,
    flags: Vec<String>,
    headers: Vec<(String, String)>,
}

impl Build {
    pub fn new(name: &str) -> Self {
        let (folder, compiler) = ("opencl".to_owned(), "cc".to_owned());
        Self { name: name.to_owned(), folder, compiler, flags: Vec::new(), headers: Vec::new() }
    }

    /// Another folder of tests/programs.
    pub fn in_folder(self, folder: &str) -> Self {
        Self { folder: folder.to_owned(), ..self }
    }

    pub fn compiler(self, compiler: &str) -> Self {
        Self { compiler: compiler.to_owned(), ..self }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn header(mut self, name: &str, text: String) -> Self {
        self.headers.push((name.to_owned(), text));
        self
    }

    pub fn linked_to(self, library: &str) -> Self {
        let folder = Path::new(library).parent().unwrap().display();
        self.flags(&[library, &format!("-Wl,-rpath,{folder}")])
    }

    pub fn program(self) -> Program {
        Program::new(&self.compile())
    }

    pub fn shared_library(self) -> String {
        self.flags(&["-shared", "-fPIC"]).compile()
    }

    pub fn compile(self) -> String {
        let stem = format!("{WORKSPACE}/tests/programs/{}/{}", self.folder, self.name);
        let sources = ["c", "cpp"].map(|language| format!("{stem}.{language}"));
        let main = sources.into_iter().find(|path| Path::new(path).exists()).unwrap();
        let mut hasher = DefaultHasher::new();
        let headers =
            ["common.h", "driver.h", "card.h"].map(|name| fs::read(source(name)).unwrap());
        (&self, fs::read(&main).unwrap(), headers).hash(&mut hasher);
        // The hash names the folder, so that the process has the program's plain name.
        let folder = format!("{}/programs/{:016x}", env!("CARGO_TARGET_TMPDIR"), hasher.finish());
        let output = format!("{folder}/{}", self.name);

        if !Path::new(&output).exists() {
            let scratch = Folder::new();
            for (name, text) in &self.headers {
                scratch.write(name, text);
            }
            let compiler = Program::new(&self.compiler)
                .args(&["-g", "-O1", "-pthread", "-I.", "-o", "output", &main]);
            self.flags
                .iter()
                .fold(compiler, |cc, flag| cc.arg(flag))
                .arg("-ldl")
                .in_folder(&scratch)
                .succeed();
            fs::create_dir_all(folder).unwrap();
            // If another test got there first, its file stays: it may be running.
            let _ = fs::hard_link(scratch.path("output"), &output);
        }
        output
    }
}
