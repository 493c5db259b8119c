"""A route as another process receives it, with what it needs to check that it sees the same."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from modfs.host.host import Host
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.control import RefusalError
from modfs.transfer.resolve import overlap
from modfs.transfer.route import Policy, Route, Transfer, naming, place_of, route_elsewhere


class End(NamedTuple):
    """What a worker must find at one end."""

    uri: str
    store: str
    at_ns: int | None = None
    witness: str | None = None
    """The path of a file that the client wrote in a local target."""
    stamp: tuple[int, int | None] | None = None
    """The size and time of a local source."""


class RouteSpec(NamedTuple):
    name: str
    host: Host
    """It pickles as its explicit configuration, without what came from files or variables."""
    machine: str
    source: End
    target: End
    policy: Policy

    def route(self) -> Route:
        """For the worker. Raises `RefusalError` if it does not see what the client sees."""
        return route_elsewhere(self._reach(self.source), self._reach(self.target), self.policy)

    def _reach(self, end: End) -> Mount:
        location = self.host.at(end.at_ns).locate(end.uri)
        mount = location.mount
        # Another machine has a disk of its own name, which may still be a shared one.
        by_name = "no_network" not in mount.features or os.uname().nodename == self.machine
        visible = not by_name or place_of(mount, "").store == end.store
        try:
            if visible and end.witness is not None:
                visible = overlap.sees(mount, end.witness)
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


def spec_for(host: Host, transfer: Transfer) -> RouteSpec:
    """For workers on this machine."""
    source, target = (
        End(str(it.absolute_uri), place_of(it.mount, "").store, it.mount.at_ns)
        for it in (transfer.source, transfer.target)
    )
    route = transfer.route
    return RouteSpec(route.write_id(), host, os.uname().nodename, source, target, route.policy)


@contextlib.contextmanager
def spec_with_proof(host: Host, transfer: Transfer) -> Iterator[RouteSpec]:
    """For workers anywhere: inside the block they can tell whether a disk is the client's."""
    spec, route = spec_for(host, transfer), transfer.route
    if route.source_is_near and not transfer.root.special:
        entry = route.source.filesystem.stat(transfer.source.path)
        spec = spec._replace(source=spec.source._replace(stamp=(entry.size, entry.mtime_ns)))
    with contextlib.ExitStack() as stack:
        if route.target_is_near and not route.policy.into_pipe:
            with naming(transfer.target):
                prefix = _nearest_directory(transfer.target)
                name = stack.enter_context(overlap.witness(route.target, prefix, spec.name))
            spec = spec._replace(target=spec.target._replace(witness=prefix + name))
        yield spec


def _nearest_directory(location: Location) -> str:
    prefix = location.prefix
    while prefix:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return location.mount.filesystem.stat(prefix).path
        prefix = parent_prefix(prefix)
    return prefix
