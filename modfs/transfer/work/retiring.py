"""The second half of a move: removing each source whose copy is seen to be in place."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable
from typing import TypeVar

from modfs.errors import SourceChangedError, os_error
from modfs.plugin import Entry
from modfs.storage.remove import IN_USE, remove_names
from modfs.toolkit.paths import folded, last_name, parent_prefix
from modfs.transfer.control import Meter
from modfs.transfer.model import Done, Removed, Retire, RetireDirectories
from modfs.transfer.resolve.overlap import share_a_directory
from modfs.transfer.route import Route, blame_source, blame_target, blaming
from modfs.transfer.versions import is_steady
from modfs.transfer.work.compare import same_bytes

MAYBE_ONE_FILE = (
    "The destination may be this very file, seen through a mount, so it was kept; "
    "if it is not, remove it yourself"
)
_COMPARISONS = 3
_T = TypeVar("_T")


class _GoneError(Exception):
    """The source has been removed already, perhaps by a request whose reply was lost."""


def retire(route: Route, step: Retire, meter: Meter) -> Done:
    lost: tuple[str, ...] = ()
    with contextlib.suppress(_GoneError):
        copy = _copy_of(route, step)
        if step.source.link is not None:
            _retire_link(route, step, copy)
        elif _unless_gone(route.source.filesystem.is_being_written, step.source.path):
            raise os_error(errno.EBUSY, "A program has it open for writing, so it was kept")
        else:
            is_intact = step.target_version is not None and copy.version == step.target_version
            lost = _carry_extras(route, step.source.path, step.path)
            if not (is_intact and _retire_by_version(route, step)):
                _retire_if_equal(route, step, meter)
    return Done("retire", not_kept=lost)


def retire_directories(route: Route, step: RetireDirectories, meter: Meter) -> Removed:
    lost = [it for pair in step.paths.items() for it in _carry_extras(route, *pair)]
    errors = remove_names(route.source, list(step.paths))
    failures = {path: blame_source(e) for path, e in errors.items() if e.errno not in IN_USE}
    return Removed(failures, tuple(lost))


def _copy_of(route: Route, step: Retire) -> Entry:
    try:
        with blaming(blame_target):
            return route.target.filesystem.stat(step.path)
    except FileNotFoundError:
        raise SourceChangedError("Its copy has been removed, so the source was kept") from None


def _carry_extras(route: Route, source: str, target: str) -> tuple[str, ...]:
    if route.policy.keeps_extras and route.target.can("copy_extended_attributes"):
        try:
            paths = source.removesuffix("/"), target.removesuffix("/")
            route.target.filesystem.copy_extended_attributes(*paths)
        except FileNotFoundError:
            pass
        except OSError:
            return ("extended attributes",)
    return ()


def _retire_link(route: Route, step: Retire, copy: Entry) -> None:
    link = step.source
    if step.stays_a_link:
        is_in_place = copy.link == link.link
    elif link.is_dir:
        is_in_place = copy.is_dir
    else:  # What it led to may have been moved too, so the two cannot be compared.
        is_known = step.target_version is not None and copy.version == step.target_version
        is_in_place = is_known or (copy.size == link.size and not copy.is_dir)
    if _unless_gone(route.source.filesystem.read_link, link.path) != link.link or not is_in_place:
        raise _changed()
    _require_two_files(route, step)
    _remove(route, step.source.path)


def _retire_by_version(route: Route, step: Retire) -> bool:
    """Removing a hard link changes the version of the others, so a miss is not yet a failure."""
    if step.source_version is None or route.policy.is_veiled:
        return False
    try:
        _unless_gone(route.source.filesystem.delete_version, step.source.path, step.source_version)
    except SourceChangedError:
        return False
    return True


def _retire_if_equal(route: Route, step: Retire, meter: Meter) -> None:
    filesystem, path = route.source.filesystem, step.source.path
    for _ in range(_COMPARISONS):
        source, copy = _unless_gone(filesystem.stat, path), _copy_of(route, step)
        if route.policy.is_veiled:
            _require_untouched(route, step.source, source)
        is_steady(route.source, source)
        with contextlib.suppress(SourceChangedError):
            is_comparable = source.size == copy.size and copy.link is source.link is None
            if not (is_comparable and same_bytes(route, source, copy, meter)):
                continue
            _require_two_files(route, step)
            if source.version is not None:
                return _unless_gone(filesystem.delete_version, path, source.version)
            if _unless_gone(filesystem.stat, path)[:3] == source[:3]:
                return _remove(route, path)
    raise _changed()


def _require_untouched(route: Route, listed: Entry, now: Entry) -> None:
    """Writing the copy may be what changed the source, which then keeps even its size and time."""
    has_lost_a_name = listed.inode in route.unlinked
    if now[:3] != listed[:3] or not (now.version == listed.version or has_lost_a_name):
        raise SourceChangedError(MAYBE_ONE_FILE)
    if listed.inode is not None:
        route.unlinked.add(listed.inode)


def _require_two_files(route: Route, step: Retire) -> None:
    """A source that was copied onto itself, through a mount deep in the tree, is equal too."""
    ours, theirs = step.source.path, step.path
    directories = parent_prefix(ours), parent_prefix(theirs)
    if folded(last_name(ours)) != folded(last_name(theirs)) or directories in route.distinct:
        return
    if not (route.source.is_flat and route.target.is_flat) and route.target.can("delete"):
        here, there = (route.source, directories[0]), (route.target, directories[1])
        with blaming(blame_target):
            is_shared = share_a_directory(there, here, route.write_id())
        if is_shared:
            raise os_error(errno.EEXIST, "The destination is this very file, so it was kept")
    route.distinct.add(directories)


def _remove(route: Route, path: str) -> None:
    for error in remove_names(route.source, [path]).values():
        raise error


def _changed() -> SourceChangedError:
    return SourceChangedError("The source no longer equals its copy, so it was kept")


def _unless_gone(call: Callable[..., _T], *arguments: str) -> _T:
    try:
        return call(*arguments)
    except FileNotFoundError:
        raise _GoneError from None
