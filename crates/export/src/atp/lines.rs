//! Spells the lines of the sections.

use std::fmt::{Display, Write};

use acceltrace_schema::{Arguments, ParamRole, Speller, Style, Text, Type, printable};
use acceltrace_trace::{Call, DeviceKind, StackFrame, Tables, TimedOp};

use super::numbering::{Command, Tail};

/// As text is, but with no names of members and no spaces.
struct Atp;

impl Style for Atp {
    const NULL: &str = "NULL";
    const QUOTE: &str = "";
    const COMMA: &str = ",";
    const IS: &str = ",";
    const BOOLS: [&str; 2] = ["CL_FALSE", "CL_TRUE"];

    fn escape(out: &mut String, text: &str) {
        Text::escape(out, text);
    }

    /// Semicolons divide the arguments, and a kernel's source is full of them.
    fn quoted(out: &mut String, bytes: &[u8]) {
        let mut quoted = String::new();
        Text::quoted(&mut quoted, bytes);
        out.push_str(&quoted.replace(';', r"\x3b"));
    }

    fn key(_: &mut String, _: &str) {}
}

pub fn api_line(out: &mut String, tables: &Tables, call: &Call, arguments: Arguments) {
    let function = arguments.function;
    let mut speller = Speller::<Atp>::new(out, &tables.sets, arguments);
    match (call.returned, &function.returns, function.status) {
        (false, ..) => out.push_str("UNFINISHED"),
        (true, Some(_), _) => speller.returned(),
        (true, None, Some(_)) => speller.status(),
        (true, None, None) => out.push_str("NORETURN"),
    }
    let _ = write!(out, " = {} ( ", printable(&function.name));
    for (index, param) in function.params.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { ";" });
        let start = out.len();
        Speller::<Atp>::new(out, &tables.sets, arguments).param(index, call.returned);
        let is_status =
            param.role == Some(ParamRole::Status) && call.returned && arguments.param(index) != 0;
        let is_read = matches!(param.ty, Type::Pointer(_)) && arguments.pointee(index).is_some();
        let is_input_text = !param.output && out[start..].starts_with('"');
        if (is_status || is_read) && !is_input_text && !out[start..].starts_with('[') {
            out.insert(start, '[');
            out.push(']');
        }
    }
    out.push_str(" )");
}

/// Readers split at spaces, so a value that fills its field still gets one.
fn field(out: &mut String, value: impl Display, width: usize) {
    let _ = write!(out, "{value:<0$} ", width - 1);
}

/// A name as one word.
pub fn word(name: &str) -> String {
    if name.is_empty() {
        "&nbsp;".into()
    } else {
        printable(name).replace(char::is_whitespace, "&nbsp;")
    }
}

pub fn host_fields(out: &mut String, id: usize, call: &Call, arguments: Arguments) {
    field(out, id, 5);
    field(out, word(&arguments.function.name), 45);
    let (before, after): (Vec<u64>, Vec<u64>) = arguments.counters().unzip();
    for (time, counters) in [(call.start, before), (call.end, after)] {
        field(out, time.0, 21);
        if !counters.is_empty() {
            out.push_str(" { ");
            counters.iter().for_each(|value| field(out, value, 21));
            out.push_str(" } ");
        }
    }
}

/// A queue or a context: its number in the order of creation, and its handle.
pub type Numbered = (usize, u64);

pub fn command_fields(
    out: &mut String,
    tables: &Tables,
    command: Command,
    arguments: Arguments,
    timed: &TimedOp,
    places: [Numbered; 2],
) {
    field(out, command.number, 8);
    field(out, format!("CL_COMMAND_{}", command.name), 40);
    let times = timed.times().copied().unwrap_or_default();
    for time in [times.queued, times.submitted, times.start, times.end] {
        field(out, time.0, 21);
    }
    for (number, handle) in places {
        field(out, number, 10);
        field(out, format!("{handle:#x}"), 25);
    }
    field(out, device_name(tables, timed), 30);
    let op = &timed.op;
    match command.tail {
        Tail::Kernel => {
            let kernel = arguments
                .function
                .param_with(ParamRole::Kernel)
                .map_or(0, |index| arguments.param(index));
            field(out, format!("{kernel:#x}"), 25);
            let [global, local] = [op.global_size(), op.local_size()].map(|sizes| match sizes {
                Some(sizes) => sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(","),
                None => "NULL".into(),
            });
            let name = word(tables.name(op.kernel).unwrap_or("UNKNOWN_KERNEL"));
            let _ = write!(out, "{name}      {{{global}}}     {{{local}}}        ");
        }
        Tail::Function => field(out, format!("{:#x}", arguments.param(1)), 25),
        Tail::Bytes => field(out, op.bytes, 20),
        Tail::Nothing => {}
    }
}

fn device_name(tables: &Tables, timed: &TimedOp) -> String {
    match tables.devices.get(&timed.device).filter(|device| !device.name.is_empty()) {
        Some(device) if device.kind == DeviceKind::Cpu => "CPU_Device".into(),
        Some(device) => printable(&device.name).replace(char::is_whitespace, "_"),
        None => "Unknown_Device".into(),
    }
}

pub fn stack_line(out: &mut String, function: &str, site: Option<&StackFrame>) {
    out.push_str(&word(function));
    let _ = match site.map(|site| (site, site.file.as_ref().zip(site.line))) {
        Some((site, Some((file, line)))) => {
            write!(
                out,
                "\t{}\t{line}\t{}",
                word(site.function.as_deref().unwrap_or("NA")),
                word(file)
            )
        }
        Some((site, None)) => write!(out, "\t{:#x}+0x0", site.offset.unwrap_or(0)),
        None => Ok(()),
    };
}
