//! A call tree as Triton Proton writes it, which Hatchet and `proton-viewer` read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use acceltrace_analysis::{Label, Node};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use crate::json::write_json;

const COUNT: &str = "count";
const TIME: &str = "time (ns)";

/// By type, and then by id.
type Devices = BTreeMap<String, BTreeMap<String, Value>>;

pub fn write_hatchet(root: &Node, out: &mut impl Write) -> io::Result<()> {
    let mut devices = Devices::new();
    add_devices(root, &mut devices);
    write_json(out, &(Branch(root), devices), false)
}

fn type_and_id(node: &Node) -> Option<(String, String)> {
    let (api, device) = node.device.as_deref()?;
    let kind = api.split('_').next().unwrap_or_default().to_uppercase();
    Some((kind, device.0.saturating_sub(1).to_string()))
}

fn add_devices(node: &Node, devices: &mut Devices) {
    if let Some((kind, id)) = type_and_id(node) {
        // A trace does not know a device's peak rates.
        let unknown = || json!({ "arch": "", "bus_width": 0, "clock_rate": 0, "memory_clock_rate": 0, "num_sms": 0 });
        devices.entry(kind).or_default().entry(id).or_insert_with(unknown);
    }
    node.children.iter().for_each(|child| add_devices(child, devices));
}

/// Keeps the program's metrics apart from those that the format has itself.
fn own_name(metric: &str) -> String {
    if [COUNT, TIME, "name", "device_id", "device_type"].contains(&metric) {
        format!("user {metric}")
    } else {
        metric.into()
    }
}

struct Branch<'a>(&'a Node);
struct Children<'a>(&'a [Node]);
struct Metrics<'a>(&'a Node);

#[derive(serde::Serialize)]
struct Frame<'a> {
    name: &'a str,
    r#type: &'a str,
}

impl Serialize for Branch<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let name = match &self.0.step.label {
            Label::Root => "ROOT",
            Label::Frame(frame)
                if let (Some(file), Some(line), Some(function)) =
                    (&frame.file, frame.line, &frame.function) =>
            {
                &format!("{file}:{line}@{function}")
            }
            _ => &self.0.step.name,
        };
        let mut map = out.serialize_map(None)?;
        map.serialize_entry("frame", &Frame { name, r#type: "function" })?;
        map.serialize_entry("metrics", &Metrics(self.0))?;
        map.serialize_entry("children", &Children(&self.0.children))?;
        map.end()
    }
}

impl Serialize for Children<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().map(Branch))
    }
}

/// The file has each node's own figures, and the reader adds them up.
impl Serialize for Metrics<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let node = self.0;
        if node.step.label == Label::Root {
            // The reader sums only the metrics that the root lists.
            let names = node.metrics.keys().map(|name| own_name(name));
            return out.collect_map(names.chain([COUNT.into(), TIME.into()]).map(|it| (it, 0)));
        }
        let mut map = out.serialize_map(None)?;
        for (name, total) in &node.metrics {
            let inner: f64 = node.children.iter().filter_map(|it| it.metrics.get(name)).sum();
            if *total != inner {
                map.serialize_entry(&own_name(name), &(total - inner))?;
            }
        }
        if let Some((kind, id)) = type_and_id(node) {
            map.serialize_entry(COUNT, &node.count)?;
            map.serialize_entry(TIME, &node.device_ns)?;
            map.serialize_entry("device_id", &id)?;
            map.serialize_entry("device_type", &kind)?;
        }
        map.end()
    }
}
