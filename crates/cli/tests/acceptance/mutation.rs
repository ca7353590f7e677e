//! No reading command panics or hangs on a trace with wrong contents and right checksums, or on
//! another tool's file that is wrong anywhere.

use std::fs;

use acceltrace_fuzz::{Part, coded, put_together, take_apart};
use serde_json::json;

use crate::imports::{EXPORT, database, training_step};
use crate::support::foreign::kineto_event;
use crate::support::*;
use crate::synthetic::Synthetic;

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

fn mutate(whole: &[u8], random: &mut Random) -> Vec<u8> {
    let mut frames = take_apart(whole);
    for frame in &mut frames {
        for _ in 0..random.below(4) {
            let (index, is_json) =
                (random.below(frame.parts.len() as u64) as usize, frame.is_json());
            match &mut frame.parts[index] {
                Part::Count(count) | Part::Packed(count, _) => *count = random.awkward(),
                Part::Column(column) => harm_column(column, is_json, random),
            }
        }
        if random.one_in(6) {
            let (at, size) = random.pick(&[(16, 4), (20, 4), (24, 4), (28, 8), (36, 8)]);
            frame.header[at..at + size].copy_from_slice(&random.awkward().to_le_bytes()[..size]);
        }
    }
    put_together(frames)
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

/// A file of the PyTorch profiler's, and an Nsight Systems export.
fn foreign_files() -> [Vec<u8>; 2] {
    let (folder, mut step) = (Folder::new(), training_step());
    step["distributedInfo"] = json!({"rank": 2});
    step["baseTimeNanoseconds"] = json!(1_000_000);
    let collective = |at: u32| {
        let times = [f64::from(2000 + 300 * at * at), 9.0];
        kineto_event("kernel", "nccl", times, json!({"device": 0}))
    };
    step["traceEvents"].as_array_mut().unwrap().extend((0..8).map(collective));
    let export = database(&folder, "export", &format!("PRAGMA page_size = 512; {EXPORT}"));
    [step.to_string().into(), fs::read(export).unwrap()]
}

fn harm_foreign(file: &mut Vec<u8>, random: &mut Random) {
    let (at, from) = (random.below(file.len() as u64) as usize, random.below(file.len() as u64));
    let is_json = file[0] == b'{';
    let texts = ["-", "1e18", "9e15", "null", "[", "]", "{", "}", "\"", "\\", ",", "\\ud800", "é"];
    match random.below(6) {
        0 if is_json => drop(file.splice(at..at, random.pick(&texts).bytes())),
        1 if is_json => {
            let piece: Vec<_> = file[from as usize..].iter().take(40).copied().collect();
            file.splice(at..at, piece);
        }
        _ if is_json => harm_column(file, true, random),
        // Most of a page is empty, and its rows lie at its end.
        _ => {
            let used = (at..file.len()).find(|&at| file[at] != 0).unwrap_or(at);
            file[used] = random.awkward() as u8;
        }
    }
}

fn import_mutants(seeds: std::ops::Range<u64>) {
    let (folder, files, mut read) = (Folder::new(), foreign_files(), [0; 2]);
    for seed in seeds.clone() {
        let (random, format) = (&mut Random(seed), seed as usize % 2);
        let mut file = files[format].clone();
        (0..=random.below(5)).for_each(|_| harm_foreign(&mut file, random));
        eprintln!("seed {seed}");
        acceltrace_fuzz::read(&file);
        if random.one_in(4) {
            folder.write("mutant.actrace", file);
            let words: Vec<_> = random.pick(&COMMANDS).split(' ').collect();
            let run = acceltrace(&words).arg("mutant.actrace").in_folder(&folder).run();
            assert!(matches!(run.status.code(), Some(0..=2)), "{words:?}: {}", run.stderr);
            read[format] += usize::from(run.status.success());
        }
    }
    assert!(read.iter().all(|&read| read > seeds.clone().count() / 50), "few got in: {read:?}");
}

#[test]
fn the_importers_survive_wrong_contents() {
    import_mutants(0..400);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn and_thousands_more() {
    import_mutants(400..3000);
}

#[test]
fn seeds_for_the_fuzzer_are_whole_files() {
    let folder = Folder::new();
    let root = std::env::var("FUZZ_SEEDS").unwrap_or(folder.root().into());
    let made = [Synthetic::new(1, 12, false), Synthetic::with_runtime_events(2, 12)];
    let traces = made.map(|it| put_together(take_apart(&it.bytes)));
    for (reader, seeds) in [("trace", traces), ("import", foreign_files())] {
        fs::create_dir_all(format!("{root}/{reader}")).unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            let path = format!("{root}/{reader}/seed-{number}");
            fs::write(&path, seed).unwrap();
            assert_has(&Trace::at(&path).health(), json!({"damaged_bytes": 0, "cut_short": false}));
        }
    }
}
