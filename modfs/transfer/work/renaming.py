"""Moving a whole directory in one step."""

from __future__ import annotations

import errno
import itertools

from modfs.host.location import Location
from modfs.plugin import DeclinedError
from modfs.transfer.resolve.destinations import naming_rename
from modfs.transfer.route import Transfer
from modfs.transfer.settings import Settings

MOST_COUNTED = 10_000


def rename_tree(transfer: Transfer, settings: Settings) -> list[int] | None:
    """Give the size of each file, or None if counting would take far longer than the rename.

    Decline if anything is to be merged or left out.
    """
    route, source, target, old = transfer.route, transfer.source, transfer.target, transfer.old
    is_whole = settings.filter is None and settings.links == "keep"
    is_in_the_way = old is not None and (settings.dry_run or old.link is not None)
    if not (route.policy.renames and is_whole) or route.target.is_flat or is_in_the_way:
        raise DeclinedError
    if settings.dry_run:
        return _sizes_in(source)
    try:
        with naming_rename(source, target):
            route.target.filesystem.rename(source.path, target.path)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            raise DeclinedError from None
        raise
    return _sizes_in(target)


def _sizes_in(tree: Location) -> list[int] | None:
    most = MOST_COUNTED if tree.mount.low_latency else MOST_COUNTED // 100
    try:
        entries = list(itertools.islice(tree.mount.filesystem.list_tree(tree.path), most + 1))
    except OSError:
        return None
    if len(entries) > most:
        return None
    return [0 if it.link else max(it.size, 0) for it in entries if it.link or not it.is_dir]
