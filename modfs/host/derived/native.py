"""What the derived operations know of a backend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from modfs.errors import PluginError
from modfs.plugin import Entry, PartLimits, Table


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
        if not isinstance(entry.size, int):
            raise self.broke(operation, "gave an Entry whose size is not an int")
        return entry if entry.path == path else entry._replace(path=path)

    def optional(self, name: str) -> Callable[..., Any]:
        """Give an operation that may as well do nothing."""
        return self.table.get(name, _nothing)


def _nothing(*args: Any) -> None:
    return None
