"""Named stretches of time, and moments."""

from __future__ import annotations

import functools
import inspect
import threading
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
            if _inner:
                _inner.get(threading.get_ident(), []).append(self)

    def __exit__(self, *_exception: object) -> None:
        if (agent := _agent.agent) is not None:
            agent.pop(self)
            if _inner or _suspended:
                _forget(self)

    def __call__(self, function: Function) -> Function:
        again = range(self._name.decode())

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generated(*args: Any, **kwargs: Any) -> Any:
            return (yield from _in_steps(function(*args, **kwargs), self, again, []))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await _in_steps(function(*args, **kwargs), self, again, [])

        async def streamed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            stream = function(*args, **kwargs)
            step, around = stream.asend(None), self
            inner: list[range] = []
            while True:
                try:
                    item = await _in_steps(step, around, again, inner)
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


# By thread: the ranges that are open inside the decorated generator or coroutine that it is running.
_inner: dict[int, list[range]] = {}
# By id: those lists between their steps, for a range that some other code then ends.
_suspended: dict[int, list[range]] = {}


def _forget(ended: range) -> None:
    inner = _inner.get(threading.get_ident(), [])
    if ended not in inner:
        inner = _suspended.pop(id(ended), [])
    if ended in inner:
        inner.remove(ended)


@types.coroutine
def _in_steps(
    steps: Any, first: range, again: range, inner: list[range]
) -> Generator[Any, Any, Any]:
    """Runs a generator or coroutine with a range around each step. Only `first` has metrics."""
    resume, value, around = steps.send, None, first
    while True:
        try:
            with around:
                value = _within(inner, resume, value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = steps.send, (yield value)
        except BaseException as error:  # noqa: BLE001 - it is the function's to handle
            resume, value = steps.throw, error
        around = again


def _within(inner: list[range], resume: Callable[[Any], Any], value: Any) -> Any:
    """Runs a step. The `with` blocks that it is suspended in are open only while it runs."""
    if (agent := _agent.agent) is None:
        return resume(value)
    thread = threading.get_ident()
    outer, _inner[thread] = _inner.get(thread), inner
    for each in inner:
        agent.push(each, each._name)
        _suspended.pop(id(each), None)
    try:
        return resume(value)
    finally:
        for each in reversed(inner):
            agent.pop(each)
            _suspended[id(each)] = inner
        if outer is None:
            _inner.pop(thread, None)
        else:
            _inner[thread] = outer


def mark(name: str) -> None:
    """Marks this moment."""
    encoded = _encode(name)
    if (agent := _agent.agent) is not None:
        agent.mark(encoded)
