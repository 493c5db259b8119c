"""Telling a wrapper of each path that is changed through it, whichever operation does it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from modfs.plugin import OPERATIONS, Table, Upload

_CHANGE_NO_FILE = frozenset({"mkdir", "rmdir", "presign_write", "sync_files", "unmet_features"})


class _Writer(NamedTuple):
    path: str
    handle: Any


def with_change_notices(table: Table, notify: Callable[[str], None]) -> Table:
    def noticed(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def changing(*args: Any) -> Any:
            # A chunk is told of with its writer's next step.
            paths = [] if name == "write_chunk" else [*_paths_in(name, args)]
            for path in paths:  # In case the process is killed.
                notify(path)
            try:
                result = call(*(it.handle if isinstance(it, _Writer) else it for it in args))
            finally:
                for path in paths:
                    notify(path)
            return _Writer(args[0], result) if name == "open_writer" else result

        return changing

    return {
        name: noticed(name, call)
        if OPERATIONS[name].changes and name not in _CHANGE_NO_FILE
        else call
        for name, call in table.items()
    }


def _paths_in(name: str, args: tuple[Any, ...]) -> Iterator[str]:
    for parameter, value in zip(OPERATIONS[name].parameters, args, strict=True):
        if isinstance(value, _Writer | Upload):
            yield value.path
        elif parameter in ("path", "source", "target") and isinstance(value, str):
            yield value
        elif parameter == "paths":
            yield from value
        elif parameter == "files":
            yield from (it for file in value for it in file if isinstance(it, str))
