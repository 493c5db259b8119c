"""Finding out whether two URIs name one place, however they are spelled."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from modfs.host.location import Location
from modfs.host.threads import map_ordered
from modfs.plugin import WriteOptions, temporary_name
from modfs.toolkit.paths import lineage, parent_prefix
from modfs.transfer.control import RefusalError
from modfs.transfer.planning.holdings import folded
from modfs.transfer.route import is_flat, overlap_width, place_of

if TYPE_CHECKING:
    from modfs.host.mount import Mount


def overlap_refusal(source: Location, target: Location) -> RefusalError:
    return RefusalError(
        f"{source.shown} and {target.shown} overlap; choose a destination outside the source"
    )


@contextlib.contextmanager
def witness(mount: Mount, prefix: str, write_id: str) -> Iterator[str]:
    """Put a hidden file in a directory for the length of the block, and give its name."""
    name, data = temporary_name(write_id), write_id.encode()
    mount.writable.write(prefix + name, io.BytesIO(data), WriteOptions(len(data)))
    try:
        yield name
    finally:
        mount.filesystem.delete_many([prefix + name])


def sees(mount: Mount, path: str) -> bool:
    """Say whether a witness is at `path`. Some servers answer any path, so its content counts."""
    try:
        data = mount.random_access.read_file(path)[1]
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return False
    return path.endswith(temporary_name(data.decode("ascii", "replace") or None))


def may_be_one(source: Location, target: Location, *, moves: bool) -> bool:
    """Say whether two places that `locate` tells apart are worth a probe."""
    if is_flat(source.mount) and is_flat(target.mount):
        return place_of(source.mount, "").store != place_of(target.mount, "").store
    if moves or not (is_flat(source.mount) or is_flat(target.mount)):
        return True
    # A bucket can be mounted as a disk, but then its names show in the disk's paths.
    ours, theirs = (
        folded(f"{it.mount.authority}/{it.path}").strip("/").split("/") for it in (source, target)
    )
    return ours[-1] in theirs or theirs[-1] in ours


def look_nested(source: Location, target: Location) -> bool:
    """Say whether one tree would lie inside the other if their stores were one."""
    ours, theirs = (
        f"{it.mount.authority}/{it.prefix}" if is_flat(it.mount) else it.prefix
        for it in (source, target)
    )
    if is_flat(source.mount) != is_flat(target.mount) or ours == theirs or not (ours and theirs):
        return False
    return ours.startswith(theirs) or theirs.startswith(ours)


def trees_overlap(written: Location, other: Location, write_id: str) -> bool:
    """Write a witness in one tree, and look for it wherever an overlap would put it."""
    inner = [written.prefix[len(above) :] for above in ("", *lineage(written.prefix))]
    places = {"", *lineage(other.prefix), *(other.prefix + tail for tail in inner)}
    with witness(written.mount, written.prefix, write_id) as name:
        paths = [place + name for place in sorted(places, key=len, reverse=True)]
        width = overlap_width(other.mount, 8)
        return any(list(map_ordered(lambda path: sees(other.mount, path), paths, width)))


def share_a_directory(written: Location, other: Location, write_id: str) -> bool:
    with witness(written.mount, parent_prefix(written.path), write_id) as name:
        return sees(other.mount, parent_prefix(other.path) + name)
