"""A module of its own, since Triton looks a kernel's names up among its globals."""

import triton
import triton.language as tl


@triton.jit
def add_one(data: tl.tensor) -> None:
    places = data + tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(places, tl.load(places) + 1)
