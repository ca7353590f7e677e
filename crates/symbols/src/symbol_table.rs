//! Function names from ELF's symbol tables, for code without debug information.

use object::{Object, ObjectSymbol, SymbolIndex, SymbolKind};

use crate::elf_file::{Elf, ElfFile};

struct Function {
    start: u64,
    size: u32,
    /// Names stay in the file until they are asked for.
    index: u32,
}

pub struct SymbolTable(Vec<Function>);

impl SymbolTable {
    pub fn new(file: &ElfFile) -> Self {
        let elf = file.elf();
        let symbols = elf
            .iter()
            .flat_map(|elf| if is_stripped(elf) { elf.dynamic_symbols() } else { elf.symbols() });
        let mut functions: Vec<_> = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
            .map(|symbol| Function {
                start: symbol.address(),
                size: symbol.size() as u32,
                index: symbol.index().0 as u32,
            })
            .collect();
        // Global symbols come after local ones in the file, and so win among aliases.
        functions.sort_unstable_by_key(|function| (function.start, function.index));
        SymbolTable(functions)
    }

    /// Never the nearest name: in a stripped library, that is some other function's.
    pub fn name(&self, file: &ElfFile, address: u64) -> Option<String> {
        let function = self.0[..self.0.partition_point(|it| it.start <= address)].last()?;
        if address - function.start >= function.size.into() {
            return None;
        }
        let elf = file.elf()?;
        let table =
            if is_stripped(&elf) { elf.elf_dynamic_symbol_table() } else { elf.elf_symbol_table() };
        let symbol = table.symbol(SymbolIndex(function.index as usize)).ok()?;
        Some(String::from_utf8_lossy(table.symbol_name(elf.endian(), symbol).ok()?).into_owned())
    }
}

/// Whether only exported names are left.
pub fn is_stripped(elf: &Elf) -> bool {
    elf.elf_symbol_table().is_empty()
}
