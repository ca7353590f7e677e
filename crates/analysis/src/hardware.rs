//! The physical devices that ran something. Each process has its own id for one.

use acceltrace_trace::{Device, DeviceId, Frame, FrameKind, Selection};

/// Each with its host's name.
pub(crate) struct Hardware<'a>(Vec<(&'a str, Option<&'a Device>)>);

fn identity<'a>(selection: &Selection<'a>, frame: &Frame) -> (&'a str, Option<&'a Device>) {
    let tables = &selection.trace.catalog.tables;
    (
        tables.recording.as_ref().map_or("", |recording| &recording.host),
        tables.devices.get(&DeviceId(frame.header.source())),
    )
}

impl<'a> Hardware<'a> {
    pub fn of(selections: &[Selection<'a>]) -> Self {
        let mut all = Vec::new();
        for selection in selections {
            all.extend(
                selection.chunks(FrameKind::DeviceOps).map(|(_, frame)| identity(selection, frame)),
            );
        }
        all.sort_unstable();
        all.dedup();
        Self(all)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Which one a chunk of device operations ran on.
    pub fn index(&self, selection: &Selection<'a>, frame: &Frame) -> usize {
        let wanted = identity(selection, frame);
        self.0.partition_point(|device| *device < wanted)
    }

    pub fn hosts_and_devices(&self) -> impl Iterator<Item = (String, Device)> {
        self.0.iter().map(|&(host, device)| (host.into(), device.cloned().unwrap_or_default()))
    }
}
