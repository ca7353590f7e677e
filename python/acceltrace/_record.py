"""Recording a part of a running program."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence

from . import _agent
from ._load import _command


class RecordingError(RuntimeError):
    """The recording could not be started or written."""


def _start(words: Sequence[str]) -> tuple[subprocess.Popen[bytes], list[bytes]]:
    """The recorder, with the agent's path, the recording's folder, and variables to set."""
    pipe = subprocess.PIPE
    try:
        # In a session of its own, so that interrupting a notebook's cell does not reach it.
        recorder = subprocess.Popen(
            words, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        raise RecordingError(f"cannot run {words[0]}: {error}") from None
    assert recorder.stdout is not None
    said = b""
    while not said.endswith(b"\0\0"):
        more = os.read(recorder.stdout.fileno(), 4096)
        if not more:
            raise RecordingError(recorder.communicate()[1].decode(errors="replace").strip())
        said += more
    return recorder, said[:-2].split(b"\0")


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str],
    *,
    force: bool = False,
    all_calls: bool = False,
    torch_ops: bool = False,
    quiet: bool = False,
    options: Sequence[str] = (),
) -> Iterator[None]:
    """Records what this process does inside the block, and writes the trace to `path`.

    The flags are those of `acceltrace record`, and `options` takes any others. The block ends by
    waiting for the GPU that its thread uses.
    """
    flags = {
        "--force": force,
        "--all-calls": all_calls,
        "--torch-ops": torch_ops,
        "--quiet": quiet,
    }
    words = [_command(), "record", "--host", f"--output={os.fspath(path)}", *options]
    words += [flag for flag, is_set in flags.items() if is_set]
    if _agent.agent is not None and _agent.agent.is_recording():
        raise RecordingError(
            "this process is being recorded already. Use acceltrace.range to mark a part of it"
        )
    recorder, (library, folder, *variables) = _start([*words, "--", sys.executable, *sys.argv])
    # A forked child leaves the block too, as with sys.exit, and the recording is not its to end.
    owner = os.getpid()
    try:
        for name, _, value in (variable.partition(b"=") for variable in variables):
            os.environb[name] = value
        agent = _agent.load(os.fsdecode(library))
        if not agent.attach(folder, len(folder)):
            raise RecordingError(f"cannot join the recording in {os.fsdecode(folder)}")
        try:
            yield
        finally:
            agent.detach()
    finally:
        if os.getpid() == owner:
            # A byte, since a forked worker may be holding the pipe open.
            sys.stderr.write(recorder.communicate(b"\n")[1].decode(errors="replace"))
    if recorder.returncode:
        raise RecordingError(f"the recorder ended with status {recorder.returncode}")
