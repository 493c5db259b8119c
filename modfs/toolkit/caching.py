"""What `local_path` and `modfs cache` ask of the wrapper that serves the scheme `cache`."""

from __future__ import annotations

from typing import NamedTuple, Protocol, runtime_checkable

from modfs.plugin import Reader


class Held(NamedTuple):
    uri: str
    """Without a user, a password or a query."""
    size: int
    room: int
    """What it takes on the disk, which is less than `size` if blocks are missing."""
    used_ns: int


class Holdings(NamedTuple):
    folder: str
    limit: int
    room: int
    files: list[Held]
    """The least recently used first."""


class Lease(Protocol):
    path: str
    """An empty private folder, which goes with `close`, or some time after a kill."""

    def link(self, reader: Reader, target: str) -> bool:
        """Give a file that is held a name below `path`, without copying. Say whether it worked."""

    def close(self) -> None: ...


@runtime_checkable
class Cache(Protocol):
    def holds(self, reader: Reader) -> bool:
        """Say whether all of the file is on the disk, and verified."""

    def can_hold(self, reader: Reader) -> bool:
        """Say whether reading all of the file is likely to make it so."""

    def on_change(self, path: str) -> None:
        """Stop trusting what is remembered of a file, or of all below a directory."""

    def lease(self) -> Lease: ...

    def holdings(self) -> Holdings: ...

    def clear(self) -> None:
        """Remove all that is not in use."""
