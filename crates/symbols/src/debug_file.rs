//! Finds debug information that is kept apart from its module, where GDB would look for it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::elf_file::ElfFile;

/// Works without the module's own file.
pub fn by_build_id(roots: &[PathBuf], build_id: &[u8]) -> Option<ElfFile> {
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hex.split_at_checked(2)?;
    let paths = roots.iter().map(|root| root.join(format!(".build-id/{folder}/{name}.debug")));
    first(paths, |file| file.build_id() == Some(build_id))
}

/// Follows `.gnu_debuglink`.
pub fn by_link(roots: &[PathBuf], module: &ElfFile) -> Option<ElfFile> {
    let (name, checksum) = module.elf()?.gnu_debuglink().ok()??;
    let folder = module.path.parent()?;
    let under_roots =
        roots.iter().filter_map(|root| Some(root.join(folder.strip_prefix("/").ok()?)));
    let folders = [folder.to_owned(), folder.join(".debug")].into_iter().chain(under_roots);
    first(folders.map(|folder| folder.join(OsStr::from_bytes(name))), |file| {
        // Comparing build ids spares reading the whole file.
        file.has_lines()
            && match (module.build_id(), file.build_id()) {
                (Some(wanted), Some(found)) => wanted == found,
                _ => crc32fast::hash(&file.bytes) == checksum,
            }
    })
}

/// Follows `.gnu_debugaltlink`, to what `dwz` moved out of several debug files.
pub fn supplement(roots: &[PathBuf], debug: &ElfFile) -> Option<ElfFile> {
    let (name, build_id) = debug.elf()?.gnu_debugaltlink().ok()??;
    let path = debug.path.parent()?.join(Path::new(OsStr::from_bytes(name)));
    first([path], |file| file.build_id() == Some(build_id)).or_else(|| by_build_id(roots, build_id))
}

fn first(
    paths: impl IntoIterator<Item = PathBuf>,
    is_it: impl Fn(&ElfFile) -> bool,
) -> Option<ElfFile> {
    paths.into_iter().filter_map(|path| ElfFile::open(&path).ok()).find(is_it)
}
