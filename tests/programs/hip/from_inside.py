"""Records two stretches of itself, on the HIP runtime that it is given."""

import ctypes
import os
import sys

import acceltrace

hip = ctypes.CDLL(sys.argv[1])
# Looked up before any recording, so no wrapper ever sees their calls.
launch, set_device = hip.hipModuleLaunchKernel, hip.hipSetDevice
synchronize, last_error = hip.hipDeviceSynchronize, hip.hipGetLastError


def work(kernels: int) -> None:
    print(f"status={set_device(9)}")
    for _ in range(kernels):
        print(f"status={launch(b'tick', 3, 1, 1, 32, 1, 1, 0, None, None, None)}")  # site: tick
    print(f"status={set_device(8)}")
    print(f"status={last_error()}")
    print(f"status={synchronize()}")


seen: list[int] = []
on_call = ctypes.CFUNCTYPE(None, ctypes.c_uint)(seen.append)
if "WITH_ROCTRACER" in os.environ:
    ctypes.CDLL("libroctracer64.so.4").roctracer_enable_domain_callback(3, on_call, None)

synchronize()
for kernels in 2, 3:
    with acceltrace.record(f"{kernels}.actrace"):
        work(kernels)
    launch(b"unseen", 1, 1, 1, 1, 1, 1, 0, None, None, None)
    synchronize()
# The entries and exits of 18 calls.
assert len(seen) == (36 if "WITH_ROCTRACER" in os.environ else 0), len(seen)
