"""Making the target's directories, and giving them their time and mode."""

from __future__ import annotations

import contextlib
import errno
import io

from modfs.host.mount import Mount
from modfs.plugin import Attributes, Entry, WriteOptions
from modfs.transfer.control import Meter
from modfs.transfer.model import Done, FinishDirectory, MakeDirectory, Unlock
from modfs.transfer.route import Route, blame_source, blaming
from modfs.transfer.versions import differences, directory_version, is_private, lacks_attributes


def make_directory(route: Route, step: MakeDirectory, meter: Meter) -> Done:
    """A store keeps a directory's mode only if it is private: any other is what a disk gives."""
    (source, path, old, only_for_mode), target = step, route.target
    if old is None and route.policy.dry_run:
        return Done("mkdir", 0, "new")
    with blaming(blame_source):
        mode = _mode_of(route.source, source) if "keeps_attributes" in target.features else None
    if mode is not None and not (target.is_flat or route.source.is_flat):
        mode |= 0o700  # It must be filled first, and gets its very mode at the end.
    done, now = Done("mkdir", 0, "new"), old
    if old is not None:
        have = _mode_of(target, old)
        if not _needs_mode(mode, have, route.policy.umask):
            done = Done("")
        elif route.policy.dry_run:
            return Done("update", 0, "new mode")
        else:
            done = Done("update", 0, "new mode")
    if done.action:
        is_kept = old is not None or is_private(mode)
        try:
            now = _make(route, path, mode & ~route.policy.umask if mode and is_kept else None)
        except OSError as error:
            if error.errno != errno.EINVAL or not only_for_mode:  # The store holds no markers.
                raise
            return Done("", not_kept=("mode",))
    versions = directory_version(source), now and directory_version(now)
    return done._replace(source_version=versions[0], target_version=versions[1])


def _needs_mode(mode: int | None, have: int | None, umask: int) -> bool:
    if mode is None or have in (mode, mode & ~umask):
        return False
    return is_private(mode) or is_private(have)


def _mode_of(mount: Mount, directory: Entry) -> int | None:
    if directory.version is not None and lacks_attributes(mount, directory):
        with contextlib.suppress(FileNotFoundError):
            directory = mount.native["stat"](directory.path)
    return directory.attributes and directory.attributes.mode


def _make(route: Route, path: str, mode: int | None) -> Entry | None:
    mount = route.target
    if mount.is_flat and "write" in mount.native and "mkdir" not in mount.native:
        # `makedirs` would look first, and mark no directory that holds anything.
        attributes = None if mode is None else Attributes(mode=mode)
        options = WriteOptions(size=0, crc32=0, attributes=attributes)
        written = mount.native["write"](path, io.BytesIO(), options)
        return written if isinstance(written, Entry) else None
    mount.filesystem.makedirs(path)
    if mode is not None and not mount.is_flat and mount.can("set_attributes"):
        with contextlib.suppress(PermissionError):
            mount.filesystem.set_attributes(path, Attributes(mode=mode | 0o700))
    return mount.filesystem.stat(path) if route.source.is_flat and mount.low_latency else None


def unlock(route: Route, step: Unlock, meter: Meter) -> Done:
    if not route.policy.dry_run:
        with contextlib.suppress(PermissionError):
            route.target.filesystem.set_attributes(step.path, Attributes(mode=step.mode))
    return Done("")


def finish_directory(route: Route, step: FinishDirectory, meter: Meter) -> Done:
    filesystem, (path, wanted, reason) = route.target.filesystem, step
    if not route.policy.dry_run:
        try:
            if not differences(wanted, filesystem.stat(path).attributes):
                return Done("")
            try:
                filesystem.set_attributes(path, wanted)
            except PermissionError:  # Only an owner may, and on some shares nobody.
                return Done("", not_kept=differences(wanted, filesystem.stat(path).attributes))
        # A directory whose copy failed may not be there.
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            return Done("")
    return Done("update" if reason else "", 0, reason)
