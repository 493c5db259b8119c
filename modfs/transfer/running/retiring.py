"""The second half of a move: removing each source whose copy is known to be whole."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable, Iterable
from typing import TypeVar

from modfs.plugin import SourceChangedError
from modfs.storage.spill import batched
from modfs.transfer.control import Meter
from modfs.transfer.moving.compare import same_bytes
from modfs.transfer.route import MIB, Route, is_flat, settle
from modfs.transfer.running.job import Job
from modfs.transfer.tasks import BEHIND_A_LINK, Moved

_COMPARISONS = 3
_Result = TypeVar("_Result")


def retire_files(job: Job) -> None:
    """Start removing the job's sources. The caller has passed its barrier, and drains the run."""
    route, run = job.mover.route, job.run
    assert job.moved is not None
    if run.settings.dry_run or job.run.lost_writes:
        return

    def retired(moved: Moved, result: Exception | None) -> None:
        if result is None:
            run.report.sources_kept -= 1
        else:
            job.fail(moved.source_path, moved.path, result, at_target=False)

    for moved in job.moved.drain():
        held = 0 if moved.version else 2 * MIB
        run.workers.put(lambda it, meter: _retire(route, it, meter), moved, retired, held)
        if run.workers.outstanding > 2000:
            run.drain(1000)


def retire_directories(job: Job, paths: Iterable[str]) -> None:
    """Remove those that are empty, in the order given."""
    mount = job.source.mount
    for batch in batched(paths, 1000):
        job.run.pace.check()
        errors = dict(mount.filesystem.delete_many(batch)) if is_flat(mount) else {}
        for path in () if is_flat(mount) else batch:
            try:
                mount.filesystem.rmdir(path)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.EBUSY):
                    errors[path] = error
        for path, failure in errors.items():
            job.fail(path, job.target.path, failure, at_target=False)


def remove(route: Route, path: str) -> None:
    for error in route.source.filesystem.delete_many([path]).values():
        raise error


def _retire(route: Route, moved: Moved, meter: Meter) -> None:
    filesystem, path = route.source.filesystem, moved.source_path
    if moved.link == BEHIND_A_LINK:
        return
    with contextlib.suppress(_GoneError):
        if moved.link is not None:
            if _unless_gone(filesystem.read_link, path) != moved.link:
                raise _changed()
            remove(route, path)
            return
        if moved.version is not None:
            # Removing a hard link changes the version of the others, so the bytes may still agree.
            with contextlib.suppress(SourceChangedError):
                _unless_gone(filesystem.delete_version, path, moved.version)
                return
        _retire_if_equal(route, moved, meter)


def _retire_if_equal(route: Route, moved: Moved, meter: Meter) -> None:
    filesystem, path = route.source.filesystem, moved.source_path
    for _ in range(_COMPARISONS):
        source = _unless_gone(filesystem.stat, path)
        copy = route.target.filesystem.stat(moved.path)
        settle(source)
        with contextlib.suppress(SourceChangedError):
            if source.size != copy.size or not same_bytes(route, source, copy, meter):
                continue
            if source.version is not None:
                return _unless_gone(filesystem.delete_version, path, source.version)
            if _unless_gone(filesystem.stat, path)[:3] == source[:3]:
                return remove(route, path)
    raise _changed()


def _changed() -> SourceChangedError:
    return SourceChangedError("The source no longer equals its copy, so it was kept")


class _GoneError(Exception):
    """The source has been removed already, perhaps by a request whose reply was lost."""


def _unless_gone(call: Callable[..., _Result], *arguments: str) -> _Result:
    try:
        return call(*arguments)
    except FileNotFoundError:
        raise _GoneError from None
