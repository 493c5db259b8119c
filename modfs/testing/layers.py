"""The layers that the kit puts around a plugin."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import partial
from typing import Any

from modfs.plugin import LayerContext, Table, hookimpl

_SHORTCUTS = {
    "read_file",
    "read_files",
    "write_files",
    "read_into",
    "open_region",
    "close_region",
    "copy",
    "copy_part",
    "delete_many",
    "delete_version",
}
_READERS = {"open_reader", "read_at", "close_reader"}
_WRITERS = {
    "open_writer",
    "write_chunk",
    "flush_writer",
    "sync_writer",
    "prepare_writer",
    "commit_writer",
    "abort_writer",
}
_UPLOADS = {"begin_upload", "upload_part", "confirm_parts", "complete_upload", "abort_upload"}


def fast_paths(defined: Set[str], features: Set[str]) -> frozenset[str]:
    """Give those of the `defined` operations that the host can derive from the rest."""
    spare = set(_SHORTCUTS)
    if "read" in defined:
        spare |= _READERS
    if "write" in defined:
        spare |= _WRITERS | _UPLOADS
    # Without atomic writes, a rename is what keeps a failed write from showing.
    if "atomic_write" in features:
        spare.add("rename")
    listings = ["list_tree", "list_dir", "list_page"]
    if "real_directories" in features:
        listings = ["list_dir", "list_page", "list_tree"]
    spare.update([name for name in listings if name in defined][1:])
    return frozenset(spare & defined)


class Withdrawal:
    """A layer that drops operations from one scheme."""

    def __init__(self, scheme: str, withdrawn: Set[str]) -> None:
        self._scheme = scheme
        self._withdrawn = withdrawn

    @hookimpl
    def modfs_wrap_backend(self, table: Table, context: LayerContext) -> Table | None:
        if context.scheme != self._scheme:
            return None
        return {name: call for name, call in table.items() if name not in self._withdrawn}


class NoRetries:
    """A layer that makes every failure of a write final."""

    @hookimpl
    def modfs_wrap_backend(self, table: Table) -> Table:
        writes = table.keys() & {"write", "upload_part", "complete_upload"}
        return {**table, **{name: partial(_once, table[name]) for name in writes}}


def _once(operation: Callable[..., Any], *args: Any) -> Any:
    try:
        return operation(*args)
    except OSError as error:
        vars(error)["retryable"] = False
        raise
