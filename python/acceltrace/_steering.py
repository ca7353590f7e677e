"""Pausing and resuming the recording that the program is in."""

from . import _agent


def start() -> None:
    """Resumes the recording at once, for all of its threads and processes."""
    if (agent := _agent.agent) is not None:
        agent.set_paused(0)


def stop() -> None:
    """Pauses the recording at once. Device work that was launched is still timed."""
    if (agent := _agent.agent) is not None:
        agent.set_paused(1)
