"""Traces as data frames."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import subprocess
import sysconfig
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

Library = Literal["pandas", "polars"]


def _remove(folder: str, owner: int) -> None:
    """A forked child's exit must leave its parent's tables alone."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Tables(Mapping[str, Any]):
    """Data frames by the names of their tables: `tables.calls` or `tables["calls"]`.

    Each is read into memory when it is first used.
    """

    def __init__(self, folder: str, library: Library) -> None:
        weakref.finalize(self, _remove, folder, os.getpid())
        self._library = library
        self._paths = {path.name: path for path in sorted(Path(folder, "tables").iterdir())}
        self._frames: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._frames:
            module, path = importlib.import_module(self._library), self._paths[name]
            if self._library == "polars":
                self._frames[name] = module.read_parquet(sorted(path.iterdir()), glob=False)
            else:
                # By default a column with a missing value turns to floats, which round the times.
                self._frames[name] = module.read_parquet(path, dtype_backend="numpy_nullable")
        return self._frames[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._paths:
            raise AttributeError(f"no table is called {name!r}")
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self)})"


def _choose(library: Library | None) -> Library:
    needs: dict[Library, list[str]] = {
        "pandas": ["pandas", "pyarrow"],
        "polars": ["polars"],
    }
    if library is not None and library not in needs:
        raise ValueError(f'library must be "pandas" or "polars", not {library!r}')
    for name in [library] if library else needs:
        if all(importlib.util.find_spec(module) for module in needs[name]):
            return name
    packages = " ".join(needs[library or "pandas"])
    raise ImportError(f"acceltrace.load needs data frames: pip install {packages}")


def _command() -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = os.environ.get("ACCELTRACE") or shutil.which("acceltrace", path=folders)
    if command is None:
        raise FileNotFoundError("the acceltrace command is not in PATH: set ACCELTRACE to its path")
    return command


def load(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    library: Library | None = None,
    options: Sequence[str] = (),
) -> Tables:
    """The tables of one or more traces, as pandas frames, or else as Polars ones.

    `options` are those of `acceltrace export`, such as `["--from", "2s", "--to", "3s"]`. What the
    trace lacks is given as a warning, and one that cannot be read raises `ValueError`.
    """
    chosen, command = _choose(library), _command()
    folder = tempfile.mkdtemp(prefix="acceltrace-")
    export = [
        command,
        "export",
        "--format",
        "parquet",
        "-o",
        os.path.join(folder, "tables"),
    ]
    try:
        words = [*export, *options, "--", path, *more]
        done = subprocess.run(words, capture_output=True, errors="replace", check=False)
        if done.returncode != 0:
            raise ValueError(done.stderr.strip() or f"{command} ended with {done.returncode}")
        for notice in done.stderr.splitlines():
            warnings.warn(notice, stacklevel=2)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return Tables(folder, chosen)
