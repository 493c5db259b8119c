"""The layers that the kit puts around a plugin."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import partial
from typing import Any

from modfs.errors import marks
from modfs.plugin import API, OPERATIONS, LayerContext, Table, hookimpl


def _family(head: str) -> set[str]:
    return {name for name, facts in OPERATIONS.items() if head in facts.needs}


def fast_paths(defined: Set[str], features: Set[str]) -> frozenset[str]:
    """Give those of the `defined` operations that the host can derive from the rest."""
    spare = {name for name, facts in OPERATIONS.items() if facts.shortcut}
    if "read" in defined:
        spare |= _family("open_reader")
    if "write" in defined:
        spare |= _family("open_writer") | _family("begin_upload")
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

    api = API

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
        marks(error).retryable = False
        raise
