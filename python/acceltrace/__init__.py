"""Recordings, ranges and marks for acceltrace. Outside a recording, the last two do nothing."""

from ._ranges import mark, range
from ._record import RecordingError, record
from ._steering import start, stop

__all__ = ["RecordingError", "mark", "range", "record", "start", "stop"]
