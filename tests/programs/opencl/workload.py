"""Runs 10 kernels through pyopencl: here, or in three processes of the given start method."""

import multiprocessing
import sys

import numpy as np
import pyopencl as cl

SOURCE = "kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }"


def work():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    add = cl.Program(context, SOURCE).build().add
    items = np.arange(1024, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, items.nbytes)
    cl.enqueue_copy(queue, buffer, items)
    for n in range(10):
        add(queue, items.shape, (64,), buffer, np.int32(n))
    cl.enqueue_copy(queue, items, buffer)
    # One write, so that the lines of several processes do not mix.
    sys.stdout.write(f"sum={items.sum()}\n")


def work_in_children(start_method):
    context = multiprocessing.get_context(start_method)
    children = [context.Process(target=work) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    sys.exit(any(child.exitcode for child in children))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        work_in_children(sys.argv[1])
    else:
        work()
