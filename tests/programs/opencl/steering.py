"""A program that steers its own recording, in the scenario that the first argument names."""

import os
import sys
import time

import acceltrace
from device import add, arguments, negate, queue


def start_and_stop():
    for _ in range(3):
        negate(*arguments)
        acceltrace.start()
        add(*arguments)
        acceltrace.stop()
        negate(*arguments)


def steps():
    import nvtx

    for _ in range(2):
        negate(*arguments)
        with acceltrace.range("step"):
            add(*arguments)
        with nvtx.annotate("steps"):
            negate(*arguments)
            with nvtx.annotate("step"):
                nvtx.annotate("inner")(add)(*arguments)
                add(*arguments)
            negate(*arguments)
        started = nvtx.start_range("step")
        add(*arguments)
        nvtx.end_range(started)
        negate(*arguments)


def rank():
    """Launches one kernel more than its rank, and spends LOAD seconds in a range."""
    with acceltrace.range("load"):
        time.sleep(float(os.environ.get("LOAD", "0")))
    for _ in range(1 + int(os.environ["OMPI_COMM_WORLD_RANK"])):
        add(*arguments)


globals()[sys.argv[1]]()
queue.finish()
