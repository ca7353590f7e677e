//! A call tree as flame graph tools take it: each path on a line, with its nanoseconds on the device.

use std::io::{self, Write};

use acceltrace_analysis::Node;
use acceltrace_schema::printable;

pub fn write_folded(root: &Node, out: &mut impl Write) -> io::Result<()> {
    root.children.iter().try_for_each(|child| write_paths(child, "", out))
}

fn write_paths(node: &Node, above: &str, out: &mut impl Write) -> io::Result<()> {
    let path = format!("{above}{}", printable(&node.name).replace(';', ","));
    if node.children.is_empty() && node.count != 0 {
        return writeln!(out, "{path} {}", node.device_ns);
    }
    let above = path + ";";
    node.children.iter().try_for_each(|child| write_paths(child, &above, out))
}
