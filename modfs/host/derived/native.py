"""What the derived operations know of a backend."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from modfs.errors import PluginError
from modfs.host.loading.validation import WAYS_TO_LIST, WAYS_TO_WRITE
from modfs.plugin import Entry, PartLimits, Table

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Abilities(NamedTuple):
    """What a plugin's own operations and features allow the host to build."""

    operations: Set[str]
    features: Set[str]

    @property
    def lists(self) -> bool:
        return not self.operations.isdisjoint(WAYS_TO_LIST)

    @property
    def writes(self) -> bool:
        return not self.operations.isdisjoint(WAYS_TO_WRITE)

    @property
    def deletes(self) -> bool:
        return not self.operations.isdisjoint({"delete", "delete_many"})

    @property
    def has_markers(self) -> bool:
        return self.lists and "real_directories" not in self.features

    @property
    def is_durable(self) -> bool:
        return "durable_write" in self.features


DERIVABLE: dict[str, Callable[[Abilities], bool]] = {}
"""For each slot that the host fills, whether it works without the plugin's own operation."""


def slot(derivable: bool | Callable[[Abilities], bool] = False) -> Callable[[_Method], _Method]:
    """Mark a method as the one through which the operation of its name is called."""

    def declare(method: _Method) -> _Method:
        DERIVABLE[method.__name__] = derivable if callable(derivable) else lambda _: derivable
        vars(method)["is_slot"] = True
        return method

    return declare


@dataclass(frozen=True, slots=True)
class Native:
    scheme: str
    authority: str
    table: Table
    """The plugin's operations, behind all layers."""
    features: frozenset[str]
    part_limits: PartLimits
    serial: bool
    overlap: int
    """How many calls are worth having in flight for one job."""
    identity: Callable[[], str]
    """Stands for the store of a plugin that has no `locate`."""
    repeat: Callable[[Callable[[], Any]], Any]
    """`Mount.repeat`."""

    def has(self, *names: str) -> bool:
        """Say whether the plugin has any of these operations."""
        return any(name in self.table for name in names)

    @property
    def real_directories(self) -> bool:
        return "real_directories" in self.features

    def broke(self, operation: str, problem: str) -> PluginError:
        return PluginError(f"The {self.scheme} plugin's {operation} {problem}")

    def checked_entry(self, operation: str, entry: Any, path: str) -> Entry:
        if not isinstance(entry, Entry):
            raise self.broke(operation, f"gave {type(entry).__name__} instead of an Entry")
        self.check_fields(operation, entry)
        return entry if entry.path == path else entry._replace(path=path)

    def check_fields(self, operation: str, entry: Entry) -> None:
        for field, kind in (("size", int), ("mtime_ns", int), ("version", str)):
            value = getattr(entry, field)
            if not isinstance(value, kind) and (value is not None or field == "size"):
                problem = f"gave {type(value).__name__} as an Entry's {field}, not {kind.__name__}"
                raise self.broke(operation, problem)

    def optional(self, name: str) -> Callable[..., Any]:
        """Give an operation that may as well do nothing."""
        return self.table.get(name, _nothing)


def _nothing(*args: Any) -> None:
    return None
