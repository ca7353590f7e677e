//! `view` and `export --format html`.

mod browser;
mod file;
mod server;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::foreign::{kineto_event, kineto_file};
use crate::support::{Folder, Program, Running, Trace, wait_until};

/// A running `view`.
struct View {
    running: Running,
    url: String,
}

impl View {
    fn of(trace: &Trace) -> Self {
        Self::start(&trace.command(&["view"]))
    }

    fn start(command: &Program) -> Self {
        let running = command.start();
        wait_until("`view` says how to stop it", || running.stderr().contains("Ctrl-C"));
        Self { url: running.stdout().trim().into(), running }
    }

    /// Its address, and the path that holds its token.
    fn place(&self) -> (&str, &str) {
        let rest = self.url.strip_prefix("http://").unwrap();
        rest.split_at(rest.find('/').unwrap())
    }

    /// The status and the body.
    fn request(&self, host: &str, target: &str) -> (u16, String) {
        let (mut stream, mut response) =
            (TcpStream::connect(self.place().0).unwrap(), String::new());
        stream
            .write_all(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    #[track_caller]
    fn get(&self, route: &str) -> Value {
        let (host, path) = self.place();
        let (status, body) = self.request(host, &format!("{path}{route}"));
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}

/// A PyTorch profiler file. Every 100 µs a range holds a launch, whose kernel runs for 30 µs from 20 µs in.
fn steps(folder: &Folder, count: u32, kernel: impl Fn(u32) -> String) -> Trace {
    let events = (0..count).flat_map(|step| {
        let (time, id) = (1000.0 + 100.0 * f64::from(step), step + 1);
        let on_device = json!({"device": 0, "stream": 7, "correlation": id});
        [
            kineto_event("user_annotation", "step", [time, 15.0], json!({})),
            kineto_event(
                "cuda_runtime",
                "cudaLaunchKernel",
                [time + 5.0, 4.0],
                json!({"correlation": id}),
            ),
            kineto_event("kernel", &kernel(step), [time + 20.0, 30.0], on_device),
        ]
    });
    Trace::at(&folder.write("steps.json", kineto_file(&events.collect::<Vec<_>>()).to_string()))
}

/// The spans of a picture, each as its start, length, name, count, busy time and trouble.
fn spans(picture: &Value) -> Vec<[u64; 6]> {
    let lanes: Vec<(u32, Vec<[u64; 6]>)> =
        serde_json::from_value(picture["lanes"].clone()).unwrap();
    lanes.into_iter().flat_map(|(_, spans)| spans).collect()
}

/// How many events they stand for, and those events' time.
fn totals(spans: &[[u64; 6]]) -> [u64; 2] {
    [3, 4].map(|field| spans.iter().map(|span| span[field]).sum())
}
