//! No reading command panics or hangs on a trace with wrong contents and right checksums.
//!
//! The file is taken apart by docs/format.md alone. Its columns are changed and stored unpacked,
//! so that neither a checksum nor zstd stops the bad bytes before the decoders.

use crate::support::*;
use crate::synthetic::Synthetic;

const HEADER: usize = 52;
const COMMANDS: [&str; 17] = [
    "summary",
    "summary --json --from 1us --kernel alpha",
    "print --stacks",
    "print --format jsonl",
    "print --device",
    "print --ranges",
    "tree",
    "gaps",
    "check",
    "diff mutant.actrace",
    "export --format perfetto -o out",
    "export --format chrome -o out",
    "export --format hatchet -o out",
    "export --format atp -o out.atp",
    "export --format sqlite -o out.db",
    "export --format parquet -o parquet",
    "export --format csv -o csv",
];

fn take_number(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|&byte| byte < 0x80).unwrap() + 1;
    let digits = bytes.split_off(..length).unwrap();
    digits.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f))
}

fn coded(number: u64) -> Vec<u8> {
    let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|&it| it != 0));
    rests.map(|rest| rest as u8 & 0x7f | if rest < 0x80 { 0 } else { 0x80 }).collect()
}

enum Part {
    Count(u64),
    Column(Vec<u8>),
}

fn take_column(bytes: &mut &[u8]) -> Part {
    let (length, stored) = (take_number(bytes) as usize, take_number(bytes) as usize);
    let stored = bytes.split_off(..stored).unwrap();
    let is_packed = stored.len() != length;
    Part::Column(if is_packed {
        zstd::bulk::decompress(stored, length).unwrap()
    } else {
        stored.into()
    })
}

fn parts_of(kind: u8, mut payload: &[u8]) -> Vec<Part> {
    let columns = match kind {
        0..=2 | 4 | 5 => 1,
        3 => 6,
        _ => 0,
    };
    let mut parts: Vec<_> = (0..columns).map(|_| take_column(&mut payload)).collect();
    while !payload.is_empty() {
        let (rows, fields) = (take_number(&mut payload), take_number(&mut payload));
        parts.extend([Part::Count(rows), Part::Count(fields)]);
        let after_the_rows = if kind == 8 { 2 } else { 0 };
        parts.extend((0..fields + after_the_rows).map(|_| take_column(&mut payload)));
    }
    parts
}

/// Replaces one of the numbers, so that the rest can still be read.
fn harm_column(column: &mut Vec<u8>, is_json: bool, random: &mut Random) {
    if column.is_empty() {
        return column.push(random.word() as u8);
    }
    let goes_on = |byte: &u8| if is_json { byte.is_ascii_digit() } else { *byte >= 0x80 };
    let from = random.below(column.len() as u64) as usize;
    let within = if is_json { column[from..].iter().position(goes_on) } else { Some(0) };
    let Some(at) = within.map(|offset| from + offset) else { return };
    let start = at - column[..at].iter().rev().take_while(|byte| goes_on(byte)).count();
    let end = at + column[at..].iter().take_while(|byte| goes_on(byte)).count();
    let number = if random.one_in(2) { random.below(6) } else { random.awkward() };
    if is_json {
        column.splice(start..end, number.to_string().into_bytes());
    } else {
        column.splice(start..column.len().min(end + 1), coded(number));
    }
}

fn mutate(mut whole: &[u8], random: &mut Random) -> Vec<u8> {
    let mut mutant = Vec::new();
    while let Some(header) = whole.split_off(..HEADER) {
        let length = u32::from_le_bytes(header[12..16].try_into().unwrap());
        let (mut header, kind) = (header.to_vec(), header[10]);
        let mut parts = parts_of(kind, whole.split_off(..length as usize).unwrap());
        for _ in 0..random.below(4) {
            let index = random.below(parts.len() as u64) as usize;
            match &mut parts[index] {
                Part::Count(count) => *count = random.awkward(),
                Part::Column(column) => harm_column(column, kind <= 2, random),
            }
        }
        if random.one_in(6) {
            let (at, size) = random.pick(&[(16, 4), (20, 4), (24, 4), (28, 8), (36, 8)]);
            header[at..at + size].copy_from_slice(&random.awkward().to_le_bytes()[..size]);
        }
        let payload = parts.into_iter().flat_map(|part| match part {
            Part::Count(count) => coded(count),
            Part::Column(bytes) => [coded(bytes.len() as u64).repeat(2), bytes].concat(),
        });
        let payload: Vec<u8> = payload.collect();
        header[12..16].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[44..48].copy_from_slice(&crc32fast::hash(&payload).to_le_bytes());
        let checksum = crc32fast::hash(&header[..48]);
        header[48..].copy_from_slice(&checksum.to_le_bytes());
        mutant.extend(header.into_iter().chain(payload));
    }
    mutant
}

fn read_mutants(seeds: std::ops::Range<u64>) {
    read_with(seeds, &COMMANDS, |seed| Synthetic::new(seed, 60, seed % 2 == 0));
}

fn read_with(seeds: std::ops::Range<u64>, commands: &[&str], make: fn(u64) -> Synthetic) {
    let (mut faults, mut calls_read) = (Vec::new(), 0);
    for seed in seeds.clone() {
        let (folder, whole) = (Folder::new(), make(seed).bytes);
        folder.write("mutant.actrace", mutate(&whole, &mut Random(seed)));
        for command in commands {
            let reader = acceltrace(&command.split(' ').collect::<Vec<_>>()).arg("mutant.actrace");
            let run = Program::shell(r#""$@" 2> errors"#).running(&reader).in_folder(&folder).run();
            let errors = folder.read("errors");
            assert!(!errors.contains("Usage:"), "{errors}");
            if !matches!(run.status.code(), Some(0..=2)) || errors.contains("panicked") {
                faults
                    .push(format!("seed {seed}, {command}: {}", errors.trim().replace('\n', " ")));
            }
            calls_read += if command.ends_with("jsonl") { run.stdout.lines().count() } else { 0 };
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(calls_read > 20 * seeds.count(), "the mutants are refused before they are decoded");
}

#[test]
fn every_reading_command_survives_wrong_contents() {
    read_mutants(0..30);
}

#[test]
fn so_do_those_that_read_runtime_events() {
    let commands = [
        "print --events",
        "print --events --format jsonl",
        "print --format verbose",
        "export --format perfetto -o out",
        "export --format csv --table runtime_events -o csv",
    ];
    read_with(0..12, &commands, |seed| Synthetic::with_runtime_events(seed, 200));
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn and_many_more() {
    read_mutants(30..130);
}
