"""The agent that `acceltrace record` puts in the process."""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Callable
from typing import cast


def _built_in(library: ctypes.CDLL, index: int) -> Callable[..., None]:
    """One of the agent's functions that Python calls as it does its own."""
    api, address, value = ctypes.pythonapi, ctypes.c_void_p, ctypes.py_object
    needed = (api.PyBytes_AsStringAndSize, api.PyFloat_AsDouble, api.Py_IncRef)
    table = (address * len(needed))(*(ctypes.cast(function, address) for function in needed))
    find = ctypes.PYFUNCTYPE(address, address, ctypes.c_size_t)(
        ("acceltrace_python_method", library)
    )
    make = ctypes.PYFUNCTYPE(value, address, value, address)(("PyCFunction_NewEx", api))
    return cast("Callable[..., None]", make(find(table, index), value(None), None))


class Agent:
    """The agent's functions, called with the GIL held, since they take nanoseconds."""

    def __init__(self, library: ctypes.CDLL) -> None:
        text = (ctypes.c_char_p, ctypes.c_size_t)
        self.push, self.metric, self.pop, self.mark = (_built_in(library, it) for it in range(4))
        self.set_paused = library.acceltrace_set_paused
        self.is_recording = library.acceltrace_is_recording
        # These two wait for the GPU, whose host callbacks may need the GIL.
        self.attach = ctypes.CFUNCTYPE(ctypes.c_int, *text)(("acceltrace_attach", library))
        self.detach = ctypes.CFUNCTYPE(None)(("acceltrace_detach", library))


def _find() -> Agent | None:
    try:
        process = ctypes.PyDLL(None)
    except (AttributeError, OSError, TypeError):
        return None
    try:
        return Agent(process) if hasattr(process, "acceltrace_is_recording") else None
    except AttributeError as error:
        remedy = "Install the package and the command from the same release"
        warnings.warn(f"acceltrace's ranges are not recorded: {error}. {remedy}", stacklevel=2)
        return None


agent = _find()


def load(path: str) -> Agent:
    """Loads the agent, unless the process has it."""
    global agent
    if agent is None:
        # Global, since that is how it hears of libraries that are loaded later.
        agent = Agent(ctypes.PyDLL(path, mode=ctypes.RTLD_GLOBAL))
    return agent
