"""The agent that `acceltrace record` puts in the process."""

from __future__ import annotations

import ctypes


class Agent:
    """The agent's functions, called with the GIL held, since they take nanoseconds."""

    def __init__(self, library: ctypes.CDLL) -> None:
        text = (ctypes.c_char_p, ctypes.c_size_t)
        self.push = library.acceltrace_range_push
        self.push.argtypes = [ctypes.c_uint64, *text]
        self.metric = library.acceltrace_range_metric
        self.metric.argtypes = [*text, ctypes.c_double]
        self.pop = library.acceltrace_range_pop
        self.pop.argtypes = [ctypes.c_uint64]
        self.mark = library.acceltrace_mark
        self.mark.argtypes = text
        self.set_paused = library.acceltrace_set_paused
        self.is_recording = library.acceltrace_is_recording
        # These two wait for the GPU, whose host callbacks may need the GIL.
        self.attach = ctypes.CFUNCTYPE(ctypes.c_int, *text)(("acceltrace_attach", library))
        self.detach = ctypes.CFUNCTYPE(None)(("acceltrace_detach", library))


def _find() -> Agent | None:
    try:
        return Agent(ctypes.PyDLL(None))
    except (AttributeError, OSError, TypeError):
        return None


agent = _find()


def load(path: str) -> Agent:
    """Loads the agent, unless the process has it."""
    global agent
    if agent is None:
        # Global, since that is how it hears of libraries that are loaded later.
        agent = Agent(ctypes.PyDLL(path, mode=ctypes.RTLD_GLOBAL))
    return agent
