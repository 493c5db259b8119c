"""From pairings to transfers: how each travels, and what is refused before anything is written."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from modfs.errors import UnsupportedOperationError
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.storage import labels
from modfs.storage.remove import refuse_machine_root
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.resolve import overlap
from modfs.transfer.resolve.destinations import look, refuse_files_above
from modfs.transfer.resolve.wrapped import refuse_overlap_below
from modfs.transfer.route import Pairing, Policy, Route, Transfer, naming, place_of
from modfs.transfer.settings import Settings


class Command(NamedTuple):
    moves: bool = False
    compares: bool = False
    deletes: bool = False
    checks: str = ""


def require_abilities(sources: Sequence[Location], target: Location, command: Command) -> None:
    with naming(target):
        target.mount.require("write")
        for operation in ("list_dir",) * command.compares + ("delete_many",) * command.deletes:
            target.mount.require(operation)
    for source in sources if command.moves else ():
        with naming(source):
            source.mount.require("delete")
        is_durable = "durable_write" in target.mount.features
        if not (is_durable or share_a_store(source, target, across=False)):
            reason = (
                f"{target.mount.scheme} cannot promise that a write is on stable storage, so "
                "a move could lose data; copy instead, and remove the source yourself"
            )
            raise target.explain(UnsupportedOperationError(reason))


def share_a_store(source: Location, target: Location, *, across: bool) -> bool:
    """Say whether the target's mount can reach the source by its path, or `across` authorities."""
    ours, theirs = source.mount, target.mount
    if ours is theirs:
        return True
    if type(ours.backend) is not type(theirs.backend) or ours.view != theirs.view:
        return False
    if ours.authority != theirs.authority and not (
        across and "copies_across_authorities" in theirs.features
    ):
        return False
    if ours.scheme == theirs.scheme:
        return True
    # Another scheme's rights, such as `read_only`, must not be bypassed by a rename.
    return across and place_of(ours, "").store == place_of(theirs, "").store


def resolve(
    pairings: Sequence[Pairing],
    command: Command,
    settings: Settings,
    token: str,
    known: Collection[Route] = (),
) -> list[Transfer]:
    """Give the single files first, by route, and then each tree. `known` are the run's routes."""
    places = overlap.refuse_known_overlaps(pairings, command.moves)
    refuse_overlap_below(pairings, command.moves or command.deletes)
    serials = next((route.serials for route in known), itertools.count(1))
    routes = {(route.source, route.target, route.policy): route for route in known}
    files: dict[Route, list[int]] = {}
    trees: list[tuple[Route, list[int]]] = []
    clear: set[tuple[Mount, str]] = set()
    pairings = list(pairings)
    for index, pairing in enumerate(pairings):
        key = (
            pairing.source.mount,
            pairing.target.mount,
            policy_for(pairing, command, settings, token),
        )
        route = routes.get(key) or routes.setdefault(key, Route(*key, serials))
        _refuse_harm(pairing, command, clear)
        if places[index][0] != places[index][1]:
            overlap.refuse_hidden_overlap(route, pairing)
        if pairing.entry.is_dir:
            trees.append((route, [index]))
            continue
        files.setdefault(route, []).append(index)
        if (route.policy.is_veiled or settings.no_clobber) and pairing.old is None:
            pairings[index] = pairing._replace(old=look(pairing.target))
    return [
        Transfer(route, [pairings[index] for index in indexes], places[indexes[0]])
        for route, indexes in (*files.items(), *trees)
    ]


def _refuse_harm(pairing: Pairing, command: Command, clear: set[tuple[Mount, str]]) -> None:
    source, entry, target = pairing[:3]
    if entry.is_dir and (command.moves or command.deletes):
        refuse_machine_root(source if command.moves else target)
    # Some stores hide all that lies below an object, where a move would put the only copies.
    if command.moves and target.mount.is_flat:
        refuse_files_above(target, target.prefix if entry.is_dir else target.path, clear)


def policy_for(pairing: Pairing, command: Command, settings: Settings, token: str) -> Policy:
    source, entry, target, named, old = pairing
    ours, theirs = source.mount, target.mount
    follow_link = not entry.is_dir and named and not command.moves
    is_paced_here = settings.bwlimit and "no_network" in theirs.features
    is_one_store = share_a_store(source, target, across=True)
    is_from_a_store = ours.features.isdisjoint({"machine_root", "no_network"})
    return Policy(
        token,
        *command,
        asks_first=settings.backup_dir is not None and not settings.dry_run,
        no_clobber=settings.no_clobber,
        is_exclusive=settings.no_clobber and not settings.dry_run and _writes_exclusively(target),
        dry_run=settings.dry_run,
        quick=settings.quick,
        allow_empty=settings.allow_empty,
        renames=command.moves
        and "rename" in theirs.native
        and settings.labels is None
        and share_a_store(source, target, across=False)
        and settings.links != "follow"
        and entry.link is None,
        in_store=is_one_store and "copy" in theirs.native and not is_paced_here,
        follow_link=follow_link,
        has_workers=settings.executor is not None,
        labels=labels.accepted(target, settings.labels),
        into_pipe=follow_link and old is not None and old.size < 0,
        is_veiled=(command.moves or command.deletes)
        and any(_is_cached_view(it, entry.is_dir) for it in (source, target)),
        keeps_extras=command.moves and is_one_store,
        umask=_umask() if is_from_a_store and "machine_root" in theirs.features else 0,
    )


def _writes_exclusively(target: Location) -> bool:
    is_declared = "exclusive_write" in target.mount.features
    return is_declared and "exclusive_write" in target.features_in_force()


def _is_cached_view(location: Location, is_dir: bool) -> bool:
    with naming(location):
        prefix = location.prefix if is_dir else parent_prefix(location.path)
        return location.mount.filesystem.is_cached_view(prefix)


def _umask() -> int:
    """Only Linux tells it. Elsewhere it must be changed, which other threads could notice."""
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        if told := re.search(rb"^Umask:\s*(\d+)", status.read(), re.MULTILINE):
            return int(told[1], 8)
    os.umask(mask := os.umask(0o077))
    return mask
