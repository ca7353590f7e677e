"""Compares the probe's stacks with sys._getframe. Arguments: the probe, a library, a scenario."""

# ruff: noqa: S102

import asyncio
import ctypes
import gc
import json
import os
import sys
import threading
import time

SITE, FULL = 0, 1
probe = ctypes.CDLL(sys.argv[1])  # Calls through a CDLL release the GIL.
probe.probe_describe.restype = ctypes.c_char_p
compared = []


def describe(stack_id):
    return json.loads(probe.probe_describe(stack_id))


def python_frames(stack):
    return [
        (f["code"]["file"].encode("latin1"), f["code"]["name"].encode("latin1"), f["line"])
        for f in stack["frames"]
        if "code" in f
    ]


def truth():
    frame, frames = sys._getframe(1), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append((os.fsencode(code.co_filename), name.encode(), frame.f_lineno or 0))
        frame = frame.f_back
    return frames


def check(*_):
    for mode in SITE, FULL:
        stack, expected = describe(probe.probe_take(mode)), truth()
        found = python_frames(stack)
        assert found == expected[: len(found)], (found, expected)
        assert len(found) >= min(len(expected), 250), (found, expected)
        if mode == SITE:
            assert len(stack["frames"]) == len(found)
            assert stack["truncated"] or found == expected
            assert not stack["truncated"] or len(expected) > 250
    compared.append(expected[1])


def recurse(depth):
    return recurse(depth - 1) if depth else check()


def calls():
    for depth in 0, 1, 40, 251, 252, 253, 300:
        recurse(depth)
    sorted([1], key=check)
    [check() for _ in range(2)]
    try:
        raise ValueError
    except ValueError:
        check()


def generators():
    def inner():
        yield check()
        try:
            yield check()
        finally:
            check()

    def outer():
        yield from inner()

    async def task():
        await asyncio.sleep(0)
        check()

    for _ in range(50):
        list(outer())
    unfinished = outer()
    next(unfinished), next(unfinished)
    unfinished.close()
    asyncio.run(task())


def constructors():
    class Thing:
        def __init__(self):
            check()

        def __del__(self):
            check()

    # Often enough for the call to be specialised, which is what brings the shim frame.
    for _ in range(200):
        Thing()


def threads():
    def spin():
        while not done:
            compile("x = 1", "spin", "exec")

    done = False
    sys.setswitchinterval(1e-5)
    busy = threading.Thread(target=spin)
    workers = [threading.Thread(target=work) for work in (calls, generators, constructors)]
    for thread in [busy, *workers]:
        thread.start()
    for worker in workers:
        worker.join()
    done = True
    busy.join()


def reuse():
    templates = [
        lambda n: ("def f(): check()\nf()", f"/{n:03}/a/long/name/of/a/file.py"),
        lambda n: (f"def f{n:03}(): check()\nf{n:03}()", "same.py"),
        lambda n: ("pass" + "\n" * (n + 1) + "check()", "same.py"),
    ]
    for template in templates:
        addresses = set()
        for n in range(100):
            code, scope = compile(*template(n), "exec"), {"check": check}
            addresses.add(id(code))
            exec(code, scope)
            scope.clear()
            del code
            gc.collect()  # Free-threaded builds free code only here.
        assert len(addresses) < 100, "no address was reused"


def names():
    class Text(str):
        pass

    for file in "", "é.py", "数.py", "🐍.py", "bad\udcff.py", 'a"\n\x1b.py', "x" * 3000:
        exec(compile("def naïve_数(): check()\nnaïve_数()", file, "exec"))
    exec(compile("check()", "", "exec").replace(co_filename=Text("subclass.py")))


def lines():
    long_line = "x = [" + "id, " * 400 + "check()]\n"
    backwards = "max(\n" + "\n" * 300 + "[1], key=check)\n"
    exec(compile((long_line + "\n" * 5000 + backwards + "check()\n") * 3, "lines.py", "exec"))


def merged():
    library = ctypes.CDLL(sys.argv[2])
    callback = ctypes.CFUNCTYPE(None)
    order = []

    def innermost():
        for frame in describe(probe.probe_take(FULL))["frames"]:
            if "code" in frame:
                order.append(frame["code"]["name"].split(".")[-1])
            elif frame["module"]["path"] == sys.argv[2]:
                order.append("C")
            elif "libffi" in frame["module"]["path"] or "_ctypes" in frame["module"]["path"]:
                order.extend(["ffi"] * (order[-1:] != ["ffi"]))

    def inner():
        innermost()

    def middle():
        library.library_call(callback(inner))

    library.library_call(callback(middle))
    across = ["ffi", "C", "C", "ffi"]
    expected = ["ffi", "innermost", "inner", *across, "middle", *across, "merged", "<module>"]
    assert order == expected, order
    compared.append(order)


def shutdown():
    # A daemon thread goes on taking stacks while the interpreter frees its frames.
    threading.Thread(target=probe.probe_take_for_ever, args=(SITE,), daemon=True).start()
    check()
    time.sleep(0.05)


def failed(error):
    sys.excepthook(error.exc_type, error.exc_value, error.exc_traceback)
    os._exit(1)


threading.excepthook = sys.unraisablehook = failed
globals()[sys.argv[3]]()
print(len(compared))
