"""Records itself twice, with one kernel. In the first, a forked child leaves the block too."""

import atexit
import os
import sys

import acceltrace

with acceltrace.record("first.actrace"):
    from device import add, arguments, queue

    add(*arguments)
    queue.finish()
    if os.fork() == 0:
        # Not through the runtime's exit handlers, whose threads the child lacks.
        atexit.register(os._exit, 0)
        sys.exit()
    os.wait()
    add(*arguments)
    queue.finish()

with acceltrace.record("second.actrace"):
    add(*arguments)
    queue.finish()
