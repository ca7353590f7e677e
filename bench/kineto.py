"""Writes a file as the PyTorch profiler does, of a made-up training run: kineto.py FILE MEGABYTES

Each operator launches one kernel. Times are whole microseconds, which other readers round to.
"""

import json
import random
import sys
from collections.abc import Iterator
from itertools import count

PID, STREAM = 4242, 7
OPERATORS = ["add", "mul", "addmm", "gelu", "softmax", "layer_norm", "dropout", "bmm"]
Event = dict[str, object]


def span(category: str, name: str, start: int, length: int, args: Event) -> Event:
    pid, tid = (0, STREAM) if category == "kernel" else (PID, PID)
    where = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
    return {**where, "ts": float(start), "dur": float(length), "args": args}


def events() -> Iterator[list[Event]]:
    chance = random.Random(1)
    host = device = 1_419_247_000_000
    for number in count(1):
        operator, rows = chance.choice(OPERATORS), chance.randrange(1, 512)
        ids: Event = {"External id": number, "correlation": number}
        inputs: Event = {
            "External id": number,
            "Input type": ["c10::BFloat16", "c10::BFloat16", "Scalar"],
            "Input Dims": [[1, rows, 512], [1, rows, 512], []],
            "Ev Idx": number,
        }
        on_device: Event = {
            "device": 0,
            "context": 1,
            "stream": STREAM,
            "registers per thread": 24,
            "shared memory": 0,
            "grid": [rows, 1, 1],
            "block": [128, 1, 1],
        }
        kernel = f"void at::native::{operator}_kernel<{rows % 8}, c10::BFloat16>(int, char*)"
        start, length = max(device + 1, host + 9), chance.randrange(2, 30)
        flow: Event = {"cat": "ac2g", "name": "ac2g", "id": number}
        yield [
            span("cpu_op", f"aten::{operator}", host, 12, inputs),
            span("cuda_runtime", "cudaLaunchKernel", host + 4, 5, {**ids, "cbid": 211}),
            {**flow, "ph": "s", "pid": PID, "tid": PID, "ts": float(host + 4)},
            span("kernel", kernel, start, length, {**ids, **on_device}),
            {**flow, "ph": "f", "pid": 0, "tid": STREAM, "ts": float(start), "bp": "e"},
        ]
        host, device = host + chance.randrange(13, 30), start + length


def main(path: str, size: int) -> None:
    with open(path, "w", encoding="ascii") as file:
        written = file.write('{"schemaVersion": 1, "distributedInfo": {"rank": 0},\n')
        separator = '"traceEvents": [\n'
        for group in events():
            written += file.write(separator + ",\n".join(map(json.dumps, group)))
            separator = ",\n"
            if written >= size:
                break
        file.write("\n]}\n")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) * 1_000_000)
