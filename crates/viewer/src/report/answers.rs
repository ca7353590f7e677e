//! Why the devices were idle, and what the program does wrong.

use acceltrace_analysis::{Check, DeviceGaps, Gaps};
use serde_json::{Value, json};

use crate::Viewer;
use crate::table::{Cell, Link, Table};

pub fn gaps(viewer: &Viewer) -> Value {
    let gaps = Gaps::of(viewer.selections);
    let devices = gaps.devices.iter().map(|it| device(viewer, it, gaps.devices.len() > 1));
    json!({"gaps": {"headline": gaps.headline, "devices": devices.collect::<Vec<_>>()}})
}

fn device(viewer: &Viewer, gaps: &DeviceGaps, is_one_of_many: bool) -> Value {
    let (device, split) = (&gaps.device, gaps.split);
    let place = device.pci.clone().unwrap_or_else(|| format!("#{}", device.index));
    let name = if is_one_of_many {
        format!("{} {place} {}", gaps.host, device.name)
    } else {
        device.name.clone()
    };
    let part = |label: &str, nanos: u64, advice: &str| json!({"label": label, "ns": nanos, "share": nanos as f64 / split.span_ns.max(1) as f64, "advice": advice});
    let busy = [
        ("compute", split.compute_ns),
        ("communication", split.communication_ns),
        ("copies", split.copy_ns),
    ];
    let busy =
        busy.iter().filter(|(_, nanos)| *nanos != 0).map(|&(label, nanos)| part(label, nanos, ""));
    let idle =
        gaps.causes.iter().map(|total| part(total.cause.label(), total.total_ns, total.advice));
    let stalls = gaps.stalls.iter().map(|stall| {
        let cells = [
            Cell::Text(stall.in_full()),
            Cell::Time(stall.total_ns),
            Cell::share(stall.total_ns, split.idle_ns),
            Cell::Count(stall.count),
            Cell::Time(stall.longest_ns),
        ];
        let at = viewer.timeline.time_in_any(stall.at_ns);
        (cells, Some(Link { stretch: Some([at, at.saturating_add(stall.longest_ns)]), name: None }))
    });
    json!({
        "name": name,
        "span_ns": split.span_ns,
        "busy": busy.collect::<Vec<_>>(),
        "idle": idle.collect::<Vec<_>>(),
        "stalls": Table::new("", ["idle", "time", "of idle", "gaps", "longest"], stalls),
    })
}

pub fn check(viewer: &Viewer) -> Value {
    let check = Check::of(viewer.selections, &[]);
    let rows = check.findings.iter().map(|finding| {
        let (location, stake) = (&finding.location, finding.stake);
        let related =
            finding.related.iter().map(|it| format!("; {} by {}", it.relation, it.location));
        let cells = [
            Cell::Severity(finding.severity.name()),
            Cell::Text(finding.message.clone() + &related.collect::<String>()),
            Cell::maybe(location.brief_site().or_else(|| location.range.clone())),
            Cell::Count(stake.count),
            Cell::unless_zero(Cell::Time, stake.time_ns),
            Cell::unless_zero(Cell::Bytes, stake.bytes),
            Cell::text(finding.advice),
        ];
        let at = viewer.timeline.time_in_any(stake.at_ns);
        let end = at.saturating_add(stake.time_ns / stake.count.max(1));
        (cells, Some(Link { stretch: Some([at, end]), name: Some(location.call.clone()) }))
    });
    json!({
        "findings": Table::new("Findings", ["level", "finding", "where", "count", "time", "size", "try"], rows),
        "unchecked": check.unchecked,
    })
}
