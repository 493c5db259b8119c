"""Telling another process of a route, so that it can make sure that it sees the same stores."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from modfs.transfer import sameness
from modfs.transfer.control import RefusalError
from modfs.transfer.moving.mover import Mover
from modfs.transfer.route import Manner, Route, place_of

if TYPE_CHECKING:
    from modfs.host.host import Host
    from modfs.host.location import Location
    from modfs.host.mount import Mount


class End(NamedTuple):
    """What a worker must find at one end."""

    uri: str
    store: str
    witness: str | None = None
    """The path of a file that the client wrote in a local target."""
    stamp: tuple[int, int | None] | None = None
    """The size and time of a local source."""


class Brief(NamedTuple):
    name: str
    host: Host
    """It pickles as its explicit configuration, without what came from files or variables."""
    machine: str
    source: End
    target: End
    manner: Manner

    def mover(self) -> Mover:
        """For the worker. Raises `RefusalError` if it does not see what the client sees."""
        return Mover(Route(self._reach(self.source), self._reach(self.target), self.manner))

    def _reach(self, end: End) -> Mount:
        location = self.host.locate(end.uri)
        mount = location.mount
        # Another machine has a disk of its own name, which may still be a shared one.
        by_name = not mount.low_latency or os.uname().nodename == self.machine
        visible = not by_name or place_of(mount, "").store == end.store
        try:
            if visible and end.witness is not None:
                visible = sameness.sees(mount, end.witness)
            elif visible and end is self.source:
                entry = mount.filesystem.stat(location.path)
                visible = by_name or (entry.size, entry.mtime_ns) == end.stamp
        except OSError as error:
            cause = error.strerror or error
            raise RefusalError(f"The workers cannot reach {location.shown}: {cause}") from None
        if not visible:
            raise RefusalError(
                f"The workers do not see {location.shown} as this process does; use storage that "
                "they share, with the same configuration, or do without them"
            )
        return mount


def end_of(location: Location) -> End:
    return End(str(location.absolute_uri), place_of(location.mount, "").store)
