"""Ranges and marks, which do nothing outside a recording, and traces as data frames."""

from ._load import Tables, load
from ._ranges import mark, range

__all__ = ["Tables", "load", "mark", "range"]
