"""Named stretches of time, and moments."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, SupportsFloat, TypeVar, cast

from . import _agent

Function = TypeVar("Function", bound=Callable[..., Any])


def _encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f'a name must be a str, not {type(name).__name__}: write range("name")')
    return name.encode("utf-8", "replace")


class range:
    """A named range, as a context manager or a decorator.

    Device work that is launched inside it belongs to it, even when it runs later. Metrics, such
    as `flops` and `bytes`, say how much work that is, and add up in `acceltrace tree`.

    On a generator or a coroutine, the range is open only while that function runs, so that what
    the thread does in between is not counted in it.
    """

    __slots__ = ("_metrics", "_name")

    def __init__(self, name: str, /, **metrics: SupportsFloat) -> None:
        # Checked with no recording too, so that recording a program never makes it fail.
        self._name = _encode(name)
        self._metrics: list[tuple[bytes, float]] = []
        for key, value in metrics.items():
            self._metrics.append((key.encode("utf-8", "replace"), float(value)))

    def __enter__(self) -> None:
        if (agent := _agent.agent) is not None:
            agent.push(self, self._name)
            for key, value in self._metrics:
                agent.metric(key, value)

    def __exit__(self, *_exception: object) -> None:
        if (agent := _agent.agent) is not None:
            agent.pop(self)

    def __call__(self, function: Function) -> Function:
        again = range(self._name.decode())

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generated(*args: Any, **kwargs: Any) -> Any:
            return (yield from _in_steps(function(*args, **kwargs), self, again))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await _in_steps(function(*args, **kwargs), self, again)

        async def streamed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            stream = function(*args, **kwargs)
            step, around = stream.asend(None), self
            while True:
                try:
                    item = await _in_steps(step, around, again)
                except StopAsyncIteration:
                    return
                try:
                    step = stream.asend((yield item))
                except BaseException as error:  # noqa: BLE001 - it is the stream's to handle
                    step = stream.athrow(error)
                around = again

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generated
        elif inspect.iscoroutinefunction(function):
            wrapper = awaited
        elif inspect.isasyncgenfunction(function):
            wrapper = streamed
        return cast(Function, functools.wraps(function)(wrapper))


@types.coroutine
def _in_steps(steps: Any, first: range, again: range) -> Generator[Any, Any, Any]:
    """Runs a generator or coroutine with a range around each step. Only `first` has metrics."""
    resume, value, around = steps.send, None, first
    while True:
        try:
            with around:
                value = resume(value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = steps.send, (yield value)
        except BaseException as error:  # noqa: BLE001 - it is the function's to handle
            resume, value = steps.throw, error
        around = again


def mark(name: str) -> None:
    """Marks this moment."""
    encoded = _encode(name)
    if (agent := _agent.agent) is not None:
        agent.mark(encoded)
