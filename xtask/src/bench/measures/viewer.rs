//! `view`, asked what its page would ask, from the page cache and on two cores.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::bench::harness::{Harness, Scenario};
use crate::bench::processes::{self, Pid};
use crate::bench::samples::{Samples, median};
use crate::bench::table::{Table, Target};
use crate::bench::tracer::{Kind, TRACE_FILE};

/// With one kernel for every five, these are 100 million events and 100 thousand.
const MANY_CALLS: u64 = 83_400_000;
const FEW_CALLS: u64 = 83_400;
const VIEWS: u64 = 200;
/// Blocks of two pixels, across a wide screen.
const COLUMNS: u64 = 1000;

#[derive(Deserialize)]
struct Outline {
    extent: [u64; 2],
    parts: Vec<String>,
}

#[derive(Deserialize)]
struct Picture {
    pending: u64,
}

struct Visit {
    first_screen_s: f64,
    whole_timeline_s: f64,
    view_ms: Vec<f64>,
    all_parts_s: f64,
    peak_mb: f64,
}

pub fn measure(harness: &Harness) -> Result<Table> {
    let mut table = Table::new("Viewer: 100 million calls and kernels");
    let large = visits(harness, MANY_CALLS, VIEWS)?;
    let mut row = |label, target, figure: fn(&Visit) -> Option<f64>| {
        table.row(label, target, large.each(|visit| figure(visit.as_ref()?)));
    };
    row("first screen, s", Target::AtMost(2.0), |it| Some(it.first_screen_s));
    row("whole timeline, s", Target::None, |it| Some(it.whole_timeline_s));
    row("zoom or pan, median ms", Target::None, |it| median(&it.view_ms));
    row("zoom or pan, slowest ms", Target::AtMost(100.0), |it| {
        it.view_ms.iter().copied().reduce(f64::max)
    });
    row("every part of the report, s", Target::None, |it| Some(it.all_parts_s));
    row("peak MB", Target::AtMost(1000.0), |it| Some(it.peak_mb));
    let small = visits(harness, FEW_CALLS, 0)?.each(|visit| Some(visit.as_ref()?.all_parts_s));
    table.row("100 thousand events: timeline and every part, s", Target::AtMost(0.3), small);
    table.note(
        "From the command's start to the answer's last byte, without a browser. The views are of random places \
         and scales, and are asked for while the analyses run.",
    );
    Ok(table)
}

fn visits(harness: &Harness, count: u64, views: u64) -> Result<Samples<Option<Visit>>> {
    let ours = harness.tracers.iter().find(|tracer| tracer.kind == Kind::Acceltrace);
    harness.run::<IgnoredAny>(
        ours.context("no acceltrace")?,
        Scenario { name: "mixed", count, threads: 1 },
    )?;
    harness.repeat(harness.rounds.min(3), |tracer| {
        (tracer.kind == Kind::Acceltrace).then(|| visit(harness, views)).transpose()
    })
}

fn visit(harness: &Harness, views: u64) -> Result<Visit> {
    let started = Instant::now();
    let seconds = || started.elapsed().as_secs_f64();
    let server = Server::start(harness)?;
    server.get("")?;
    let Outline { extent: [first, last], parts } = server.json("outline")?;
    server.get(parts.first().context("the report has no parts")?)?;
    let first_screen_s = seconds();

    let picture = |from: u64, length: u64| {
        let (to, resolution) = (from + length, length / COLUMNS);
        server.json::<Picture>(&format!(
            "picture?from={from}&to={to}&resolution={resolution}&first_track=0&last_track=30"
        ))
    };
    while picture(first, last - first)?.pending != 0 {}
    let whole_timeline_s = seconds();
    let view_ms = (0..views).map(|view| {
        let length = (last - first) >> (view % 20);
        let random = BuildHasherDefault::<DefaultHasher>::new().hash_one(view);
        let asked = Instant::now();
        picture(first + random % (last - first - length + 1), length)?;
        Ok(asked.elapsed().as_secs_f64() * 1e3)
    });
    let view_ms = view_ms.collect::<Result<_>>()?;
    parts.iter().try_for_each(|part| server.get(part).map(drop))?;
    let peak = processes::peak_bytes(server.child.id() as Pid).context("the server has ended")?;
    Ok(Visit {
        first_screen_s,
        whole_timeline_s,
        view_ms,
        all_parts_s: seconds(),
        peak_mb: peak / 1e6,
    })
}

struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(harness: &Harness) -> Result<Self> {
        let mut command = processes::on_two_cores(harness.acceltrace)?;
        command.arg("view").arg(harness.out().join(TRACE_FILE));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut server = Self { child, url: String::new() };
        BufReader::new(server.child.stdout.take().context("no pipe")?)
            .read_line(&mut server.url)?;
        Ok(server)
    }

    fn get(&self, route: &str) -> Result<String> {
        let url = self.url.trim().strip_prefix("http://").and_then(|url| url.split_once('/'));
        let (host, token) = url.context("`view` printed no address")?;
        let (mut stream, mut response) = (TcpStream::connect(host)?, String::new());
        stream.write_all(
            format!("GET /{token}{route} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes(),
        )?;
        stream.read_to_string(&mut response)?;
        let (head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
        ensure!(head.starts_with("HTTP/1.1 200"), "{route} gave: {response}");
        Ok(body.into())
    }

    fn json<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        Ok(serde_json::from_str(&self.get(route)?)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
