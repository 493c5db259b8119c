"""Copying a file in one piece: inside the store, or through memory."""

from __future__ import annotations

import errno
import io

from modfs.errors import SourceChangedError, marks, os_error
from modfs.host import history
from modfs.host.mount import Mount
from modfs.plugin import DeclinedError, Entry, Origin, WriteOptions
from modfs.storage import labels, verify
from modfs.toolkit.checksums import crc32
from modfs.transfer.control import Meter
from modfs.transfer.model import Copy, Done
from modfs.transfer.route import Route, blame_source, blame_target
from modfs.transfer.versions import (
    attributes_of,
    differences,
    is_steady,
    version_read,
    version_written,
)

ATTEMPTS = 4
"""For a source that changes, or arrives damaged. The host retries failed requests."""
AMENDED = "time or mode differs"
"""The reason to write an equal file anew, which counts as an update."""
_LARGEST_SURPRISE = 8 * 2**20
_PACED_ABOVE = 2**16


def write_options(route: Route, copy: Copy, source: Entry, crc: int | None = None) -> WriteOptions:
    policy = route.policy
    return WriteOptions(
        source.size if source.size >= 0 else None,
        exclusive=policy.is_exclusive,
        attributes=labels.laid_over(attributes_of(source, policy.umask), policy.labels),
        crc32=crc,
        follow_link=policy.follow_link,
        write_id=f"{policy.token}-{copy.serial:x}",
        amends=copy.reason == AMENDED,
    )


def finished(
    options: WriteOptions,
    size: int,
    reason: str,
    verified: bool,
    version: str | None,
    written: Entry | None,
) -> Done:
    action = "update" if options.amends else "copy"
    if written is None:
        return Done(action, size, reason, verified, version)
    lost = differences(options.attributes, written.attributes)
    trusted = version_written(written)
    return Done(action, size, reason, verified, version, trusted, written.settles_ns, lost)


def stat_again(route: Route, listed: Entry) -> Entry:
    """Describe a source that has changed, and raise if it is no longer a file of that kind."""
    now = route.source.filesystem.stat(listed.path)
    if now.is_dir or now.special != listed.special or (now.link and listed.link is None):
        raise blame_source(os_error(errno.EINVAL, "It is no longer the file that was listed"))
    return now._replace(link=listed.link)


def confirm_kind(route: Route, listed: Entry, opened: Entry) -> None:
    """Raise, before any read, if a file has given way to a link or to a pipe that would block."""
    if opened.version != listed.version or opened.special != listed.special:
        stat_again(route, listed)
        if opened.special != listed.special:
            raise blame_source(SourceChangedError())


def read_regular(mount: Mount, listed: Entry) -> tuple[Entry, bytes]:
    """Read a small file, unless it has become a large one, or a pipe that would block."""
    reading = mount.random_access
    if "machine_root" not in mount.features:
        return reading.read_file(listed.path)
    reader = reading.open_reader(listed.path)
    try:
        if not 0 <= reader.entry.size <= max(2 * listed.size, _LARGEST_SURPRISE):
            raise SourceChangedError
        return reader.entry, reading.read_at(reader, 0, reader.entry.size)
    finally:
        reading.close_reader(reader)


def read_listed(route: Route, listed: Entry) -> tuple[Entry, bytes]:
    entry, data = read_regular(route.source, listed)
    if not route.source.is_flat:
        confirm_kind(route, listed, entry)
    return entry, data


def origin_of(route: Route, source: Entry) -> Origin:
    """Name a source for the target, which by its path alone would copy the present version."""
    mount = route.source
    if mount.at_ns is None:
        return Origin(mount.authority, source)
    if mount.can("list_history"):
        for revision in history.revisions_of(mount.filesystem.list_history, source.path):
            return Origin(mount.authority, source, revision.version_id)
    raise DeclinedError


def copy_in_store(route: Route, copy: Copy, source: Entry) -> Done:
    version = source.version if is_steady(route.source, source) else None
    is_labelled = route.policy.labels is not None
    if is_labelled and source.attributes is None:
        source = stat_again(route, source)
        version = version if version == source.version else None
    options = write_options(route, copy, source)
    if not is_labelled and (source.attributes is None or not route.is_local):
        options = options._replace(attributes=None)  # The store keeps more than an entry tells.
    origin = origin_of(route, source)
    try:
        written = route.target.filesystem.copy(origin, copy.path, options)
    except OSError as error:
        # The source's fault, if any, shows when it is opened alone.
        if not isinstance(error, SourceChangedError) and not marks(error).passing:
            with verify.opened(route.source, source.path) as reader:
                confirm_kind(route, source, reader.entry)
        blame_target(error)
        raise
    return finished(options, source.size, copy.reason, True, version, written)


def copy_whole(route: Route, copy: Copy, listed: Entry, meter: Meter) -> Done:
    steady = is_steady(route.source, listed)
    # Bytes are paced where they cross the network.
    paces_upload = route.source_is_near and listed.size > _PACED_ABOVE
    if not paces_upload:
        meter.add(listed.size)
    source, data, verified = verify.read_whole(route.source, lambda: read_listed(route, listed))
    is_paced = paces_upload and meter.pace.bytes_per_second is not None
    stream = _PacedBytes(data, meter) if is_paced else io.BytesIO(data)
    options = write_options(route, copy, source, None if route.target_is_near else crc32(data))
    try:
        written = route.target.writable.write(copy.path, stream, options)
    except Exception as error:
        blame_target(error)
        raise
    verified &= is_verified(route, written)
    version = version_read(listed, source, steady)
    return finished(options, len(data), copy.reason, verified, version, written)


def is_verified(route: Route, written: Entry | None) -> bool:
    """Say whether more than its length vouches for a write. The host has checked what there is."""
    return route.writes_are_verified or any(
        it.algorithm == "crc32" and it.certain for it in (written.checksums if written else ())
    )


class _PacedBytes(io.BytesIO):
    """Counts each byte when it is first read."""

    def __init__(self, data: bytes, meter: Meter) -> None:
        super().__init__(data)
        self._meter = meter

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._meter.add(max(self.tell() - self._meter.moved, 0))
        return data
