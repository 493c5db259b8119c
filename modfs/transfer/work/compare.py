"""Finding out whether two files are equal, as cheaply as their stores allow."""

from __future__ import annotations

import contextlib
import itertools

from modfs.errors import SourceChangedError, UnsupportedOperationError, marks
from modfs.host.mount import Mount
from modfs.plugin import DeclinedError, Entry, Origin, WriteOptions
from modfs.storage import labels, verify
from modfs.toolkit.checksums import CRCS
from modfs.transfer.control import Meter
from modfs.transfer.model import Copy, Done
from modfs.transfer.route import MIB, Route, blame_target, blaming
from modfs.transfer.versions import (
    attributes_of,
    differences,
    is_steady,
    lacks_attributes,
    looks_current,
    version_written,
)
from modfs.transfer.work.files import AMENDED, confirm_kind, read_listed, read_regular

DIFFERENT = "content differs"


def compare(route: Route, copy: Copy, meter: Meter) -> Done | str:
    """Give the skip or the update of an equal file, or the reason to copy."""
    assert copy.old is not None
    if route.policy.checks:
        return _check(route, copy.source, copy.old, meter)
    try:
        return _Pair(route, copy.source, copy.old, meter).judge(copy.is_equal)
    except SourceChangedError:
        return "changed while being compared"
    except (FileNotFoundError, PermissionError):
        # If the fault is the source's, the copy will meet it too.
        return "content cannot be compared"


def _check(route: Route, source: Entry, old: Entry, meter: Meter) -> Done | str:
    try:
        if route.policy.checks == "bytes":
            is_equal = same_bytes(route, source, old, meter)
        else:
            is_equal = _Pair(route, source, old, meter).have_one_content()
    except OSError as error:
        with verify.opened(route.source, source.path) as reader:  # Raises if the fault is there.
            is_intact = reader.entry.version == source.version and not marks(error).passing
        raise blame_target(error) if is_intact else error from None
    return Done("skip", max(source.size, 0)) if is_equal else DIFFERENT


def have_one_content(route: Route, source: Entry, old: Entry, meter: Meter) -> bool:
    return source.size == old.size and _Pair(route, source, old, meter).have_one_content()


def same_bytes(route: Route, source: Entry, old: Entry, meter: Meter) -> bool:
    """Say whether both files are still those versions, and hold the same bytes."""
    pace, versions = meter.pace, (source.version, old.version)
    is_paced = not (route.source_is_near and route.target_is_near)
    if 0 <= source.size <= MIB and 0 <= old.size <= MIB:
        pace.admit(source.size * is_paced)
        first, ours = read_listed(route, source)
        second, theirs = read_regular(route.target, old)
        return ours == theirs and (first.version, second.version) == versions
    step = pace.step(MIB if route.is_local or min(source.size, old.size) < 0 else 2 * MIB)
    with (
        verify.opened(route.source, source.path) as left,
        verify.opened(route.target, old.path) as right,
        contextlib.closing(verify.chunks(route.source, left, step)) as lefts,
        contextlib.closing(verify.chunks(route.target, right, step)) as rights,
    ):
        confirm_kind(route, source, left.entry)
        if (left.entry.version, right.entry.version) != versions or right.entry.special:
            return False
        for ours, theirs in itertools.zip_longest(lefts, rights, fillvalue=b""):
            pace.admit(len(ours) * is_paced)
            meter.moved += len(ours) * bool(route.policy.checks)  # Elsewhere a copy may follow.
            if ours != theirs:
                return False
    return True


class _Pair:
    def __init__(self, route: Route, source: Entry, old: Entry, meter: Meter) -> None:
        self._route = route
        self._source = source
        self._old = old
        self._meter = meter

    def judge(self, is_equal: bool) -> Done | str:
        route = self._route
        if route.policy.quick and not is_equal:
            self._describe()
            if looks_current(self._source, self._old):
                return self._align("same size and time", trusted=False)
            if not route.target.is_flat:  # An object is never written anew for its time alone.
                return "time differs"
        trusted = is_steady(route.source, self._source) and is_steady(route.target, self._old)
        if not (is_equal or self.have_one_content()):
            return DIFFERENT
        return self._align("same content", trusted)

    def _describe(self) -> bool:
        """Ask for the attributes and checksums that a listing lacks. Say whether it lacked any."""
        route, before = self._route, (self._source, self._old)
        self._source = _described(route.source, self._source)
        self._old = _described(route.target, self._old)
        return before != (self._source, self._old)

    # Content

    def have_one_content(self) -> bool:
        if self._source.size == self._old.size == 0:
            return True
        if self._source.size > MIB:  # Hashing twice would cost more than asking.
            self._describe()
        equal = self._by_checksums()
        if equal is None and self._describe():
            equal = self._by_checksums()
        if equal is None:
            return same_bytes(self._route, self._source, self._old, self._meter)
        return equal

    def _by_checksums(self) -> bool | None:
        """Give None if they do not tell."""
        route, source, old = self._route, self._source, self._old
        for ours, theirs in itertools.product(source.checksums, old.checksums):
            if ours.algorithm != theirs.algorithm:
                continue
            if ours.digest == theirs.digest and not ours.algorithm.startswith(CRCS):
                return True
            is_whole = not ours.algorithm.endswith("-parts")
            if ours.digest != theirs.digest and ours.certain and theirs.certain and is_whole:
                return False
        if route.source_is_near and old.checksums:
            return self._by_hashing((route.source, source), (route.target, old))
        if route.target_is_near and source.checksums:
            return self._by_hashing((route.target, old), (route.source, source))
        return None

    def _by_hashing(self, near: tuple[Mount, Entry], far: tuple[Mount, Entry]) -> bool | None:
        """Hold a file on this machine against the checksums of the other."""
        (mount, entry), proof = near, verify.check_for(*far, proving=True)
        crcs = [it for it in far[1].checksums if it.algorithm in CRCS and it.certain]
        checks = [*filter(None, [proof]), *map(verify.Check, crcs[:1])]
        if not checks:
            return None
        with verify.opened(mount, entry.path) as reader:
            if reader.entry.version != entry.version or reader.entry.special:
                raise SourceChangedError
            for data in verify.chunks(mount, reader):
                self._meter.pace.check()
                self._meter.moved += len(data) * bool(self._route.policy.checks)
                for check in checks:
                    check.update(data)
        if any(check.is_certain and not check.matches for check in checks):
            return False
        return True if proof and proof.matches else None

    # Attributes

    def _align(self, reason: str, trusted: bool) -> Done | str:
        """Bring an equal file's time and mode up to date."""
        route, target = self._route, self._route.target
        changes = () if route.policy.moves else self._changes() + self._lacking_labels()
        source, old = self._source, self._old
        if changes and old.inode is not None:  # Its other names must stay as they are.
            return AMENDED
        if "metadata" in changes and target.can("set_attributes"):  # It sets only time and mode.
            return AMENDED
        if changes and not route.policy.dry_run:
            try:
                with blaming(blame_target):
                    old = self._change(changes)
            except (DeclinedError, PermissionError, UnsupportedOperationError):
                # A file of our own may take the mode that somebody else's refuses.
                if "mode" in changes or "metadata" in changes:
                    return AMENDED
        lost: tuple[str, ...] = ()
        if changes and not route.policy.dry_run and target.can("set_attributes"):
            lost = differences(attributes_of(source, route.policy.umask), old.attributes)
        action = "skip"
        if made := [change for change in changes if change not in lost]:
            action, reason = "update", f"new {' and '.join(made)}"
        versions = (source.version, version_written(old)) if trusted else (None, None)
        return Done(action, source.size, reason, True, *versions, old.settles_ns, lost)

    def _lacking_labels(self) -> tuple[str, ...]:
        if (wanted := self._route.policy.labels) is None:
            return ()
        self._old = _described(self._route.target, self._old)
        return () if labels.are_on(self._old.attributes, wanted) else ("metadata",)

    def _changes(self) -> tuple[str, ...]:
        route = self._route
        if "keeps_attributes" not in route.target.features:
            return ()
        self._source = _described(route.source, self._source)
        own = self._source.attributes
        if own is None or own[:2] == (None, None):
            return ()
        self._old = _described(route.target, self._old)
        have = self._old.attributes
        # A file that has the store's very mode is the original, and the umask is not for it.
        if own.mode is not None and own.mode != (have and have.mode):
            own = own._replace(mode=own.mode & ~route.policy.umask)
        if not route.target.can("set_attributes"):
            own = own._replace(mtime_ns=None)
        return differences(own, have)

    def _change(self, changes: tuple[str, ...]) -> Entry:
        target, old = self._route.target, self._old
        wanted = attributes_of(self._source, self._route.policy.umask)
        assert old.attributes is not None
        mode = wanted.mode if "mode" in changes else old.attributes.mode
        changed = old.attributes._replace(mtime_ns=wanted.mtime_ns, mode=mode)
        changed = labels.laid_over(changed, self._route.policy.labels)
        if not target.can("set_attributes"):
            options = WriteOptions(old.size, attributes=changed, amends=True)
            written = target.filesystem.copy(Origin(target.authority, old), old.path, options)
            return written or old._replace(version=None)
        target.filesystem.set_attributes(old.path, changed)
        now = target.filesystem.stat(old.path)
        is_unedited = now.size == old.size and (
            now.mtime_ns == old.mtime_ns or "time" not in differences(changed, now.attributes)
        )
        return now if is_unedited else now._replace(version=None)


def _described(mount: Mount, entry: Entry) -> Entry:
    if not lacks_attributes(mount, entry):
        return entry
    now = mount.filesystem.stat(entry.path)
    if (now.version, now.size) != (entry.version, entry.size):
        raise SourceChangedError
    return now
