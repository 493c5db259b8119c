"""Keeps `..`, `.` and empty names from a store of directories, where they lead somewhere else."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterable, Set
from typing import Any

from modfs.errors import os_error
from modfs.plugin import OPERATIONS, Backend, Table, Wrapper
from modfs.toolkit.paths import is_plain, parent_prefix

_MESSAGE = "A name in this store cannot be empty, '.' or '..'"
_TOUCH_NO_FILE = {"locate", "folds_names", "hides_below_files", "is_cached_view"}
_PATHS_IN: dict[str, Callable[[Any], Iterable[str]]] = {
    "path": lambda path: (path,),
    "target": lambda path: (path,),
    "source": lambda source: (source,) if isinstance(source, str) else (),
    # A page's prefix may end in the middle of a name, such as `.` for `.git`.
    "prefix": lambda prefix: (prefix if prefix.endswith("/") else parent_prefix(prefix),),
    "paths": lambda paths: paths,
    "files": lambda files: (it for file in files for it in file[:2] if isinstance(it, str)),
}


def is_needed(backend: Backend, features: Set[str]) -> bool:
    """A wrapper's base has its own layer, and api 1.0 promised every path as it was typed."""
    is_exempt = isinstance(backend, Wrapper) or backend.api < (1, 1)
    resolves = not {"machine_root", "resolves_dots"}.isdisjoint(features)
    return "real_directories" in features and not (is_exempt or resolves)


def wrap(table: Table) -> Table:
    return {name: _guarded(name, operation) for name, operation in table.items()}


def _guarded(name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
    facts = OPERATIONS[name]
    places = [(at, _PATHS_IN[it]) for at, it in enumerate(facts.parameters) if it in _PATHS_IN]
    if not places or name in _TOUCH_NO_FILE:
        return operation
    code = errno.EINVAL if facts.changes else errno.ENOENT

    def guarded(*args: Any) -> Any:
        for position, paths_in in places:
            for path in paths_in(args[position]):
                if not is_plain(path):
                    raise os_error(code, _MESSAGE)
        return operation(*args)

    return guarded
