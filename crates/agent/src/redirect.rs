//! Sends calls of a library's exported functions to the agent, for libraries that offer no hook.
//!
//! The library's symbol table is rewritten, which catches `dlsym` and all that is bound later, and
//! so are the addresses that other objects have already bound. Unlike preloaded symbols, this
//! defines no name that the program would not have had, and keeps two such libraries apart.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;

use libc::Elf64_Sym;
use rustc_hash::FxHashMap;
use rustix::mm::{MprotectFlags, mprotect};

use crate::arch::{ADDRESS_RELOCATIONS, PAGE};
use crate::libraries::{self, Library};
use crate::memory;

/// Shows `choose` each function that `library` exports and that was not redirected before, with
/// its address, and redirects those that it gives a wrapper for. False if the system forbade it.
pub fn take_over(library: &Library, mut choose: impl FnMut(&[u8], u64) -> Option<u64>) -> bool {
    let chosen = |(name, symbol): (&[u8], &'_ Elf64_Sym)| {
        let address = library.bias().wrapping_add(symbol.st_value);
        library.holds(address).then(|| choose(name, address)).flatten()
    };
    let exports = library.exported_functions();
    let wrappers = exports.iter().copied().map(chosen);
    let moves: Vec<_> =
        exports.iter().zip(wrappers).filter_map(|((_, symbol), to)| Some((*symbol, to?))).collect();
    moves.is_empty() || redirect(library, &moves)
}

/// Gives each of `library`'s symbols its new address. False if the system forbade any of it.
pub fn redirect(library: &Library, symbols: &[(&Elf64_Sym, u64)]) -> bool {
    let bias = library.bias();
    let moves: FxHashMap<u64, u64> =
        symbols.iter().map(|(symbol, to)| (bias.wrapping_add(symbol.st_value), *to)).collect();
    let values =
        symbols.iter().map(|(it, to)| (&raw const it.st_value as u64, to.wrapping_sub(bias)));
    let mut all_written = overwrite(library, values);
    libraries::each(|user| {
        let relocations =
            user.relocations().filter(|entry| ADDRESS_RELOCATIONS.contains(&(entry.r_info as u32)));
        let places = relocations.map(|entry| user.bias() + entry.r_offset);
        // SAFETY: a relocation's place lies in the object.
        let moved = |place| Some((place, *moves.get(&unsafe { memory::load(place) })?));
        all_written &= user.bias() == bias || overwrite(user, places.filter_map(moved));
        true
    });
    all_written
}

/// Sends one library's own calls of a function to `to`. False if the system forbade it.
pub fn import(library: &Library, name: &[u8], to: u64) -> bool {
    let uses = library.relocations().filter(|entry| {
        ADDRESS_RELOCATIONS.contains(&(entry.r_info as u32)) && library.name_in(entry) == Some(name)
    });
    // SAFETY: a relocation's place lies in the object.
    let is_done = |place| unsafe { memory::load::<u64>(place) } == to;
    let places = uses.map(|entry| library.bias() + entry.r_offset);
    overwrite(library, places.filter(|&place| !is_done(place)).map(|place| (place, to)))
}

/// Puts each value in its place. It goes by pages, since each takes two system calls.
fn overwrite(library: &Library, words: impl Iterator<Item = (u64, u64)>) -> bool {
    let mut words: Vec<_> = words.collect();
    words.sort_unstable();
    let pages = words.chunk_by(|(one, _), (other, _)| one / PAGE == other / PAGE);
    pages.filter(|words| !overwrite_in_page(library, words)).count() == 0
}

fn overwrite_in_page(library: &Library, words: &[(u64, u64)]) -> bool {
    let place = words[words.len() - 1].0;
    let are_aligned = words.iter().all(|(place, _)| place.is_multiple_of(8));
    let Some(segment) = library.segment_at(libc::PT_LOAD, place).filter(|_| are_aligned) else {
        return false;
    };
    let page = place / PAGE * PAGE;
    // The linker protects only the whole pages of this range.
    let made_read_only = (library.segment_at(libc::PT_GNU_RELRO, place))
        .is_some_and(|range| page + PAGE <= library.bias() + range.p_vaddr + range.p_memsz);
    let mut usual = MprotectFlags::READ;
    usual.set(MprotectFlags::EXEC, segment.p_flags & libc::PF_X != 0);
    usual.set(MprotectFlags::WRITE, segment.p_flags & libc::PF_W != 0 && !made_read_only);
    // SAFETY: the page keeps every permission that it had, and each word is replaced in one store
    // by the address of a function with the same signature.
    unsafe {
        let writable =
            mprotect(page as *mut _, PAGE as usize, usual | MprotectFlags::WRITE).is_ok();
        if writable {
            for &(place, value) in words {
                AtomicU64::from_ptr(place as *mut u64).store(value, Release);
            }
            let _ = mprotect(page as *mut _, PAGE as usize, usual);
        }
        writable
    }
}
