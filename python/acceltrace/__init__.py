"""Ranges and marks for acceltrace. Outside a recording they do nothing."""

from ._ranges import mark, range

__all__ = ["mark", "range"]
