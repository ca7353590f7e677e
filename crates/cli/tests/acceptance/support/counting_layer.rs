//! An independent count of the calls of a program that keeps none of its own.

use std::collections::BTreeSet;
use std::fs;

use super::{Build, Counts, Folder, Program};

pub struct CountingLayer {
    functions: Vec<String>,
    library: String,
    folder: Folder,
}

impl CountingLayer {
    pub fn new() -> Self {
        let functions = dispatch_table();
        let list = functions
            .iter()
            .enumerate()
            .map(|(index, name)| format!("FUNCTION({index}, {name})\n"))
            .collect();
        let library = Build::new("counting_layer").header("functions.h", list).shared_library();
        Self { functions, library, folder: Folder::new() }
    }

    pub fn watch(&self, program: &Program) -> Program {
        program
            .clone()
            .env("OPENCL_LAYERS", &self.library)
            .env("COUNTS", &self.folder.path("counts"))
    }

    pub fn counts(&self) -> Counts {
        let bytes =
            fs::read(self.folder.path("counts")).expect("the counting layer was never loaded");
        let numbers = bytes.as_chunks().0.iter().map(|&number| u64::from_ne_bytes(number));
        self.functions.iter().cloned().zip(numbers).filter(|&(_, count)| count > 0).collect()
    }
}

/// The members of `cl_icd_dispatch` in the system's header.
fn dispatch_table() -> Vec<String> {
    let header = fs::read_to_string("/usr/include/CL/cl_icd.h")
        .expect("no OpenCL headers: run cargo xtask test");
    let (_, table) = header.split_once("struct _cl_icd_dispatch {").unwrap();
    let members = table
        .lines()
        .filter_map(|line| line.trim_end().strip_suffix(';')?.rsplit([' ', '*']).next());
    let functions: BTreeSet<_> =
        members.filter(|name| name.starts_with("cl") && !name.contains('_')).collect();
    functions.into_iter().map(str::to_owned).collect()
}
