//! What an export says of the machine, the program and its threads.

use std::collections::BTreeMap;

use acceltrace_trace::Device;
use rusqlite::Result;
use rustc_hash::FxHashMap;

use super::database::Database;
use super::{Strings, pid_and_tid};
use crate::profile::Profile;

pub fn read(database: &mut Database, strings: &Strings, profile: &mut Profile) -> Result<()> {
    let recording = &mut profile.recording;
    recording.recorder = "Nsight Systems".into();
    database.each_row("TARGET_INFO_SESSION_START_TIME", ["utcEpochNs"], |[time]| {
        recording.started_unix_ns = time.int() as u64;
    })?;
    database.each_row("TARGET_INFO_SYSTEM_ENV", ["name", "value"], |[name, value]| {
        if name.text() == "Hostname" {
            recording.host = value.text().into();
        }
    })?;
    recording.command = read_command(database)?;
    database.each_row("PROCESSES", ["globalPid", "name"], |[process, name]| {
        profile.process_names.insert(pid_and_tid(process).0, name.text().into());
    })?;
    database.each_row("ThreadNames", ["globalTid", "nameId"], |[thread, name]| {
        profile
            .thread_names
            .extend(strings.get(name).map(|name| (pid_and_tid(thread), name.into())));
    })?;
    read_devices(database, profile)
}

fn read_command(database: &mut Database) -> Result<Vec<String>> {
    let mut words = BTreeMap::new();
    database.each_row("META_DATA_CAPTURE", ["name", "value"], |[name, value]| {
        let name = name.text();
        let argument =
            name.strip_prefix("PROCESS_0:ARGUMENT_").and_then(|place| place.parse::<u32>().ok());
        if argument.is_some() || name == "PROCESS_0:COMMAND" {
            words.insert(argument, value.text().into());
        }
    })?;
    Ok(words.into_values().collect())
}

/// Each process numbers the GPUs that it can see in its own way.
fn read_devices(database: &mut Database, profile: &mut Profile) -> Result<()> {
    let (mut gpus, mut numbering) = (FxHashMap::default(), FxHashMap::default());
    database.each_row("TARGET_INFO_GPU", ["id", "name", "busLocation"], |[id, name, bus]| {
        let pci = Some(bus.text().into_owned()).filter(|bus| !bus.is_empty());
        let (name, index) = (name.text().into(), id.small());
        gpus.insert(index, Device { name, pci, index, ..Device::default() });
    })?;
    database.each_row(
        "TARGET_INFO_CUDA_DEVICE",
        ["pid", "cudaId", "gpuId"],
        |[pid, own, gpu]| {
            numbering.insert((pid.small(), own.small()), gpu.small());
        },
    )?;
    for work in &profile.works.values {
        let key = (work.stream.pid, work.stream.device);
        let index = *numbering.get(&key).unwrap_or(&key.1);
        profile.devices.entry(key).or_insert_with(|| {
            gpus.get(&index).cloned().unwrap_or(Device { index, ..Device::default() })
        });
    }
    Ok(())
}
