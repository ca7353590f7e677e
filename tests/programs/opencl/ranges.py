"""Ranges from the Python packages, in the scenario that the first argument names."""

import asyncio
import contextlib
import os
import sys

import acceltrace
from device import add, arguments, negate, queue


@acceltrace.range("layer", flops=1e6, bytes=4096)
def layer(times):
    """Adds."""
    for _ in range(times):
        add(*arguments)
    return times


def metrics():
    for _ in range(2):
        with acceltrace.range("step", tokens=5):
            print(layer(3), layer.__name__, layer.__doc__)
            with acceltrace.range("update", flops=500):
                negate(*arguments)
                add(*arguments)
        acceltrace.mark("stepped")
    with contextlib.suppress(KeyError), acceltrace.range("failing"):
        raise KeyError
    negate(*arguments)


@acceltrace.range("batches", rows=7)
def batches():
    try:
        while True:
            add(*arguments)
            print("sent", (yield "batch"))
    except KeyError:
        yield "caught"
    finally:
        print("closed")


@acceltrace.range("stream")
async def stream():
    try:
        for item in range(3):
            await asyncio.sleep(0)
            add(*arguments)
            yield item
    finally:
        print("stream closed")


@acceltrace.range("task")
async def task():
    await asyncio.sleep(0)
    add(*arguments)
    return "result"


async def consume():
    async for item in stream():
        print(item)
        negate(*arguments)
    cut_short = stream()
    await cut_short.asend(None)
    await cut_short.aclose()


async def together():
    print(await asyncio.gather(task(), task(), consume()))


def suspended():
    source = batches()
    print(next(source))
    negate(*arguments)
    print(source.send(1), source.throw(KeyError()))
    source.close()
    asyncio.run(together())


@acceltrace.range("worker")
async def worker(name, kernel):
    with acceltrace.range(name):
        for _ in range(2):
            await asyncio.sleep(0)
            kernel(*arguments)
    await asyncio.sleep(0)
    kernel(*arguments)


def interleaved():
    async def both():
        await asyncio.gather(worker("a", add), worker("b", negate))

    asyncio.run(both())


@acceltrace.range("items")
async def items():
    with acceltrace.range("inner"):
        for _ in range(3):
            add(*arguments)
            yield


def holder():
    with acceltrace.range("held"):
        yield


@acceltrace.range("starter")
def starter():
    held = holder()
    next(held)
    yield held
    add(*arguments)


def handed_on():
    async def drain():
        async for _ in items():
            negate(*arguments)

    asyncio.run(drain())
    for held in starter():
        held.close()


def paused():
    for index in range(4):
        (acceltrace.start if index == 2 else acceltrace.stop)()
        layer(2)


def hostile():
    name = 'a"b\n\x1b[2J;\0\udcff'
    with acceltrace.range(name, **{name: 1, "count": 2, "nan": float("nan")}):
        add(*arguments)


def forked():
    with acceltrace.range("parent"):
        if (child := os.fork()) == 0:
            with acceltrace.range("child"):
                acceltrace.mark("forked")
            os._exit(0)
        os.waitpid(child, 0)


def nvidia():
    import nvtx

    with nvtx.annotate("outer", color="blue"):
        nvtx.mark("moment", domain="library")
        nvtx.annotate("inner", domain="library", category="work", payload=3)(add)(*arguments)
    started = nvtx.start_range("free")
    negate(*arguments)
    nvtx.end_range(started)


globals()[sys.argv[1]]()
queue.finish()
