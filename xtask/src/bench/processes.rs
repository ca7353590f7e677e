//! What the kernel says about other processes: the same yardstick for every tracer.

use std::ffi::OsStr;
use std::process::Command;
use std::{fs, io, mem};

use anyhow::{Context, Result, ensure};

pub type Pid = libc::pid_t;

/// The program, held to two of the cores that we may use.
pub fn on_two_cores(program: impl AsRef<OsStr>) -> Result<Command> {
    let cores: Vec<_> = allowed_cores()?.iter().take(2).map(u32::to_string).collect();
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &cores.join(",")]).arg(program);
    Ok(command)
}

/// `root` and all below it.
pub fn family(root: Pid) -> Result<Vec<Pid>> {
    let with_parents: Vec<(Pid, Pid)> = fs::read_dir("/proc")?
        .filter_map(|entry| {
            let pid = entry.ok()?.file_name().to_str()?.parse().ok()?;
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            // The name before this parenthesis may hold anything.
            let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
            Some((pid, parent))
        })
        .collect();
    let mut family = vec![root];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        let children = with_parents.iter().filter(|(_, parent)| *parent == member);
        family.extend(children.map(|(pid, _)| pid));
        next += 1;
    }
    Ok(family)
}

/// Peak resident memory, or `None` once the process has ended.
pub fn peak_bytes(pid: Pid) -> Option<f64> {
    let kibibytes: f64 =
        status_field(&pid.to_string(), "VmHWM")?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes * 1024.0)
}

/// The cores that we may run on.
pub fn allowed_cores() -> Result<Vec<u32>> {
    let list = status_field("self", "Cpus_allowed_list").context("cannot list the cores")?;
    let mut cores = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<u32>()?..=last.parse()?);
    }
    Ok(cores)
}

fn status_field(process: &str, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

/// CPU time of all of a process's threads. /proc counts in ticks, too coarse for an idle one.
pub fn cpu_ns(pid: Pid) -> Result<f64> {
    let mut clock = 0;
    // SAFETY: `clock` is a live clockid_t for the call to write.
    let error = unsafe { libc::clock_getcpuclockid(pid, &mut clock) };
    ensure!(error == 0, "cannot time process {pid}: {}", io::Error::from_raw_os_error(error));
    read_clock(clock)
}

/// CPU time of the children that we have waited for, and of those that they waited for.
pub fn children_cpu_ns() -> Result<f64> {
    // SAFETY: rusage is all integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: `usage` is a live rusage for the call to write.
    let result = unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) };
    ensure!(result == 0, io::Error::last_os_error());
    let ns = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    Ok(ns(usage.ru_utime) + ns(usage.ru_stime))
}

/// The clock that the workload stamps its end with. `Instant` does not show its reading.
pub fn monotonic_ns() -> Result<f64> {
    read_clock(libc::CLOCK_MONOTONIC)
}

fn read_clock(clock: libc::clockid_t) -> Result<f64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live timespec for the call to write.
    let result = unsafe { libc::clock_gettime(clock, &mut time) };
    ensure!(result == 0, io::Error::last_os_error());
    Ok(time.tv_sec as f64 * 1e9 + time.tv_nsec as f64)
}
