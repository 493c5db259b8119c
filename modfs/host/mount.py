"""A backend compiled into the four function tables through which every call reaches it.

A slot is native, derived or missing, and a missing one raises `UnsupportedOperationError`. Slots
follow `modfs.plugin.Operations`, with the host's checks applied, so callers can rely on more:

- In a returned `Entry`, a directory's path is its prefix: it ends in `/`, or is `""` for the root.
- A directory may be named with or without its trailing slash.
- Every scheme fails alike on a directory, a file and an absent path.
- `read_at` takes any range, and is short only at the end of the file.
- Writes create parents, and raise if their options ask for a guarantee that is not declared.
- `delete_many` checks nothing first. Without real directories, a prefix removes that marker.
- `copy` and `rename` decline unless they are native: the transfer engine is their derivation.
- Errors carry no URI yet: `Location.explain` adds it.
"""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any, NoReturn, Protocol

from modfs.errors import UnsupportedOperationError
from modfs.host.derived.native import Native
from modfs.host.derived.slots import slots_for
from modfs.host.instance import Instance
from modfs.host.layers.concurrency import ConcurrencyLimit
from modfs.host.loading.hooks import HookRegistry
from modfs.host.support import Support, support_of, usable_features, usable_operations
from modfs.plugin import (
    OPERATIONS,
    Entry,
    FilesystemOps,
    LayerContext,
    MemoryRegionOps,
    RandomAccessFileOps,
    WritableFileOps,
)
from modfs.redaction import declare_literal
from modfs.toolkit.retry import RETRIES

OVERLAP = 16
"""How many requests one library call keeps in flight to a store with latency."""

_NAME_IN_REFUSAL = {"open_writer": "write", "makedirs": "mkdir or write", "delete_many": "delete"}


class HostFilesystemOps(FilesystemOps, Protocol):
    """Where the host's slots offer more than a plugin's operations."""

    def list_dir(self, prefix: str, name_start: str = "") -> Iterator[Entry]:
        """Give the children whose names begin with `name_start`, temporary files included."""

    def list_tree(self, prefix: str, with_marker: bool = False) -> Iterator[Entry]:
        """Give all below a prefix, never through a link, and if asked its own marker too."""

    def makedirs(self, path: str) -> None:
        """Create a directory and its parents, unless it is there."""


class Mount:
    """One authority of one scheme, ready for calls."""

    def __init__(self, instance: Instance, hooks: HookRegistry) -> None:
        backend, settings = instance.backend, instance.resolved.host
        self.scheme = instance.scheme
        self.authority = instance.authority
        self.backend = backend
        self.read_only: bool = settings["read_only"]
        self.part_limits = backend.part_limits
        self.low_latency = backend.low_latency
        limits = (1 if instance.is_serial else backend.max_concurrency, settings["max_concurrency"])
        self.max_concurrency: int | None = min(filter(None, limits), default=None)
        self.overlap = self.width(OVERLAP)

        # Layers were promised a number.
        counted = {**settings, "retries": RETRIES} if settings["retries"] is None else settings
        context = LayerContext(self.scheme, self.authority, MappingProxyType(counted))
        own = instance.table
        table = hooks.wrap_backend(own, context)
        self.has_layers = table != own
        """Whether a hook stands before the plugin, and so expects to see every call."""
        table = instance.error_check.wrap(usable_operations(table, self.scheme))
        if not instance.is_serial and (self.max_concurrency or not self.low_latency):
            table = ConcurrencyLimit(self.max_concurrency).wrap(table)
        table = instance.retrying.wrap(table, self.low_latency)

        self.features = usable_features(backend.features, table.keys())
        self.is_flat = "real_directories" not in self.features
        """Whether directories are mere prefixes."""
        self.native = MappingProxyType(table)
        """The plugin's own operations, behind all layers."""
        self.support: Mapping[str, Support] = support_of(table.keys(), self.features)
        """For each operation and slot: `native`, `derived` or `missing`."""
        if self.can("list_dir"):
            declare_literal(self.scheme)
        native = Native(
            self.scheme,
            self.authority,
            table,
            self.features,
            self.part_limits,
            instance.is_serial,
            self.overlap,
            instance.identity,
        )
        slots = slots_for(native)
        self.filesystem: HostFilesystemOps = self._table(HostFilesystemOps, slots)
        self.random_access: RandomAccessFileOps = self._table(RandomAccessFileOps, slots)
        self.writable: WritableFileOps = self._table(WritableFileOps, slots)
        self.region: MemoryRegionOps = self._table(MemoryRegionOps, slots)

    def __repr__(self) -> str:
        return f"<Mount {self.scheme}://{self.authority.rpartition('@')[2]}>"

    def width(self, most: int) -> int:
        """Give the number of calls that are worth making at once."""
        return 1 if self.low_latency else min(self.max_concurrency or most, most)

    def can(self, operation: str) -> bool:
        return self.support[operation] != "missing"

    def require(self, operation: str) -> None:
        """Raise now what a call of a missing operation would."""
        if not self.can(operation):
            self._refusal(operation)()

    def _table(self, kind: type, slots: Mapping[str, Any]) -> Any:
        def slot(name: str) -> Any:
            declines = name in OPERATIONS and OPERATIONS[name].declines
            return slots[name] if self.can(name) or declines else self._refusal(name)

        names = (name for name in self.support if name in slots or not self.can(name))
        return SimpleNamespace(**{name: slot(name) for name in names if hasattr(kind, name)})

    def _refusal(self, name: str) -> Callable[..., NoReturn]:
        code = errno.ENOTSUP
        message = f"The {self.scheme} plugin has no {_NAME_IN_REFUSAL.get(name, name)}"
        if name not in OPERATIONS or OPERATIONS[name].changes:
            if self.read_only:
                code, message = errno.EROFS, f"{self.scheme} is configured with read_only"
            elif not any(OPERATIONS[other].changes for other in self.native):
                message = f"The {self.scheme} scheme is read-only"
        elif OPERATIONS[name].lazy:
            message = f"The {self.scheme} scheme cannot list directories"

        def refuse(*args: Any) -> NoReturn:
            raise UnsupportedOperationError(code, message)

        return refuse
