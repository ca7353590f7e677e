"""Named stretches of time, and moments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, SupportsFloat, TypeVar, cast

from . import _agent

Function = TypeVar("Function", bound=Callable[..., Any])


def _encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(
            f'a name must be a str, not {type(name).__name__}: write range("name")'
        )
    return name.encode("utf-8", "replace")


class range:
    """A named range, as a context manager or a decorator.

    Device work that is launched inside it belongs to it, even when it runs later. Metrics, such
    as `flops` and `bytes`, say how much work that is, and add up in `acceltrace tree`.
    """

    __slots__ = ("_metrics", "_name")

    def __init__(self, name: str, /, **metrics: SupportsFloat) -> None:
        # Checked with no recording too, so that recording a program never makes it fail.
        self._name = _encode(name)
        self._metrics = [(_encode(key), float(value)) for key, value in metrics.items()]

    def __enter__(self) -> None:
        if (agent := _agent.agent) is not None:
            agent.push(id(self), self._name, len(self._name))
            for key, value in self._metrics:
                agent.metric(key, len(key), value)

    def __exit__(self, *_exception: object) -> None:
        if (agent := _agent.agent) is not None:
            agent.pop(id(self))

    def __call__(self, function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generated(*args: Any, **kwargs: Any) -> Any:
            with self:
                return (yield from function(*args, **kwargs))

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = awaited
        elif inspect.isgeneratorfunction(function):
            wrapper = generated
        return cast(Function, functools.wraps(function)(wrapper))


def mark(name: str) -> None:
    """Marks this moment."""
    encoded = _encode(name)
    if (agent := _agent.agent) is not None:
        agent.mark(encoded, len(encoded))
