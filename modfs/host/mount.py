"""A backend compiled into its function tables."""

from __future__ import annotations

import dataclasses
import errno
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NoReturn, TypeVar

from modfs.errors import UnsupportedOperationError
from modfs.host.derived.directories import Directories
from modfs.host.derived.listing import Listing
from modfs.host.derived.naming import Naming
from modfs.host.derived.native import Native
from modfs.host.derived.publishing import Publishing
from modfs.host.derived.reading import Reading
from modfs.host.derived.writers import Writing
from modfs.host.hooks import HookRegistry
from modfs.host.instance import Instance
from modfs.host.layers import retry
from modfs.host.layers.gate import Gate
from modfs.host.layers.read_only import HARMLESS
from modfs.host.support import Support, support_of, usable_features, usable_operations
from modfs.host.tables import FilesystemOps, MemoryRegionOps, RandomAccessFileOps, WritableFileOps
from modfs.plugin import LayerContext

OVERLAP = 16
"""How many requests one library call keeps in flight to a store with latency."""

_Table = TypeVar("_Table", FilesystemOps, RandomAccessFileOps, WritableFileOps, MemoryRegionOps)

_DECLINE_THEMSELVES = ("copy", "rename", "copy_part")
_NEEDS = {
    "open_writer": "write",
    "makedirs": "mkdir or write",
    "delete_many": "delete",
}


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
        self.overlap = 1 if self.low_latency else min(OVERLAP, self.max_concurrency or OVERLAP)

        context = LayerContext(self.scheme, self.authority, MappingProxyType(settings))
        table = usable_operations(hooks.wrap_backend(instance.table, context), self.scheme)
        table = instance.guard.wrap(table)
        if not instance.is_serial and (self.max_concurrency or not self.low_latency):
            table = Gate(self.max_concurrency).wrap(table)
        table = retry.wrap(table, settings["retries"])

        self.features = usable_features(backend.features, table.keys())
        self.native = MappingProxyType(table)
        """The plugin's own operations, behind all layers."""
        self.support: Mapping[str, Support] = support_of(table.keys(), self.features)
        """For each operation and slot: `native`, `derived` or `missing`."""
        native = Native(
            self.scheme,
            self.authority,
            table,
            self.features,
            self.part_limits,
            instance.is_serial,
            self.overlap,
        )
        slots = _slots(native, instance)
        self.filesystem = self._freeze(FilesystemOps, slots)
        self.random_access = self._freeze(RandomAccessFileOps, slots)
        self.writable = self._freeze(WritableFileOps, slots)
        self.region = self._freeze(MemoryRegionOps, slots)

    def __repr__(self) -> str:
        return f"<Mount {self.scheme}://{self.authority.rpartition('@')[2]}>"

    def require(self, operation: str) -> None:
        """Raise now what a call of a missing operation would."""
        if self.support[operation] == "missing":
            self._refusal(operation)()

    def _freeze(self, kind: type[_Table], slots: Mapping[str, Any]) -> _Table:
        def slot(name: str) -> Any:
            usable = self.support[name] != "missing" or name in _DECLINE_THEMSELVES
            return slots[name] if usable else self._refusal(name)

        return kind(**{field.name: slot(field.name) for field in dataclasses.fields(kind)})

    def _refusal(self, name: str) -> Callable[..., NoReturn]:
        code, message = errno.ENOTSUP, f"The {self.scheme} plugin has no {_NEEDS.get(name, name)}"
        if name not in HARMLESS:
            if self.read_only:
                code, message = errno.EROFS, f"{self.scheme} is configured with read_only"
            elif self.native.keys() <= HARMLESS:
                message = f"The {self.scheme} scheme is read-only"
        elif name in ("list_dir", "list_tree"):
            message = f"The {self.scheme} scheme cannot list directories"

        def refuse(*args: Any) -> NoReturn:
            raise UnsupportedOperationError(code, message)

        return refuse


def _slots(native: Native, instance: Instance) -> dict[str, Any]:
    listing = Listing(native)
    reading = Reading(native, listing)
    publishing = Publishing(native, listing)
    writing = Writing(native, listing, reading, publishing)
    directories = Directories(native, listing, writing.write_marker)
    publishing.make_parents = directories.make_parents
    naming = Naming(native, listing, directories)
    providers: tuple[tuple[object, str], ...] = (
        (listing, "stat list_dir list_tree"),
        (directories, "mkdir makedirs rmdir"),
        (naming, "delete delete_many delete_version rename set_attributes read_link make_link"),
        (naming, "sync_files folds_names"),
        (reading, "read_file open_reader read_at read_into close_reader open_region close_region"),
        (publishing, "copy begin_upload upload_part copy_part complete_upload"),
        (reading, "read_files"),
        (publishing, "write_files"),
        (writing, "write open_writer sync_writer"),
    )
    return {
        **{name: getattr(owner, name) for owner, names in providers for name in names.split()},
        **{
            name: native.optional(name)
            for name in ("flush_caches", "confirm_parts", "abort_upload")
        },
        "locate": native.table.get("locate", lambda path: (instance.identity, path)),
        "write_chunk": lambda writer, data: writer.write(data),
        "flush_writer": lambda writer: writer.flush(),
        "prepare_writer": lambda writer: writer.prepare(),
        "commit_writer": lambda writer: writer.commit(),
        "abort_writer": lambda writer: writer.abort(),
    }
