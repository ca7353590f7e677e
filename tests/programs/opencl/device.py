"""A pyopencl queue with two kernels, for the scripts beside this one."""

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void add(global int *x) { x[get_global_id(0)] += 1; }
kernel void negate(global int *x) { x[get_global_id(0)] *= -1; }
"""

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
items = np.zeros(1024, dtype=np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=items)
add, negate = program.add, program.negate
arguments = (queue, items.shape, (64,), buffer)
