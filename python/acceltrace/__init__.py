"""Recordings, ranges, marks, and traces as data frames."""

from ._load import Tables, load
from ._ranges import mark, range
from ._record import RecordingError, record

__all__ = ["RecordingError", "Tables", "load", "mark", "range", "record"]
