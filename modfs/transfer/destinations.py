"""The rules for where a source goes: into a directory, or to a name of its own."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modfs.host.location import Location
from modfs.host.threads import map_ordered
from modfs.plugin import Entry, os_error
from modfs.transfer.control import RefusalError
from modfs.transfer.planning.holdings import folded
from modfs.transfer.route import is_flat, is_missing, is_native, place_of
from modfs.transfer.running.engine import Run
from modfs.transfer.settings import Settings

_INTO_ITSELF = "A directory cannot move into itself"


class Pairing(NamedTuple):
    source: Location
    entry: Entry
    target: Location
    named: bool
    """Whether the user spelled the target out, so that a link there is meant to be followed."""
    old: Entry | None
    """What is at the target, where directories are real."""


@contextlib.contextmanager
def naming(location: Location, onto: Location | None = None) -> Iterator[None]:
    """Give errors their URI: that of `onto`, if there is one and it was in the way."""
    try:
        yield
    except OSError as error:
        if (
            onto is not None
            and error.errno == errno.EINVAL
            and onto.path.startswith(location.prefix)
        ):
            error.strerror = _INTO_ITSELF
        in_the_way = error.errno in (errno.EISDIR, errno.ENOTEMPTY, errno.EEXIST)
        (onto if onto is not None and in_the_way else location).explain(error)
        raise


def look(location: Location) -> Entry | None:
    with naming(location), contextlib.suppress(FileNotFoundError):
        return location.mount.filesystem.stat(location.path)
    return None


def root_of(target: Location) -> Entry | None:
    """Give a tree's target if it is a real directory, and raise if it is a file."""
    if is_flat(target.mount):
        return None
    return look(target._replace(path=target.prefix))


def stays_a_link(settings: Settings, entry: Entry, target: Location) -> bool:
    return (
        entry.link is not None and settings.links == "keep" and is_native(target.mount, "make_link")
    )


def pair_up(
    run: Run, sources: Sequence[Location], target: Location, recursive: bool, *, moves: bool
) -> list[Pairing]:
    """Of several sources, one that is missing fails alone."""

    def describe(source: Location) -> Entry | OSError:
        try:
            return _source_entry(run.settings, source, target, recursive, moves)
        except OSError as error:
            return source.explain(error)

    found = []
    width = max((source.mount.overlap for source in sources), default=1)
    for source, entry in zip(sources, map_ordered(describe, sources, width), strict=True):
        run.pace.check()
        if isinstance(entry, Entry):
            found.append((source, entry))
        elif len(sources) == 1 or isinstance(entry, IsADirectoryError):
            raise entry
        else:
            run.fail(source.shown, entry, source.shown, None)
    if not found:
        return []
    into, old = _is_spelled_as_directory(target), None
    if not into and not any(entry.is_dir for _, entry in found):
        # A plain write must not need the right to look.
        with contextlib.suppress(PermissionError):
            old = look(target)
        into = old is not None and old.is_dir
    if len(sources) > 1 and not into:
        raise RefusalError(f"Several sources go into a directory; write {target.shown}/")
    if not into:
        ((source, entry),) = found
        return [Pairing(source, entry, target, True, root_of(target) if entry.is_dir else old)]
    root_of(target)
    pairings = [_pair_into(source, entry, target) for source, entry in found]
    _refuse_shared_targets(pairings, target)
    return pairings


def pair_for_rename(source: Location, target: Location) -> Pairing | None:
    """Fail as `os.replace` does. Give None if there is nothing to do."""
    with naming(source):
        entry = _source_entry(Settings(), source, target, True, True)
        ours = place_of(source.mount, entry.path)
    with naming(target):
        bare = target._replace(path=target.path.removesuffix("/"))
        if not entry.is_dir and bare.path != target.path:
            raise os_error(errno.EISDIR)
        old = look(bare)
        theirs = place_of(target.mount, target.prefix if entry.is_dir else target.path)
        if ours == theirs and entry.link is None and (old is None or old.link is None):
            return None
        is_directory = old is not None and old.is_dir and old.link is None
        if old is not None and entry.is_dir != is_directory:
            raise os_error(errno.EISDIR if is_directory else errno.ENOTDIR)
        if entry.is_dir and ours.holds(theirs):
            raise os_error(errno.EINVAL, _INTO_ITSELF)
        if is_directory and next(target.mount.filesystem.list_tree(target.path), None):
            raise os_error(errno.ENOTEMPTY)
    return Pairing(source, entry, target, True, None if is_flat(target.mount) else old)


def _source_entry(
    settings: Settings, source: Location, target: Location, recursive: bool, moves: bool
) -> Entry:
    if recursive and source.path[-1:] in ("", "/"):
        source.mount.require("list_dir")  # Or a web server's index page would pass for the tree.
    entry = source.mount.filesystem.stat(source.path)
    if moves and stays_a_link(settings, entry, target):
        return entry._replace(path=entry.path.removesuffix("/"), is_dir=False, size=0)
    if entry.is_dir and not recursive:
        raise os_error(errno.EISDIR)
    if entry.special and entry.link is not None and entry.size >= 0:
        raise os_error(errno.ENOENT, "The link leads nowhere")
    if entry.special and moves:
        raise os_error(errno.EINVAL, "A pipe or a device cannot be moved; copy it")
    return entry


def _is_spelled_as_directory(target: Location) -> bool:
    if target.path[-1:] in ("", "/"):
        return True
    return not is_flat(target.mount) and target.path.rpartition("/")[2] in (".", "..")


def _pair_into(source: Location, entry: Entry, directory: Location) -> Pairing:
    target = directory
    name = _name_of(source, entry)
    if name not in ("", ".", ".."):  # As with `cp -r . there/`, which copies the contents.
        target = directory.child(name)
    elif not entry.is_dir:
        raise RefusalError(f"{source.shown} has no name of its own; give the copy one")
    if is_flat(target.mount):
        return Pairing(source, entry, target, False, None)
    old = look(target)
    if old is not None and target is not directory:
        problem = None
        if entry.is_dir and (old.link is not None or not old.is_dir):
            kind = "link" if old.link is not None else "file"
            problem = os_error(errno.ENOTDIR, f"A {kind} is in the way of the directory")
        elif old.special and old.link is None:
            problem = os_error(errno.EEXIST, "A pipe or a device is in the way")
        if problem is not None:
            raise target.explain(problem)
    return Pairing(source, entry, target, False, old)


def _name_of(source: Location, entry: Entry) -> str:
    if entry.is_dir and not is_flat(source.mount) and source.uri.rstrip("/").endswith("/."):
        return "."
    if source.uri.rstrip("/") == ".":
        return "."
    path = entry.path
    if is_missing(source.mount, "list_dir") and is_missing(source.mount, "write"):
        # A store that can only be read by address has URLs, whose query may hold a secret.
        from urllib.parse import unquote

        name = unquote(path.partition("?")[0].partition("#")[0].rpartition("/")[2])
        return "" if "/" in name or "\0" in name else name
    return path.removesuffix("/").rpartition("/")[2]


def _refuse_shared_targets(pairings: Sequence[Pairing], directory: Location) -> None:
    if len(pairings) < 2:
        return
    folds = directory.mount.filesystem.folds_names(directory.prefix)
    taken: dict[str, Pairing] = {}
    for pairing in pairings:
        path = pairing.target.path
        rival = taken.setdefault(folded(path) if folds else path, pairing)
        if rival is pairing and pairing.target is directory:
            rival = pairings[pairing is pairings[0]]
        if rival is not pairing:
            raise RefusalError(
                f"{rival.source.shown} and {pairing.source.shown} would both go to "
                f"{pairing.target.shown}; copy them separately"
            )
