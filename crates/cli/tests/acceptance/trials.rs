//! Hard conditions: kills at random moments, odd programs and cramped machines.

use std::fs;
use std::time::Duration;

use libc::SIGKILL;
use serde_json::json;

use crate::loss::{wait_for_end, with_small_disk};
use crate::support::*;

fn trial(args: &[&str]) -> Program {
    c_program("trials").args(args)
}

fn questions(trace: &Trace) -> u64 {
    trace.call_counts().get("clGetPlatformInfo").copied().unwrap_or(0)
}

fn kill_at_a_random_moment(seed: u64) {
    let (session, rings, mut random) = (Session::new(), Folder::new(), Random(seed));
    let mut a_while = || std::thread::sleep(Duration::from_micros(random.below(120_000)));
    let program = trial(&["count_until_killed", "count"]).env("ACCELTRACE_SHM_DIR", rings.root());
    let mut recorder = session.start_and_hold(&program);
    wait_until("the trace has begun", || fs::metadata(&session.trace.path).unwrap().len() > 0);
    let output = recorder.stdout();
    let pid = output.lines().find_map(|line| line.strip_prefix("getpid()=")).unwrap();
    recorder.send("\n");
    a_while();
    match seed % 3 {
        0 => kill(pid.parse().unwrap(), SIGKILL),
        1 => recorder.signal_group(SIGKILL),
        _ => {
            recorder.signal(SIGKILL);
            a_while();
            recorder.signal_group(SIGKILL);
        }
    }
    wait_for_end(&mut recorder);

    let count = fs::read(session.folder.path("count")).unwrap();
    let (counted, health) = (u64::from_ne_bytes(count.try_into().unwrap()), session.trace.health());
    let (kept, dropped) = (questions(&session.trace), health.int("dropped_records") as u64);
    assert!(
        (counted..=counted + 1).contains(&(kept + dropped)),
        "seed {seed}: {counted} counted, {kept} kept, {dropped} dropped"
    );
    assert_has(&health, json!({"damaged_bytes": 0}));
    assert!(dropped == 0 || seed % 3 == 2, "seed {seed}: {health}");
    assert!(seed.is_multiple_of(3) || health["complete"] == false, "seed {seed}: {health}");
    assert_eq!(rings.names(), [""; 0], "seed {seed}");
}

#[test]
fn a_kill_of_the_program_or_the_recorder_or_both_loses_no_counted_call() {
    (0..15).for_each(kill_at_a_random_moment);
}

#[test]
#[ignore = "needs cargo xtask test --all"]
fn nor_does_one_at_two_hundred_other_moments() {
    (15..215).for_each(kill_at_a_random_moment);
}

/// Without the program's own list, which would be long.
#[track_caller]
fn record(program: &Program) -> (Session, Outcome) {
    let session = Session::new();
    let run = session.command(&[], program).succeed();
    session.trace.assert_complete();
    (session, run)
}

#[test]
fn a_program_that_closes_every_descriptor_is_traced_on_and_keeps_its_files() {
    let (session, run) = record(&trial(&["close_everything"]));
    assert_eq!(questions(&session.trace), 201_000);
    assert_eq!([run.shown("own"), run.shown("lseek(own, 0, SEEK_END)")], [3, 0]);
}

#[test]
fn forks_while_other_threads_call_and_start_lose_nothing() {
    let (session, run) = record(&trial(&["fork_amid_calls"]));
    assert_eq!(run.shown("calls"), questions(&session.trace));
    assert_eq!(session.trace.summary().list("processes").len(), 51);
}

#[test]
fn ten_thousand_short_threads_fit_in_a_few_megabytes() {
    let session = Session::new();
    let record = session.command(&[], &c_program("family").args(&["threads", "2500", "4"]));
    let record = record.env("ACCELTRACE_SHM_DIR", &session.folder.path("small"));
    with_small_disk("48m", &session.folder, r#""$@""#, &record);
    session.trace.assert_complete();
    assert_eq!(questions(&session.trace), 10_000 * 21);
    assert_eq!(session.trace.summary()["threads"], 10_001);
}

#[test]
fn many_busy_threads_lose_nothing_in_a_containers_shared_memory() {
    let session = Session::new();
    let record = session.command(&[], &trial(&["busy_threads", "24", "60000"]));
    let script = r#"mount --bind small /dev/shm && "$@""#;
    with_small_disk("64m", &session.folder, script, &record);
    session.trace.assert_complete();
    assert_eq!(questions(&session.trace), 24 * 60_000);
}

#[test]
fn a_read_only_home_and_a_noexec_temporary_folder_are_no_obstacle() {
    let session = Session::new();
    let script = r#"mkdir home && mount -t tmpfs -o ro tmpfs home && mount -o remount,noexec small &&
        mount -t tmpfs tmpfs /var/tmp && env -u XDG_CACHE_HOME HOME=$PWD/home TMPDIR=$PWD/small "$@""#;
    let record = session.command(&[], &trial(&["busy_threads", "1", "100"]));
    with_small_disk("16m", &session.folder, script, &record);
    session.trace.assert_complete();
    assert_eq!(questions(&session.trace), 100);
}

#[test]
fn two_recordings_at_once_each_get_their_own_calls() {
    let rings = Folder::new();
    let [mut one, mut other] = [(); 2].map(|()| Steered::start(&rings, &[]));
    one.step("add 3");
    other.step("negate 2");
    assert_eq!(one.finish().kernel_counts(), counts([("add", 3)]));
    other.step("negate 2");
    assert_eq!(other.finish().kernel_counts(), counts([("negate", 4)]));
    assert_eq!(rings.names(), [""; 0]);
}

#[test]
fn a_nested_recording_takes_its_own_program_and_leaves_the_outer_the_rest() {
    let inner = Session::new();
    let script = Program::shell(r#""$@" 100 && shift 5 && "$@" 7"#);
    let (outer, _) = record(&script.running(&inner.command(&[], &trial(&["busy_threads", "1"]))));
    inner.trace.assert_complete();
    assert_eq!([questions(&inner.trace), questions(&outer.trace)], [100, 7]);
}
