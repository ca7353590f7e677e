//! The loaded modules that stacks have passed through. Others are never looked at.

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::definitions::{Module, ModuleId};
use crate::file::MappedFile;
use crate::link_map::{Link, LinkMap};
use crate::memory::{Checked, Memory};

pub struct Loaded {
    pub module: Module,
    /// The address of its `.eh_frame_hdr`.
    pub unwind_index: Option<u64>,
    /// Set once it has been defined.
    pub id: Option<ModuleId>,
}

pub struct Modules {
    pub link_map: LinkMap,
    known: Vec<Loaded>,
    /// Some address was in no module, and a later load may cover it.
    missed: bool,
}

impl Modules {
    pub fn new() -> Self {
        Modules { link_map: LinkMap::new(), known: Vec::new(), missed: false }
    }

    pub fn find(&mut self, pc: u64) -> Option<&mut Loaded> {
        if let Some(index) = self.known.iter().position(|it| it.module.range.contains(&pc)) {
            return self.known.get_mut(index);
        }
        let Some(loaded) = load(&self.link_map, pc) else {
            self.missed = true;
            return None;
        };
        self.known.push(loaded);
        self.known.last_mut()
    }

    /// Drops the modules that are gone. Says whether any earlier answer may now be wrong.
    pub fn revise(&mut self) -> bool {
        let before = self.known.len();
        self.known.retain(|Loaded { module, .. }| {
            module.is_executable
                || load(&self.link_map, module.range.start).is_some_and(|now| now.module == *module)
        });
        std::mem::take(&mut self.missed) || self.known.len() != before
    }
}

fn load(link_map: &LinkMap, pc: u64) -> Option<Loaded> {
    let memory = &mut Checked::new();
    let link = link_map.candidate(pc)?;
    let mut path = memory.c_string(link.name)?;
    let is_executable = path.is_empty();
    let segments = segments(memory, link, is_executable)?;
    let of_type = |wanted| segments.iter().filter(move |segment| segment.p_type == wanted);
    let start = |segment: &Elf64_Phdr| link.bias.wrapping_add(segment.p_vaddr);
    let end = |segment: &Elf64_Phdr| start(segment).wrapping_add(segment.p_memsz);

    let range = of_type(libc::PT_LOAD).map(start).min()?..of_type(libc::PT_LOAD).map(end).max()?;
    // Agreeing with the loader on the dynamic section shows that these are the right headers.
    if !range.contains(&pc) || !of_type(libc::PT_DYNAMIC).any(|it| start(it) == link.dynamic) {
        return None;
    }
    let build_id = of_type(libc::PT_NOTE)
        .find_map(|notes| build_id(&memory.bytes(start(notes), notes.p_memsz)?, notes.p_align))
        .unwrap_or_default();
    let mut stamp = 0;
    if (build_id.is_empty() || !path.starts_with(b"/"))
        && let Some(file) = MappedFile::at(range.start)
    {
        stamp = if build_id.is_empty() { file.stamp() } else { 0 };
        path = file.path;
    }
    path.truncate(crate::MAX_NAME);
    Some(Loaded {
        module: Module { path, bias: link.bias, range, build_id, stamp, is_executable },
        unwind_index: of_type(libc::PT_GNU_EH_FRAME).map(start).next(),
        id: None,
    })
}

fn segments(memory: &mut Checked, link: Link, is_executable: bool) -> Option<Vec<Elf64_Phdr>> {
    let (table, count) = if is_executable {
        // SAFETY: `getauxval` has no preconditions.
        unsafe { (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM)) }
    } else {
        let header =
            memory.read(link.bias).filter(|it: &Elf64_Ehdr| it.e_ident.starts_with(b"\x7fELF"))?;
        (link.bias.wrapping_add(header.e_phoff), header.e_phnum.into())
    };
    (0..count).map(|index| memory.field(table, index * size_of::<Elf64_Phdr>() as u64)).collect()
}

fn build_id(mut notes: &[u8], alignment: u64) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: usize = 3;
    const LONGEST: usize = 64;
    let alignment = if alignment == 8 { 8 } else { 4 };
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let start = (12 + name_size).next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..12 + name_size)? == b"GNU\0" {
            return notes.get(start..start + size).filter(|_| size <= LONGEST).map(<[u8]>::to_vec);
        }
        notes = notes.get((start + size).next_multiple_of(alignment)..)?;
    }
}
