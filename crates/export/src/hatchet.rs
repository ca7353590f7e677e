//! A call tree as Triton Proton writes it, which Hatchet and `proton-viewer` read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use acceltrace_analysis::{Label, Node};
use acceltrace_schema::Json;
use serde_json::{Map, Value, json};

const COUNT: &str = "count";
const TIME: &str = "time (ns)";

type Devices = BTreeMap<String, BTreeMap<String, Value>>;

pub fn write_hatchet(root: &Node, out: &mut impl Write) -> io::Result<()> {
    let mut devices = Devices::new();
    let mut tree = node(root, &mut devices);
    // The reader sums only the metrics that the root lists.
    tree["metrics"] = root
        .metrics
        .keys()
        .map(|name| own_name(name))
        .chain([COUNT.into(), TIME.into()])
        .map(|name| (name, json!(0)))
        .collect();
    writeln!(out, "{}", Json::harden(&serde_json::to_string(&(tree, devices))?))
}

/// Keeps the program's metrics apart from those that the format has itself.
fn own_name(metric: &str) -> String {
    if [COUNT, TIME, "name", "device_id", "device_type"].contains(&metric) {
        format!("user {metric}")
    } else {
        metric.into()
    }
}

/// The file has each node's own figures, and the reader adds them up.
fn node(from: &Node, devices: &mut Devices) -> Value {
    let mut metrics = Map::new();
    for (name, total) in &from.metrics {
        let own =
            total - from.children.iter().filter_map(|child| child.metrics.get(name)).sum::<f64>();
        metrics.extend((own != 0.0).then(|| (own_name(name), json!(own))));
    }
    if let Some((api, device)) = &from.device {
        let (kind, id) = (
            api.split('_').next().unwrap_or_default().to_uppercase(),
            device.0.saturating_sub(1).to_string(),
        );
        // A trace does not know a device's peak rates.
        let unknown = json!({ "arch": "", "bus_width": 0, "clock_rate": 0, "memory_clock_rate": 0, "num_sms": 0 });
        devices.entry(kind.clone()).or_default().insert(id.clone(), unknown);
        let own = [
            (COUNT, json!(from.count)),
            (TIME, json!(from.device_ns)),
            ("device_id", json!(id)),
            ("device_type", json!(kind)),
        ];
        metrics.extend(own.map(|(name, value)| (name.into(), value)));
    }
    let name = match &from.label {
        Label::Root => "ROOT".into(),
        Label::Frame(frame) => match (&frame.file, frame.line, &frame.function) {
            (Some(file), Some(line), Some(function)) => format!("{file}:{line}@{function}"),
            _ => from.name.clone(),
        },
        _ => from.name.clone(),
    };
    let children: Vec<Value> = from.children.iter().map(|child| node(child, devices)).collect();
    json!({ "frame": { "name": name, "type": "function" }, "metrics": metrics, "children": children })
}
