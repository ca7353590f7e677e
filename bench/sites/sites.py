"""Runs the waits of sites.c under 40 Python frames, each of another function and another file.

sites.py LIBRARY REPORT COUNT
"""

# ruff: noqa: S102

import ctypes
import os
import sys

library, report, count = sys.argv[1:]


def call():
    ctypes.CDLL(library).measure(os.fsencode(report), b"waits", ctypes.c_long(int(count)), 0)


for n in range(38):
    source = "class Layer:\n def forward(x=0):\n  y = [x, x]\n  z = len(y) + 1\n  return inner()"
    file = f"/home/user/project/.venv/lib/python3/site-packages/package/layers/layer{n}.py"
    scope = {"inner": call}
    exec(compile(source, file, "exec"), scope)
    call = scope["Layer"].forward

call()
