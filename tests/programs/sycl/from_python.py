"""Kernels through dpctl. A comment in brackets marks a line that a test looks for."""

import dpctl
import dpctl.memory
import dpctl.program
import numpy

SOURCE = """
kernel void add_one(global int *x) { x[get_global_id(0)] += 1; }
kernel void negate(global int *x) { x[get_global_id(0)] *= -1; }
"""

queue = dpctl.SyclQueue(property="in_order")
program = dpctl.program.create_program_from_source(queue, SOURCE)
memory = dpctl.memory.MemoryUSMShared(1024, queue=queue)
values = numpy.frombuffer(memory, dtype=numpy.int32)
values[:] = 10
for name in ["add_one"] * 4 + ["negate"]:
    queue.submit(program.get_sycl_kernel(name), [memory], [len(values)])  # [launch]
print(f"result={values[7]}")
