"""Calls from a second thread. A comment in brackets names its line for the tests."""

import json
import sys
import threading

import pyopencl as cl
from device import add, arguments, buffer, items, queue


def frames():
    frame, found = sys._getframe(1), []
    while frame:
        found.append({"file": frame.f_code.co_filename, "line": frame.f_lineno})
        frame = frame.f_back
    return found


def step():
    add(*arguments)  # [launch]
    cl.enqueue_copy(queue, items, buffer)  # [copy]
    return queue.finish() or frames()  # [wait]


def train():
    # Through native code and back, for a merged stack to show.
    [stack] = map(lambda _: step(), [0])  # noqa: C417
    print(json.dumps(stack))


thread = threading.Thread(target=train)
thread.start()
# The main thread keeps asking for the GIL.
while thread.is_alive():
    pass
