"""Small files whose requests travel together. What a batch misses comes back as `Again`."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from modfs.plugin import Entry, WriteOptions
from modfs.storage import verify
from modfs.toolkit.checksums import crc32
from modfs.transfer.control import Meter
from modfs.transfer.model import STILL_OPEN, Again, Copy, Done, Result
from modfs.transfer.route import Route, blame_target, blaming
from modfs.transfer.versions import (
    await_tick,
    differences,
    is_steady,
    version_read,
    version_written,
)
from modfs.transfer.work.files import finished, read_listed, write_options

LARGEST_FILE = 128 * 2**10
_REST_SECONDS = 5.0
"""After a batch with several misses. Single calls back off from a store that is overloaded."""

_T = TypeVar("_T")


def suits(route: Route) -> bool:
    """Say whether batches would spare this route any waiting."""
    policy, source, target = route.policy, route.source, route.target
    if route.is_local or policy.in_store or policy.renames or policy.dry_run or policy.into_pipe:
        return False
    if policy.is_exclusive:  # A batch's writes take no conditions.
        return False
    return (
        (source.low_latency or "read_files" in source.native)
        and (target.low_latency or "write_files" in target.native)
        and route.writes_are_verified
        and not (source.is_capped or target.is_capped)
    )


def fits(task: object) -> bool:
    if type(task) is not Copy or task.old or task.base or task.reason == STILL_OPEN:
        return False
    return 0 <= task.source.size <= LARGEST_FILE


def copy_together(route: Route, copies: Sequence[Copy], meter: Meter) -> list[Result]:
    results: list[Result] = [Again()] * len(copies)
    if time.monotonic() < route.batches_rest_until:
        return results
    steady = [bool(_unless_it_fails(is_steady, route.source, copy.source)) for copy in copies]
    files, facts = [], []
    for index, file in enumerate(_read(route, [copy.source for copy in copies])):
        if file is None:
            continue
        (source, data), copy = file, copies[index]
        if check := source.checksums and verify.check_for(route.source, source):
            check.update(data)
            if not check.matches:
                continue
        options = write_options(route, copy, source, None if route.target_is_near else crc32(data))
        files.append((copy.path, data, options))
        verified = route.source_is_near or bool(check)
        facts.append((index, verified, version_read(copy.source, source, steady[index])))
    meter.pace.check()
    done = 0
    for (_, data, options), (index, verified, version), written in zip(
        files, facts, _write(route, files), strict=True
    ):
        if written is not None:
            reason = copies[index].reason
            results[index] = finished(options, len(data), reason, verified, version, written)
            done += 1
    if len(copies) - done > 1:
        route.batches_rest_until = time.monotonic() + _REST_SECONDS
    return results


def suits_the_store(route: Route) -> bool:
    """Say whether the target can copy a batch by itself."""
    policy, is_one = route.policy, route.source.authority == route.target.authority
    is_plain = not (policy.renames or policy.dry_run or policy.follow_link or policy.umask)
    is_plain &= policy.labels is None
    is_plain &= not policy.is_exclusive
    return policy.in_store and is_plain and is_one and "copy_files" in route.target.native


def copy_in_store(route: Route, tasks: Sequence[object]) -> list[Done | None]:
    """Give None for each task that is still to be performed."""
    chosen = {
        index: task
        for index, task in enumerate(tasks)
        if type(task) is Copy and task.reason == "new" and not task.twin and task.source.version
    }
    results: list[Done | None] = [None] * len(tasks)
    if not chosen:
        return results
    await_tick(max(copy.source.settles_ns for copy in chosen.values()))
    now, files = time.time_ns(), [(copy.source, copy.path) for copy in chosen.values()]
    copies = _unless_it_fails(route.target.filesystem.copy_files, files) or ()
    for (index, copy), written in zip(chosen.items(), copies, strict=False):
        if written is not None and written.size == (source := copy.source).size:
            version = source.version if source.settles_ns <= now else None
            versions = version, version_written(written), written.settles_ns
            lost = differences(source.attributes, written.attributes)
            results[index] = Done("copy", source.size, "new", True, *versions, lost)
    return results


def _read(route: Route, sources: list[Entry]) -> Sequence[tuple[Entry, bytes] | None]:
    if route.source.low_latency:
        return [_unless_it_fails(read_listed, route, source) for source in sources]
    return route.source.random_access.read_files([source.path for source in sources])


def _write(route: Route, files: list[tuple[str, bytes, WriteOptions]]) -> Sequence[Entry | None]:
    writable = route.target.writable
    if route.target.low_latency:
        return [
            _unless_it_fails(writable.write, path, io.BytesIO(data), options)
            for path, data, options in files
        ]
    with blaming(blame_target):
        return writable.write_files(files)


def _unless_it_fails(call: Callable[..., _T], *args: Any) -> _T | None:
    try:
        return call(*args)
    except OSError:
        return None
