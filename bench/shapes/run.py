"""Records a build of shapes.c in each shape, and times every command on each trace.

It needs only Python, so that it also runs on a machine with a GPU and no Rust.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

SHAPES = "plain waits kernels queues threads churn stacks arrays deep names memory failures"
FORMATS = "perfetto chrome atp hatchet folded parquet sqlite csv html"
BY_NAME = "SELECT name, count(*), sum(duration_ns) FROM device_ops GROUP BY name"
COMMANDS = {
    "summary": ["summary"],
    "tree": ["tree"],
    "tree/stack": ["tree", "--by", "stack"],
    "gaps": ["gaps"],
    "check": ["check"],
    "diff": ["diff", "{trace}"],
    "print": ["print"],
    "jsonl": ["print", "--format", "jsonl"],
    "query": ["query", "--sql", BY_NAME],
    **{name: ["export", "--format", name, "-o", "{out}"] for name in FORMATS.split()},
    "view": ["view"],
}
PATIENCE_S = 120


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def finish(process: subprocess.Popen[bytes], started: float, statuses: set[int]) -> Cost:
    """The peak is of the largest process, and never less than this script's own."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise SystemExit(f"{process.args!r} ended with {process.returncode}")
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)


def run(words: list[str], output: Path | str = os.devnull) -> Cost:
    started, patient = time.monotonic(), ["timeout", str(PATIENCE_S), *words]
    with open(output, "wb") as file:
        process = subprocess.Popen(patient, stdout=file, stderr=subprocess.DEVNULL)
    return finish(process, started, {0, 1} if words[1] == "check" else {0})


def view(words: list[str]) -> Cost:
    """Asks what the page would: the whole timeline, and every part of the report."""
    started = time.monotonic()
    server = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert server.stdout is not None
    address = server.stdout.readline().decode().strip()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(route: str) -> bytes:
        return bytes(direct.open(address + route, timeout=PATIENCE_S).read())

    try:
        outline = json.loads(get("outline"))
        first, last = outline["extent"]
        picture = f"picture?from={first}&to={last}&resolution={(last - first) // 1000}"
        while json.loads(get(picture + "&first_track=0&last_track=30"))["pending"]:
            pass
        for part in outline["parts"]:
            get(part)
    finally:
        server.terminate()
    return finish(server, started, {0, -15})


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def ask(options: argparse.Namespace, sql: str, trace: Path) -> bytes:
    query = [options.acceltrace, "query", "--format", "csv", "--sql", sql, str(trace)]
    return subprocess.run(query, check=True, capture_output=True).stdout


def record(options: argparse.Namespace, shape: str, trace: Path) -> None:
    program, said = [*options.program, shape, str(options.count)], trace.with_suffix(".out")
    command = [options.acceltrace, "record", "--force", "-o", str(trace), *options.record.split()]
    # The first run also fills the runtime's cache of kernels.
    plain = min(run(program) for _ in range(2))
    traced = min(run([*command, "--", *program], said) for _ in range(2))
    launched = int(said.read_text())
    sql = (
        "SELECT (SELECT count(*) FROM calls), count(*), sum(kind IN ('kernel', 'fill') AND end_ns)"
        " FROM device_ops"
    )
    calls, operations, timed = map(int, ask(options, sql, trace).split()[-1].split(b","))
    events = calls + operations
    added_ns = (traced.cpu_seconds - plain.cpu_seconds) / events * 1e9
    row(
        shape,
        events,
        f"{plain.seconds:.2f}",
        f"{traced.seconds:.2f}",
        f"{added_ns:.0f}",
        f"{traced.peak_mb - plain.peak_mb:.0f}",
        f"{trace.stat().st_size / events:.1f}",
        launched - timed,
    )


def read(options: argparse.Namespace, name: str, trace: Path) -> str:
    if name == "atp" and b"opencl" not in ask(options, "SELECT DISTINCT api FROM calls", trace):
        return "-"
    with tempfile.TemporaryDirectory(dir=trace.parent) as folder:
        words = [it.format(trace=trace, out=Path(folder, "out")) for it in COMMANDS[name]]
        cost = (view if name == "view" else run)([options.acceltrace, *words, str(trace)])
    return f"{cost.seconds:.2f}, {cost.peak_mb:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acceltrace", default=shutil.which("acceltrace"))
    parser.add_argument("--count", type=int, default=200_000, help="about how many kernels")
    parser.add_argument("--shapes", default=SHAPES)
    parser.add_argument("--commands", default=" ".join(COMMANDS))
    parser.add_argument("--record", default="", help="more options for `record`")
    parser.add_argument("folder", type=Path, help="for the traces")
    parser.add_argument("program", nargs="*", help="with none, the folder's traces are only read")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    traces = {shape: options.folder / f"{shape}.actrace" for shape in options.shapes.split()}
    if options.program:
        added = ["added CPU ns an event", "added MB", "bytes an event"]
        head("shape", "events", "untraced s", "traced s", *added, "kernels not timed")
        for shape, trace in traces.items():
            record(options, shape, trace)
    head("seconds, MB", *traces)
    for name in options.commands.split():
        row(name, *(read(options, name, trace) for trace in traces.values()))


if __name__ == "__main__":
    main()
