use std::collections::BTreeMap;
use std::io::Write;

use serde_json::Value;

use super::{export, rows};
use crate::support::{Fields, Program, Recording, c_program};

/// A file as RCP's readers take it apart.
pub struct Atp {
    pub header: Vec<String>,
    /// In order, each with its threads' lines.
    pub sections: Vec<(String, BTreeMap<i64, Vec<String>>)>,
}

impl Atp {
    pub fn parse(text: &str) -> Self {
        assert!(!text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
        let mut lines = text.lines().map(String::from).peekable();
        let header =
            std::iter::from_fn(|| lines.next_if(|line| !line.starts_with("====="))).collect();
        let mut sections = Vec::new();
        while let Some(title) = lines.next() {
            let mut threads = BTreeMap::new();
            while let Some(tid) = lines.next_if(|line| !line.starts_with("=====")) {
                let count = lines.next().unwrap().parse().unwrap();
                threads.insert(
                    tid.parse().unwrap(),
                    (0..count).map(|_| lines.next().unwrap()).collect(),
                );
            }
            sections.push((title, threads));
        }
        Self { header, sections }
    }

    pub fn api_lines(&self) -> Vec<&String> {
        self.sections[0].1.values().flatten().collect()
    }
}

fn padded(fields: &[(&dyn std::fmt::Display, usize)]) -> String {
    fields.iter().map(|(value, width)| format!("{:<width$}", value.to_string())).collect()
}

fn host_fields(id: u32, call: &Value) -> String {
    padded(&[(&id, 5), (&call.text("name"), 45), (&call["start_ns"], 21), (&call["end_ns"], 21)])
}

#[test]
fn the_file_of_a_known_program_is_right_field_by_field() {
    let recording = Recording::of(&c_program("exported").args(&["one", "two"]));
    export(&recording.trace, "atp", &recording.folder);
    let atp = Atp::parse(&recording.folder.read("atp"));
    let shown = |name| recording.run.shown(name).as_str().unwrap().to_owned();
    let number = |name| recording.run.shown(name).as_i64().unwrap();

    let release = Program::new("uname").arg("-r").succeed().stdout;
    let device = |rest: &str| format!("Device {} {rest}", shown("device_name"));
    let starts = [
        "TraceFileVersion=3.2".into(),
        concat!("ProfilerVersion=", env!("CARGO_PKG_VERSION")).into(),
        "Application=/".into(),
        "ApplicationArgs=one two".into(),
        format!("WorkingDirectory={}", shown("folder")),
        "UserTimer=False".into(),
        format!("OS Version=Linux Build {}.", release.split('.').next().unwrap()),
        "DisplayName=exported".into(),
        "CLExcludedAPIs=".into(),
        device("Platform Vendor = The pocl project"),
        device("Platform Name = Portable Computing Language"),
        device("Platform Version = OpenCL "),
        device(&format!("CLDriver Version = {}", shown("driver"))),
        device("CLRuntime Version = OpenCL "),
        device("NumberAppAddressBits = 64"),
    ];
    assert_eq!(atp.header.len(), starts.len());
    atp.header
        .iter()
        .zip(&starts)
        .for_each(|(line, start)| assert!(line.starts_with(start), "{line}"));
    let titles = ["ocl API Trace", "ocl Timestamp", "ocl Stack Trace", "Perfmarker"]
        .map(|it| format!("====={it} Output====="));
    assert!(atp.sections.iter().map(|(title, _)| title).eq(&titles));

    let (main, second) = (number("getpid()"), number("second_tid"));
    let mut calls = recording.trace.calls();
    calls.dedup_by(|one, other| {
        one["name"] == "clGetEventInfo" && other["name"] == "clGetEventInfo"
    });
    let ops = recording.trace.device_ops();
    let of_thread = |tid: i64| calls.iter().filter(move |call| call["tid"] == tid);
    for tid in [main, second] {
        let [api, times, stacks] = [0, 1, 2].map(|section| &atp.sections[section].1[&tid]);
        assert_eq!([api.len(), times.len(), stacks.len()], [of_thread(tid).count(); 3]);
        for (index, call) in of_thread(tid).enumerate() {
            let name = call.text("name");
            let (_, arguments) = api[index].split_once(&format!(" = {name} ( ")).unwrap();
            assert_eq!(
                arguments.split(';').count(),
                call["args"].as_object().unwrap().len(),
                "{arguments}"
            );
            assert_eq!(times[index][5..92], host_fields(0, call)[5..]);
            assert_eq!(stacks[index].split('\t').next().unwrap(), name);
        }
    }

    // A thread's nth call of a function, with its API, timestamp and stack lines.
    let find = |tid: i64, name: &str, nth: usize| {
        let (index, call) =
            of_thread(tid).enumerate().filter(|(_, call)| call["name"] == name).nth(nth).unwrap();
        (call, [0, 1, 2].map(|section| atp.sections[section].1[&tid][index].as_str()))
    };
    let (queue, context, kernel, buffer) =
        (shown("s.queue"), shown("s.context"), shown("s.add"), shown("s.buffer"));
    let line = |name, nth| find(main, name, nth).1[0];
    assert!(line("clCreateBuffer", 0).starts_with(&format!(
        "{buffer} = clCreateBuffer ( {context};CL_MEM_COPY_HOST_PTR;4096;0x"
    )));
    assert_eq!(line("clCreateKernel", 0).split_once(';').unwrap().1, "\"add\";[CL_SUCCESS] )");
    assert_eq!(
        line("clEnqueueNDRangeKernel", 30),
        format!(
            "CL_SUCCESS = clEnqueueNDRangeKernel ( {queue};{kernel};2;NULL;[32,4];NULL;0;NULL;NULL )"
        )
    );
    assert!(line("clEnqueueReadBuffer", 0).starts_with(&format!(
        "CL_INVALID_VALUE = clEnqueueReadBuffer ( {queue};{buffer};CL_TRUE;4096;4096;"
    )));
    assert!(
        line("clGetEventInfo", 0).ends_with(
            "CL_EVENT_COMMAND_EXECUTION_STATUS;4;[CL_SUBMITTED];NULL ) /*5 consecutive calls*/"
        ),
        "{}",
        line("clGetEventInfo", 0)
    );

    let sizes = |name: &str, global: &str, local: &str| {
        format!("{name}      {{{global}}}     {{{local}}}        ")
    };
    let add = |global, local| format!("{kernel:<25}{}", sizes("add", global, local));
    let negate = find(main, "clEnqueueNDRangeKernel", 31).0["args"].text("kernel");
    for (name, nth, id, kind, command, tail) in [
        ("clEnqueueNDRangeKernel", 0, 66, 4592, "NDRANGE_KERNEL", add("1024", "64")),
        ("clEnqueueNDRangeKernel", 30, 66, 4592, "NDRANGE_KERNEL", add("32,4", "NULL")),
        (
            "clEnqueueNDRangeKernel",
            31,
            66,
            4592,
            "NDRANGE_KERNEL",
            format!("{negate:<25}{}", sizes("negate", "1024", "64")),
        ),
        ("clEnqueueTask", 0, 67, 4593, "TASK", add("1", "1")),
        ("clEnqueueWriteBuffer", 2, 54, 4596, "WRITE_BUFFER", format!("{:<20}", 4096)),
        ("clEnqueueFillBuffer", 0, 101, 4615, "FILL_BUFFER", format!("{:<20}", 64)),
        ("clEnqueueMarkerWithWaitList", 0, 104, 4606, "MARKER", String::new()),
    ] {
        let (call, [_, found, _]) = find(main, name, nth);
        let op = ops.iter().find(|op| op["launch_start_ns"] == call["start_ns"]).unwrap();
        let times = ["queued_ns", "submitted_ns", "start_ns", "end_ns"]
            .map(|key| op[key].as_i64().unwrap_or(0));
        assert!(nth != 31 || times == [0; 4]);
        let command = padded(&[(&kind, 8), (&format!("CL_COMMAND_{command}"), 40)]);
        let times: String = times.iter().map(|time| format!("{time:<21}")).collect();
        let place =
            padded(&[(&0, 10), (&queue, 25), (&0, 10), (&context, 25), (&"CPU_Device", 30)]);
        assert_eq!(found, host_fields(id, call) + &command + &times + &place + &tail);
    }
    for (name, id) in [("clGetPlatformIDs", 0), ("clFinish", 51), ("clEnqueueReadBuffer", 52)] {
        let (call, [_, found, _]) = find(main, name, 0);
        assert_eq!(found, host_fields(id, call));
    }
    let fields: Vec<_> =
        find(second, "clEnqueueNDRangeKernel", 0).1[1].split_whitespace().collect();
    assert_eq!([fields[10], fields[12]], ["1", "1"], "the second queue and context");

    let site: Vec<_> = find(main, "clEnqueueNDRangeKernel", 30).1[2].split('\t').collect();
    assert_eq!(site[..3], ["clEnqueueNDRangeKernel", "main", &number("__LINE__ - 1").to_string()]);
    assert!(site[3].ends_with("/exported.c"));

    let ranges = rows(&recording.trace, "SELECT start_ns, end_ns FROM ranges ORDER BY start_ns");
    let expected = ranges.chunks(2).flat_map(|pair| {
        [
            format!("clBeginPerfMarker one&nbsp;step {} Default", pair[0]["start_ns"]),
            format!(
                "clBeginPerfMarker =1+1&nbsp;\"a\",'b'\\\\n\\u{{1b}}[2J\u{fffd}é {} Default",
                pair[1]["start_ns"]
            ),
            format!("clEndPerfMarker {}", pair[1]["end_ns"]),
            format!("clEndPerfMarker {}", pair[0]["end_ns"]),
        ]
    });
    let markers = atp.sections[3].1[&main]
        .iter()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    assert_eq!(markers.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn each_process_gets_a_file_with_all_its_calls() {
    let program = Program::shell("unset TALLY; echo | \"$1\" 3000; echo | \"$1\" 5")
        .running(&c_program("flood"));
    let recording = Recording::of(&program);
    recording.trace.output(&["export", "--format", "atp", "-o", &recording.folder.path("run.atp")]);
    let pids = recording.run.all_shown("getpid()");
    for (name, pid) in [("run.atp".into(), &pids[0]), (format!("run.{}.atp", pids[1]), &pids[1])] {
        let atp = Atp::parse(&recording.folder.read(&name));
        let calls = recording.trace.calls().into_iter().filter(|call| call["pid"] == *pid);
        let names = atp.api_lines().into_iter().map(|line| line.split(' ').nth(2).unwrap());
        assert!(names.eq(calls.map(|call| call.text("name").to_owned())));
    }
}

#[test]
fn host_counters_follow_each_host_time() {
    let session = crate::support::Session::new();
    let run = session.command(&["--counters", "page-faults"], &c_program("workload")).run();
    if run.stderr.contains("cannot count") {
        // Past the harness, which would hide it.
        return writeln!(std::io::stderr(), "NOT CHECKED: this machine allows no counters")
            .unwrap();
    }
    let atp = Atp::parse(&session.trace.output(&["export", "--format", "atp", "-o", "-"]));
    let call = &session.trace.calls()[0];
    let counted = |time: &str, value: &str| {
        format!("{:<21} {{ {:<21} }} ", call.int(time), call["counters"]["page-faults"].int(value))
    };
    assert_eq!(
        atp.sections[1].1[&call.int("tid")][0][50..],
        counted("start_ns", "before") + &counted("end_ns", "after")
    );
}
