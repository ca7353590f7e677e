//! Times the resolving of 1,000 addresses spread over the code of each library given.
//!
//! Run `cargo run --release -p acceltrace-symbols --example resolve_time -- LIBRARY...`.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use acceltrace_stacks::file_stamp;
use acceltrace_symbols::{Module, Symbolizer};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};

const ADDRESSES: u64 = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    for path in std::env::args_os().skip(1).map(PathBuf::from) {
        let file = ReadCache::new(std::fs::File::open(&path)?);
        let elf = ElfFile64::<Endianness, _>::parse(&file)?;
        let text = elf.section_by_name(".text").ok_or("no .text section")?;
        let metadata = path.metadata()?;
        let build_id = elf.build_id()?.unwrap_or_default().to_vec();
        let module =
            Arc::new(Module { path, build_id, stamp: file_stamp(&metadata), is_executable: false });

        let (mut symbolizer, mut names, mut lines) = (Symbolizer::new(), 0, 0);
        let start = Instant::now();
        for step in 0..ADDRESSES {
            let address = text.address() + text.size() / ADDRESSES * step;
            let frame = &symbolizer.resolve(&module, address)[0];
            names += u32::from(frame.function.is_some());
            lines += u32::from(frame.line.is_some());
        }
        let (path, megabytes, time) =
            (module.path.display(), metadata.len() >> 20, start.elapsed());
        println!("{path} ({megabytes} MiB): {time:.0?}, {names} names, {lines} lines");
    }
    Ok(())
}
