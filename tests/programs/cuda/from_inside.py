"""Records two stretches of itself, on the stand-in driver in the folder that it is given."""

import ctypes
import sys

import acceltrace

driver = ctypes.CDLL(f"{sys.argv[1]}/libcuda.so.1")
driver.cuInit(0)
# Looked up before any recording, so no wrapper ever sees its calls.
launch_kernel = driver.cuLaunchKernel


def launch(times: int) -> None:
    for _ in range(times):
        launch_kernel(b"tick", 1, 1, 1, 1, 1, 1, 0, None, None, None)  # site: tick


def refused(path: str) -> None:
    try:
        with acceltrace.record(path):
            pass
    except acceltrace.RecordingError as error:
        print(error)


for kernels in 2, 3:
    launch(5)
    with acceltrace.record(f"{kernels}.actrace"), acceltrace.range("cell"):
        launch(kernels)
        refused("nested.actrace")
launch(5)
refused("2.actrace")
