//! The objects that are loaded in the process, read in place.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_RELACOUNT: u64 = 0x6fff_fff9;

/// Valid only while it is being visited, when the dynamic linker cannot unload it.
pub struct Library<'a>(&'a dl_phdr_info);

/// Visits libraries until `visit` returns false.
pub fn each(mut visit: impl FnMut(&Library) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&Library) -> bool;
    unsafe extern "C" fn trampoline(
        info: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the C library passes a valid description, and `each` passes a `Visit`.
        let (library, visit) = unsafe { (Library(&*info), &mut *visit.cast::<Visit>()) };
        (crate::guard::guarded(|| visit(&library)) != Some(true)).into()
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: the callback is used only during the call.
    unsafe { libc::dl_iterate_phdr(Some(trampoline), (&raw mut visit).cast()) };
}

/// Of all that are loaded.
pub fn paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    each(|library| {
        paths.push(OsStr::from_bytes(library.path()).into());
        true
    });
    paths
}

/// What lies in a folder under a name with this start, for finding those that are not loaded.
pub fn entries(folder: &Path, start: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |it| it.file_name().as_bytes().starts_with(start.as_bytes()))
        .map(|it| it.path())
}

/// Whether any was loaded since the last time of asking.
pub fn some_are_new() -> bool {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let mut new = false;
    each(|first| {
        new = SEEN.swap(first.0.dlpi_adds, Relaxed) != first.0.dlpi_adds;
        false
    });
    new
}

/// The path by which the agent itself was loaded.
pub fn agent_path() -> Option<Vec<u8>> {
    let mut path = None;
    each(|library| {
        path = library.holds(agent_path as *const () as u64).then(|| library.path().to_vec());
        path.is_none()
    });
    path
}

/// Whether the bytes lie in the read-only data of the program's own file. It takes no lock.
pub fn is_constant_of_program(address: u64, length: u64) -> bool {
    // SAFETY: the kernel, or else the dynamic linker, describes the program's table.
    let table: &[Elf64_Phdr] = unsafe {
        let (start, count) = (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM));
        std::slice::from_raw_parts(start as _, count as usize)
    };
    let Some(own) = table.iter().find(|it| it.p_type == libc::PT_PHDR) else { return false };
    let address = address.wrapping_sub(table.as_ptr() as u64).wrapping_add(own.p_vaddr);
    table.iter().filter(|it| it.p_type == libc::PT_LOAD && is_constant(it)).any(|segment| {
        let left = segment.p_filesz.checked_sub(address.wrapping_sub(segment.p_vaddr));
        left.is_some_and(|left| length <= left)
    })
}

fn is_constant(segment: &Elf64_Phdr) -> bool {
    segment.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
}

/// Keeps the library that holds `address` loaded for good.
pub fn pin(address: u64) {
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: `info` is read only after a success, and no library is newly loaded.
    unsafe {
        if libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0 {
            libc::dlopen(
                info.assume_init().dli_fname,
                libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE,
            );
        }
    }
}

impl Library<'_> {
    pub fn path(&self) -> &[u8] {
        // SAFETY: the name is a C string, empty for the program itself.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes()
    }

    pub fn file_name(&self) -> &[u8] {
        let path = self.path();
        path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
    }

    /// What is added to an address in the file to get one in memory.
    pub fn bias(&self) -> u64 {
        self.0.dlpi_addr
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        // SAFETY: the dynamic linker describes its own table.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind)
    }

    pub fn segment_at(&self, kind: u32, address: u64) -> Option<&Elf64_Phdr> {
        let address = address.wrapping_sub(self.bias());
        self.segments(kind).find(|segment| address.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segment_at(libc::PT_LOAD, address).is_some()
    }

    /// Its read-only bytes from each place where the text stands.
    fn places_of(&self, text: Vec<u8>) -> impl Iterator<Item = &[u8]> {
        let mut segments = self.segments(libc::PT_LOAD).filter(|it| is_constant(it));
        let mut rest: &[u8] = &[];
        std::iter::from_fn(move || {
            loop {
                // SAFETY: both are slices.
                let found = unsafe {
                    libc::memmem(rest.as_ptr().cast(), rest.len(), text.as_ptr().cast(), text.len())
                };
                if !found.is_null() {
                    let from = &rest[found as usize - rest.as_ptr() as usize..];
                    rest = &from[1..];
                    return Some(from);
                }
                let segment = segments.next()?;
                let start = (self.bias() + segment.p_vaddr) as *const u8;
                // SAFETY: the segment is mapped and readable.
                rest = unsafe { std::slice::from_raw_parts(start, segment.p_filesz as usize) };
            }
        })
    }

    /// Whether the text stands anywhere in its read-only data.
    pub fn mentions(&self, text: &[u8]) -> bool {
        self.places_of(text.into()).next().is_some()
    }

    /// The C strings in its read-only data that start in this way.
    pub fn texts_from(&self, start: &[u8]) -> impl Iterator<Item = &[u8]> {
        let places = self.places_of([b"\0", start].concat());
        places.filter_map(|from| Some(CStr::from_bytes_until_nul(&from[1..]).ok()?.to_bytes()))
    }

    fn dynamic(&self, tag: u64) -> Option<u64> {
        let segment = self.segments(libc::PT_DYNAMIC).next()?;
        let start = (self.bias() + segment.p_vaddr) as *const [u64; 2];
        // SAFETY: the segment is mapped, and is an array of tags and values.
        let entries = unsafe { std::slice::from_raw_parts(start, segment.p_memsz as usize / 16) };
        entries
            .iter()
            .take_while(|[tag, _]| *tag != 0)
            .find(|entry| entry[0] == tag)
            .map(|[_, value]| *value)
    }

    /// The dynamic linker has added the bias to these, unless the table is read-only.
    fn dynamic_address(&self, tag: u64) -> Option<u64> {
        self.dynamic(tag).map(|value| if self.holds(value) { value } else { value + self.bias() })
    }

    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: these are the tables in which the dynamic linker itself looks up symbols.
        unsafe {
            if let Some(table) = self.dynamic_address(DT_HASH) {
                return Some(*(table as *const u32).add(1) as usize);
            }
            let table = self.dynamic_address(DT_GNU_HASH)? as *const u32;
            let [bucket_count, first_hashed, filter_words] =
                table.cast::<[u32; 3]>().read().map(|word| word as usize);
            let buckets = table.add(4 + filter_words * 2);
            let mut last =
                *std::slice::from_raw_parts(buckets, bucket_count).iter().max()? as usize;
            // The lowest bit marks the end of a chain.
            while *buckets.add(bucket_count + last.checked_sub(first_hashed)?) & 1 == 0 {
                last += 1;
            }
            Some(last + 1)
        }
    }

    /// The functions that it exports, each with its entry in the symbol table.
    pub fn exported_functions(&self) -> Vec<(&[u8], &Elf64_Sym)> {
        const STT_FUNC: u8 = 2;
        let tables = self.dynamic_address(DT_SYMTAB).zip(self.dynamic_address(DT_STRTAB));
        let Some(((symbols, names), count)) = tables.zip(self.symbol_count()) else {
            return Vec::new();
        };
        // SAFETY: the table has `count` entries, whose names are C strings in the string table.
        unsafe {
            std::slice::from_raw_parts(symbols as *const Elf64_Sym, count)
                .iter()
                .filter(|symbol| symbol.st_shndx != 0 && symbol.st_info & 15 == STT_FUNC)
                .map(|symbol| {
                    (
                        CStr::from_ptr((names + u64::from(symbol.st_name)) as *const _).to_bytes(),
                        symbol,
                    )
                })
                .collect()
        }
    }

    /// The name of the symbol in one of its own relocations.
    pub fn name_in(&self, relocation: &Elf64_Rela) -> Option<&[u8]> {
        let (symbols, names) = (self.dynamic_address(DT_SYMTAB)?, self.dynamic_address(DT_STRTAB)?);
        // SAFETY: the dynamic linker reads the same entry and name.
        unsafe {
            let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
            Some(CStr::from_ptr((names + u64::from(symbol.st_name)) as *const _).to_bytes())
        }
    }

    /// Its relocations, less the leading run that names no symbol.
    pub fn relocations(&self) -> impl Iterator<Item = &Elf64_Rela> {
        let table =
            |start: u64, size: u64| match self.dynamic_address(start).zip(self.dynamic(size)) {
                // SAFETY: the dynamic linker has just read the same table.
                Some((start, size)) => unsafe {
                    std::slice::from_raw_parts(
                        start as *const Elf64_Rela,
                        size as usize / size_of::<Elf64_Rela>(),
                    )
                },
                None => &[],
            };
        let relative = self.dynamic(DT_RELACOUNT).unwrap_or(0) as usize;
        table(DT_RELA, DT_RELASZ).iter().skip(relative).chain(table(DT_JMPREL, DT_PLTRELSZ))
    }
}
