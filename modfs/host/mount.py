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
from collections.abc import Callable, Iterator, Mapping, Set
from types import MappingProxyType, SimpleNamespace
from typing import Any, NoReturn, Protocol, TypeVar, cast

from modfs.errors import UnsupportedOperationError
from modfs.host.derived.native import Native
from modfs.host.derived.slots import slots_for
from modfs.host.instance import Instance
from modfs.host.layers import plain_names
from modfs.host.layers.concurrency import ConcurrencyLimit
from modfs.host.loading.hooks import HookRegistry
from modfs.host.past import as_it_was
from modfs.host.stacking.changes import with_change_notices
from modfs.host.stacking.tables import (
    stacked_features,
    stacked_table,
    with_own_sizes,
    with_plain_markers,
)
from modfs.host.support import Support, support_of, usable_features, usable_operations
from modfs.plugin import (
    OPERATIONS,
    Entry,
    FilesystemOps,
    LayerContext,
    MemoryRegionOps,
    RandomAccessFileOps,
    Table,
    Wrapper,
    WritableFileOps,
)
from modfs.redaction import declare_literal, is_literal
from modfs.toolkit.retry import RETRIES

_T = TypeVar("_T")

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

    def __init__(
        self,
        instance: Instance,
        hooks: HookRegistry,
        base: Mount | None = None,
        at_ns: int | None = None,
    ) -> None:
        backend, settings = instance.backend, instance.resolved.host
        self.base = base
        """What a wrapper stands on."""
        self.at_ns = at_ns
        """The moment at which the store is seen, if not the present."""
        self._instance = instance
        self.scheme = instance.scheme
        self.authority = instance.authority
        self.backend = backend
        self.secrets = instance.secrets
        self.read_only: bool = settings["read_only"]
        self.is_capped: bool = settings["max_concurrency"] is not None
        """Whether the user limits the requests in flight, of which a batch would make many."""
        self.is_serial = instance.is_serial
        self.part_limits = backend.part_limits
        self.low_latency = backend.low_latency
        limits = (1 if instance.is_serial else backend.max_concurrency, settings["max_concurrency"])
        self.max_concurrency: int | None = min(filter(None, limits), default=None)
        own, features = instance.table, backend.features
        identity: Callable[[], str] = instance.identity
        if base is not None:
            own, features, identity = self._stand_on(base)
        elif at_ns is not None:
            own = as_it_was(self.scheme, own, at_ns, identity)
        self.overlap = self.width(OVERLAP)

        # Layers were promised a number.
        counted = {**settings, "retries": RETRIES} if settings["retries"] is None else settings
        shown = MappingProxyType({**counted, "read_only": self.read_only})
        context = LayerContext(self.scheme, self.authority, shown)
        table = hooks.wrap_backend(own, context, instance.resolved.layer_options)
        self._unlayered = own.keys(), features
        self.has_layers: bool = table != own or (base is not None and base.has_layers)
        """Whether a hook stands before the plugin, and so expects to see every call."""
        table = instance.error_check.wrap(usable_operations(table, self.scheme))
        if plain_names.is_needed(backend, features):
            table = plain_names.wrap(table)
        if not instance.is_serial and (self.max_concurrency or not self.low_latency):
            table = ConcurrencyLimit(self.max_concurrency).wrap(table)
        table = instance.retrying.wrap(table, self.low_latency)

        self.features = usable_features(features, table.keys())
        self.is_flat = "real_directories" not in self.features
        """Whether directories are mere prefixes."""
        self.native = MappingProxyType(table)
        """The plugin's own operations, behind all layers."""
        self.support: Mapping[str, Support] = support_of(table.keys(), self.features)
        """For each operation and slot: `native`, `derived` or `missing`."""
        if self.can("list_dir") and (base is None or is_literal(base.scheme)):
            declare_literal(self.scheme)
        native = Native(
            self.scheme,
            self.authority,
            table,
            self.features,
            self.part_limits,
            self.is_serial,
            self.overlap,
            identity,
            self.repeat,
        )
        slots = slots_for(native)
        self.filesystem: HostFilesystemOps = self._table(HostFilesystemOps, slots)
        self.random_access: RandomAccessFileOps = self._table(RandomAccessFileOps, slots)
        self.writable: WritableFileOps = self._table(WritableFileOps, slots)
        self.region: MemoryRegionOps = self._table(MemoryRegionOps, slots)

    def _stand_on(self, base: Mount) -> tuple[Table, Set[str], Callable[[], str]]:
        instance, wrapper = self._instance, cast(Wrapper, self.backend)
        self.read_only |= base.read_only
        self.is_capped |= base.is_capped
        self.is_serial |= base.is_serial
        limits = (self.max_concurrency, base.max_concurrency)
        self.max_concurrency = min(filter(None, limits), default=None)
        is_transparent = wrapper.keeps >= {"names", "content"}
        self.low_latency = base.low_latency and (wrapper.low_latency or is_transparent)
        if wrapper.part_limits is Wrapper.part_limits:
            self.part_limits = base.part_limits
        table = stacked_table(wrapper, instance.table, base.native)
        if "content" not in wrapper.keeps:
            table = with_own_sizes(wrapper, table, instance.helper("size_of"))
        if own_locate := instance.table.get("locate"):
            table = {**table, "locate": lambda path: _within(self.view, *own_locate(path))}
        if base.is_flat:
            table = with_plain_markers(wrapper, table, instance.base.write_marker)
        if type(wrapper).on_change is not Wrapper.on_change:
            table = with_change_notices(table, instance.helper("on_change"))

        def identity() -> str:
            store, root = base.filesystem.locate("")
            return store if "names" in wrapper.keeps else f"{store} {root}{self.view}"

        return table, stacked_features(wrapper, table.keys(), base.features), identity

    @property
    def view(self) -> str:
        """Names the wrappers through which a place is seen. Two views may show different bytes."""
        return f"{self.base.view} as {self._instance.identity()}" if self.base else ""

    def account(self) -> str:
        return self._instance.identity() + (self.base.account() if self.base else "")

    @property
    def keeps_names(self) -> bool:
        """Whether each path is the same in every store down to the `ground`."""
        keeps = cast(Wrapper, self.backend).keeps if self.base else ()
        return self.base is None or ("names" in keeps and self.base.keeps_names)

    def ground(self, path: str) -> tuple[Mount, str]:
        """Give the store below all wrappers, and its file or prefix that holds a path or prefix."""
        if self.base is None:
            return self, path
        return self.base.ground(self._instance.helper("base_path")(path))

    def repeat(self, call: Callable[[], _T]) -> _T:
        """Retry, with the store's patience, a series of calls that cannot be retried one by one."""
        return self._instance.retrying.patience.call(call)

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

    def _layered_scheme(self, name: str) -> str | None:
        """Give the scheme whose plugin could do an operation, were it not for a layer."""
        operations, features = self._unlayered
        if self.can(name) or not self.has_layers:
            return None
        if support_of(operations, usable_features(features, operations))[name] != "missing":
            return self.scheme
        return self.base._layered_scheme(name) if self.base and self.keeps_names else None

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
        if code != errno.EROFS and (scheme := self._layered_scheme(name)):
            message = f"A layer on {scheme} withholds {_NAME_IN_REFUSAL.get(name, name)}"

        def refuse(*args: Any) -> NoReturn:
            raise UnsupportedOperationError(code, message)

        return refuse


def _within(view: str, store: str, path: str) -> tuple[str, str]:
    """Whatever a wrapper says, its own names are never taken for another store's."""
    return store + view, path
