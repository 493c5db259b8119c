"""Putting old files into a run's folder, as cheaply as the two stores allow."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from modfs.errors import TransferError
from modfs.host.location import Location
from modfs.plugin import DeclinedError, Entry, TransferEvent
from modfs.storage.spill import SpillMap
from modfs.toolkit.paths import folded, is_temporary, lineage, parent_prefix
from modfs.transfer.model import Copy, Place
from modfs.transfer.resolve.routes import Command, policy_for, share_a_store
from modfs.transfer.route import Pairing, Route, Transfer, naming
from modfs.transfer.run import Run
from modfs.transfer.settings import Settings

_LONGEST_NAME = 700
"""In bytes. It leaves room for the folder within S3's 1,024."""
_LONGEST_PART = 255


class Shelf:
    """Gives each old file its own name again, unless some store might confuse it with another."""

    def __init__(self) -> None:
        self._taken: SpillMap[str] = SpillMap()
        self._numbers = itertools.count(1)

    def close(self) -> None:
        self._taken.close()

    def place(self, name: str) -> str:
        taken, key, parts = self._taken, folded(name), name.split("/")
        directories = [(folded(it), it) for it in lineage(name)]
        is_plain = (
            name.isprintable()
            and len(name.encode()) <= _LONGEST_NAME
            and all(_is_plain(part) for part in parts)
        )
        is_taken = taken.get(key) or taken.get(f"{key}/")
        if not is_plain or is_taken or any(taken.get(it[:-1]) for it, _ in directories):
            return f"others/{next(self._numbers)}"
        taken.update([(key, name), *directories])
        return f"files/{name}"


def _is_plain(part: str) -> bool:
    is_odd = part[-1:] in ("", ".", " ") or "\\" in part or is_temporary(part)
    return not is_odd and len(part.encode()) <= _LONGEST_PART


class OldFile(NamedTuple):
    entry: Entry
    copy: Location
    is_deleted: bool


def save(run: Run, root: Location, files: Sequence[OldFile]) -> dict[str, Exception]:
    """Give the error of each path that is not safe yet. All others are, on stable storage."""
    if not files:
        return {}
    store = files[0].copy.mount
    is_near = share_a_store(root, files[0].copy, across=False) and not store.is_flat
    directories: set[str] = set()
    rest = [it for it in files if not (is_near and _save_by_name(root, it, directories))]
    errors = _copy(run, root, rest) if rest else {}
    if "sync_files" in store.native:
        with naming(files[0].copy):
            store.filesystem.sync_files(
                [it.copy.path for it in files if it.entry.path not in errors]
            )
    return errors


def _save_by_name(root: Location, file: OldFile, directories: set[str]) -> bool:
    mount, entry, path = root.mount, file.entry, file.copy.path
    # A write in place, through this name or another, would reach a hard link too.
    can_link = "make_hard_link" in mount.native and "atomic_write" in mount.features
    if entry.link is not None or entry.inode is not None:
        return False
    with contextlib.suppress(OSError, DeclinedError):
        if (directory := parent_prefix(path)) not in directories:
            mount.filesystem.makedirs(directory)
            directories.add(directory)
        if can_link:
            mount.filesystem.make_hard_link(entry.path, path)
        elif file.is_deleted and "rename" in mount.native:
            mount.filesystem.rename(entry.path, path)
        return can_link or (file.is_deleted and "rename" in mount.native)
    return False


def _copy(outer: Run, root: Location, files: Sequence[OldFile]) -> dict[str, Exception]:
    paths = {file.copy.shown: file.entry.path for file in files}
    errors: dict[str, Exception] = {}

    def note(event: TransferEvent) -> None:
        assert isinstance(event.error, Exception)
        if event.target not in paths:  # The store as a whole has failed.
            raise event.error
        errors[paths[event.target]] = event.error

    jobs, rate = outer.settings.jobs, outer.settings.bwlimit
    settings = Settings(
        jobs=jobs, bwlimit=rate, on_failure=note, progress=lambda _: outer.pace.check()
    )
    run = Run(outer.host, settings, Command())
    pairings = [Pairing(root.at(it.entry.path), it.entry, it.copy, False, None) for it in files]

    def body() -> None:
        policy = policy_for(pairings[0], run.command, settings, run.runs.token)._replace(umask=0)
        route = Route(root.mount, pairings[0].target.mount, policy, itertools.count(1))
        transfer = Transfer(route, pairings, (Place("", ""), Place("", "")))
        run.admit([transfer])
        with run.staging(transfer) as (execute, _):
            execute([[Copy(it.entry, it.copy.path, "kept", next(route.serials)) for it in files]])

    with contextlib.suppress(TransferError):
        run.perform(body)
    outer.pace.check()
    return errors
