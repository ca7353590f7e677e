"""Times takes under 40 Python frames, each of another function and from another file."""

# ruff: noqa: S102

import ctypes
import sys

probe = ctypes.CDLL(sys.argv[1])
probe.probe_time.restype = ctypes.c_double


def call():
    return probe.probe_time(0, 2000)


for n in range(38):
    source = "class Layer:\n def forward(x=0):\n  y = [x, x]\n  z = len(y) + 1\n  return inner()"
    file = f"/home/user/project/.venv/lib/python3/site-packages/package/layers/layer{n}.py"
    scope = {"inner": call}
    exec(compile(source, file, "exec"), scope)
    call = scope["Layer"].forward

best = float("inf")
for _ in range(200):
    best = min(best, call())
print(f"{'Python ' + sys.argv[2] + ', 40 frames':44} {best:9.0f} ns")
