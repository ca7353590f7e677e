"""Blurs 50 frames with gputools. docs/tutorial.md finds its waste, and `--mended` mends it."""

import functools
import sys

import gputools
import numpy as np


@functools.cache
def build_once(path: str, *options: str) -> gputools.OCLProgram:
    return gputools.OCLProgram(path, build_options=list(options))


if "--mended" in sys.argv:
    convolution = sys.modules["gputools.convolve.convolve_sep"]
    convolution.OCLProgram = lambda path, build_options: build_once(path, *build_options)

frames = np.random.default_rng(0).random((50, 512, 512), np.float32)
blurred = [gputools.gaussian_filter(frame, sigma=2) for frame in frames]
print(np.sum(blurred))
