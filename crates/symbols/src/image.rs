//! The opened files of one module.

use std::cell::OnceCell;
use std::path::PathBuf;

use addr2line::Loader;

use crate::debug_file;
use crate::demangle::demangle;
use crate::elf_file::ElfFile;
use crate::frame::{Frame, Module, Origin};
use crate::symbol_table::{SymbolTable, is_stripped};

pub const CHANGED: &str = "has changed since the program loaded it";

pub struct Image {
    /// The debug file if there is one, then the module's own. Each has its symbols once needed.
    files: Vec<(ElfFile, OnceCell<SymbolTable>)>,
    supplement: Option<ElfFile>,
    lines: Option<Loader>,
}

impl Image {
    /// The error says why the module cannot be read, to follow its name.
    pub fn open(module: &Module, debug_roots: &[PathBuf]) -> Result<Image, String> {
        let own = open_own(module);
        let debug = match &own {
            Ok(own) if own.has_lines() => None,
            _ => debug_file::by_build_id(debug_roots, &module.build_id)
                .or_else(|| debug_file::by_link(debug_roots, own.as_ref().ok()?)),
        };
        let files = match debug {
            Some(debug) => [debug].into_iter().chain(own).collect(),
            None => vec![own?],
        };

        let with_lines = files.iter().find(|file| file.has_lines());
        let supplement = with_lines.and_then(|file| debug_file::supplement(debug_roots, file));
        let lines = with_lines.and_then(|file| {
            let lines = Loader::new_with_sup(&file.path, supplement.as_ref().map(|it| &it.path));
            // The loader opens the paths anew, and must have got the files that were checked.
            lines.ok().filter(|_| supplement.iter().chain([file]).all(ElfFile::is_at_its_path))
        });
        let files = files.into_iter().map(|file| (file, OnceCell::new())).collect();
        Ok(Image { files, supplement, lines })
    }

    pub fn is_unchanged(&self) -> bool {
        self.files.iter().map(|(file, _)| file).chain(&self.supplement).all(ElfFile::is_unchanged)
    }

    /// What is missing from its frames, to follow the module's name.
    pub fn shortcoming(&self) -> Option<&'static str> {
        let files = || self.files.iter().map(|(file, _)| file);
        if self.lines.is_some() {
            None
        } else if files().any(ElfFile::has_lines) {
            Some("has debug information that cannot be read, so its frames have no lines")
        } else if files().filter_map(ElfFile::elf).all(|elf| is_stripped(&elf)) {
            Some(
                "is stripped, so its frames are mostly offsets; build it with -g or install its debug package",
            )
        } else {
            Some("has no debug information, so its frames have no lines; build it with -g")
        }
    }

    /// Innermost first, and never empty.
    pub fn frames(&self, address: u64, origin: Origin) -> Vec<Frame> {
        let mut frames = Vec::new();
        if let Some(mut found) = self.lines.as_ref().and_then(|it| it.find_frames(address).ok()) {
            while let Ok(Some(frame)) = found.next() {
                let location = frame.location.as_ref();
                frames.push(Frame {
                    function: frame.function.and_then(|it| Some(demangle(&it.raw_name().ok()?))),
                    file: location.and_then(|it| it.file).map(str::to_owned),
                    line: location.and_then(|it| it.line).filter(|&line| line != 0),
                    origin: origin.clone(),
                });
            }
        }
        let mut outermost = frames.pop().unwrap_or(Frame::unnamed(origin));
        // GCC's debug information gives a C++ function that is local to its file only a bare name,
        // such as `operator()`. Its symbol has the rest.
        if let Some(symbol) = self.symbol(address)
            && (outermost.function.is_none() || symbol.starts_with("_Z"))
        {
            // A suffix such as `.cold` or `.isra.0` marks a piece or a copy of the function.
            outermost.function = symbol.split('.').next().map(demangle);
        }
        frames.push(outermost);
        frames
    }

    fn symbol(&self, address: u64) -> Option<String> {
        self.files.iter().find_map(|(file, table)| {
            table.get_or_init(|| SymbolTable::new(file)).name(file, address)
        })
    }
}

fn open_own(module: &Module) -> Result<ElfFile, String> {
    let file = ElfFile::open(&module.path).map_err(|error| format!("cannot be read: {error}"))?;
    let is_same = match module.build_id.as_slice() {
        [] => file.stamp == module.stamp,
        build_id => file.build_id() == Some(build_id),
    };
    if is_same { Ok(file) } else { Err(CHANGED.to_owned()) }
}
