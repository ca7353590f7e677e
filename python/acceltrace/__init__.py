"""Recordings, ranges and marks, and traces as data frames.

Outside a recording, ranges, marks, `start` and `stop` do nothing.
"""

from ._load import Tables, load
from ._ranges import mark, range
from ._record import RecordingError, record
from ._steering import start, stop

__all__ = ["RecordingError", "Tables", "load", "mark", "range", "record", "start", "stop"]
