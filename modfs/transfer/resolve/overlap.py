"""Finding out whether two URIs name one place, however they are spelled."""

from __future__ import annotations

import contextlib
import errno
import io
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from modfs.errors import os_error
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import Entry, WriteOptions, temporary_name
from modfs.toolkit.paths import folded, last_name, lineage, parent_prefix
from modfs.transfer.control import RefusalError
from modfs.transfer.model import Place
from modfs.transfer.route import Pairing, Route, naming, place_of

Directory: TypeAlias = tuple[Mount, str]


def overlap_refusal(source: Location, target: Location) -> RefusalError:
    return RefusalError(
        f"{source.shown} and {target.shown} overlap; choose a destination outside the source"
    )


# By identity


def refuse_known_overlaps(pairings: Sequence[Pairing], moves: bool) -> list[tuple[Place, Place]]:
    """Give the true places of each source and its target."""
    width = min(max((it.source.mount.overlap for it in pairings), default=1), len(pairings))
    located = list(zip(pairings, map_ordered(_locate, pairings, width), strict=True))
    sources = {ours: pairing for pairing, (ours, _) in located}
    targets = {theirs: pairing for pairing, (_, theirs) in located}
    for pairing, (ours, theirs) in located:
        if theirs in sources and not (moves and ours == theirs and _only_respells(pairing)):
            raise RefusalError(
                f"{sources[theirs].source.shown} and {pairing.target.shown} are the same "
                + ("directory" if pairing.entry.is_dir else "file")
            )
        for above in sources.keys() & places_above(theirs):
            raise overlap_refusal(sources[above].source, pairing.target)
        for above in targets.keys() & places_above(ours):
            raise overlap_refusal(pairing.source, targets[above].target)
    return [places for _, places in located]


def _locate(pairing: Pairing) -> tuple[Place, Place]:
    source, entry, target = pairing[:3]
    with naming(source):
        ours = place_of(source.mount, entry.path)
    with naming(target):
        return ours, place_of(target.mount, target.prefix if entry.is_dir else target.path)


def places_above(place: Place) -> set[Place]:
    return {Place(place.store, prefix) for prefix in {"", *lineage(place.path)} - {place.path}}


def _only_respells(pairing: Pairing) -> bool:
    """Say whether this goes from `a` to `A`, on a disk that takes them for one name."""
    source, target = pairing.source, pairing.target
    ours, theirs = (it.path.removesuffix("/") for it in (source, target))
    return (
        source.mount is target.mount
        and parent_prefix(ours) == parent_prefix(theirs)
        and ours != theirs
        and folded(ours) == folded(theirs)
        and pairing.entry.link is None
        and (pairing.old is None or pairing.old.link is None)
        and "rename" in target.mount.native
    )


# By a probe: two stores may be one, whatever their identities say


@contextlib.contextmanager
def witness(mount: Mount, prefix: str, write_id: str) -> Iterator[str]:
    """Put a hidden file in a directory for the length of the block, and give its name."""
    name, data = temporary_name(write_id), write_id.encode()
    mount, prefix = mount.ground(prefix)  # Through a wrapper, the other side may not recognise it.
    mount.writable.write(prefix + name, io.BytesIO(data), WriteOptions(len(data)))
    try:
        yield name
    finally:
        mount.filesystem.delete_many([prefix + name])


def sees(mount: Mount, path: str) -> bool:
    """Say whether a witness is at `path`. Some servers answer any path, so its content counts."""
    try:
        mount, prefix = mount.ground(parent_prefix(path))
        data = mount.random_access.read_file(prefix + last_name(path))[1]
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return False
    return path.endswith(temporary_name(data.decode("ascii", "replace") or None))


def share_a_directory(written: Directory, other: Directory, write_id: str) -> bool:
    with witness(*written, write_id) as name:
        return sees(other[0], other[1] + name)


def trees_overlap(written: Location, other: Location, write_id: str) -> bool:
    """Write a witness in one tree, and look for it wherever an overlap would put it."""
    here, (mount, there) = written.mount.ground(written.prefix)[1], other.mount.ground(other.prefix)
    is_file = there[-1:] not in ("", "/")  # An archive holds nothing that is written.
    inner = [] if is_file else [here[len(above) :] for above in ("", *lineage(here))]
    places = {"", *lineage(there), *(there + tail for tail in inner)}
    with naming(written), witness(written.mount, written.prefix, write_id) as name:
        paths = [place + name for place in sorted(places, key=len, reverse=True)]
        return any(list(map_ordered(lambda path: sees(mount, path), paths, mount.width(8))))


def may_be_one(source: Location, target: Location, *, moves: bool) -> bool:
    """Say whether two places that `locate` tells apart are worth a probe."""
    if source.mount.at_ns is not None:
        return False
    if source.mount.is_flat and target.mount.is_flat:
        return place_of(source.mount, "").store != place_of(target.mount, "").store
    if moves or not (source.mount.is_flat or target.mount.is_flat):
        return True
    # A bucket can be mounted as a disk, but then its names show in the disk's paths.
    ours, theirs = (
        folded(f"{it.mount.authority}/{it.path}").strip("/").split("/") for it in (source, target)
    )
    return ours[-1] in theirs or theirs[-1] in ours


def refuse_hidden_overlap(route: Route, pairing: Pairing) -> None:
    """Probe before a move, and before a copy that would run into itself."""
    source, entry, target, _, old = pairing
    moves = route.policy.moves
    looks_close = _look_recoded(source, target) or (entry.is_dir and _look_nested(source, target))
    # An archive may well be unpacked into the folder that holds it.
    if route.policy.dry_run or not (moves or (looks_close and source.mount.keeps_names)):
        return
    if not may_be_one(source, target, moves=True):
        return
    written, other = (source, target) if moves and route.source_is_near else (target, source)
    if not written.mount.can("delete_many"):  # A witness would stay for ever.
        if not moves:
            return
        written, other = other, written
    if entry.is_dir:
        # A target that is yet to be made cannot hold the source.
        is_new = source.mount is target.mount and old is None
        is_one = not is_new and trees_overlap(written, other, route.write_id())
    else:
        directories = parent_prefix(source.path), parent_prefix(target.path)
        names = {folded(last_name(it.path)) for it in (source, target)}
        if len(names) > 1 or directories in route.distinct:
            return
        route.distinct.add(directories)
        here, there = ((it.mount, parent_prefix(it.path)) for it in (written, other))
        with naming(written):
            is_one = share_a_directory(here, there, route.write_id())
    if is_one:
        raise overlap_refusal(source, target)


def _look_recoded(source: Location, target: Location) -> bool:
    """Say whether files would be replaced by another view of them if the two stores were one."""
    if source.mount.view == target.mount.view or source.mount.is_flat != target.mount.is_flat:
        return False
    ours, theirs = ("/" + _whole_prefix(it) for it in (source, target))
    return ours.endswith(theirs) or theirs.endswith(ours)


def _whole_prefix(location: Location) -> str:
    mount = location.mount
    return f"{mount.authority}/{location.prefix}" if mount.is_flat else location.prefix


def _look_nested(source: Location, target: Location) -> bool:
    """Say whether one tree would lie inside the other if their stores were one."""
    ours, theirs = _whole_prefix(source), _whole_prefix(target)
    if source.mount.is_flat != target.mount.is_flat or ours == theirs or not (ours and theirs):
        return False
    return ours.startswith(theirs) or theirs.startswith(ours)


# Through a link


def link_objection(route: Route, link: Entry, old: Entry, root: Place) -> OSError | None:
    """Say why a link must not replace `old`: what it stands for would be gone.

    `root` is the whole destination, which may be just that name.
    """
    try:
        if old.link is not None:
            is_lost = _leads_straight_to(route, link, old.path)
        else:
            is_lost = root.holds(place_of(route.source, link.path)) or _reaches(route, link, old)
    except OSError as error:
        return error
    reason = "The link leads into the destination, and would replace what it leads to; exclude it"
    return os_error(errno.ELOOP, reason) if is_lost else None


def _leads_straight_to(route: Route, link: Entry, path: str) -> bool:
    text = (link.link or "").rstrip("/")
    step = text[1:] if text.startswith("/") else parent_prefix(link.path) + text
    if last_name(step) != last_name(path):
        return False
    return place_of(route.source, parent_prefix(step)) == place_of(
        route.target, parent_prefix(path)
    )


def _reaches(route: Route, link: Entry, old: Entry) -> bool:
    """Find out whether the link leads to `old` by another route, such as a shared mount."""
    try:
        referent = route.source.filesystem.stat(link.path)
    except FileNotFoundError:
        return False
    if referent.special or (referent.is_dir, referent.size) != (old.is_dir, old.size):
        return False
    if route.policy.dry_run:
        return referent.version is not None and referent.version == old.version
    there = place_of(route.source, referent.path).path
    if not old.is_dir:
        if folded(last_name(there)) != folded(last_name(old.path)):
            return False
        there = parent_prefix(there)
    here = old.path if old.is_dir else parent_prefix(old.path)
    return share_a_directory((route.target, here), (route.source, there), route.write_id())
