"""Small files a batch at a time, where a store can take that.

A batch is only a means of speed. Whatever it does not manage is done again file by file, where
errors are retried and reported.
"""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from modfs.plugin import Entry, WriteOptions
from modfs.transfer.control import Meter
from modfs.transfer.moving.digests import crc32
from modfs.transfer.moving.mover import Mover, finished
from modfs.transfer.moving.reading import check_for
from modfs.transfer.route import Route, blame_target, is_native, settle
from modfs.transfer.tasks import Copy, Done

LARGEST_FILE = 128 * 2**10
_PAUSE_SECONDS = 5.0
"""After a batch with several misses. Single calls back off from a store that is overloaded."""

_T = TypeVar("_T")


def suits(route: Route) -> bool:
    """Say whether batches would spare this route any waiting."""
    manner, source, target = route.manner, route.source, route.target
    if route.is_local or manner.server_side or manner.renames or manner.dry_run or manner.in_order:
        return False
    batch_writes = is_native(target, "write_files") and "verified_write" in target.features
    return (
        (source.low_latency or is_native(source, "read_files"))
        and (target.low_latency or batch_writes)
        and source.max_concurrency is target.max_concurrency is None
    )


class Batches:
    """Shared by all threads."""

    def __init__(self, mover: Mover) -> None:
        self._mover = mover
        self._source = mover.route.source
        self._target = mover.route.target
        self._paused_until = 0.0

    def copy(self, tasks: Sequence[Copy], meter: Meter) -> list[Done | None]:
        results: list[Done | None] = [None] * len(tasks)
        if time.monotonic() < self._paused_until:
            return results
        settled = [settle(task.source) for task in tasks]
        files, facts = [], []
        for index, file in enumerate(self._read([task.source.path for task in tasks])):
            if file is None:
                continue
            source, data = file
            if check := check_for(self._source, source):
                check.update(data)
                if not check.matches:
                    continue
            listed, path, _, serial, _ = tasks[index]
            crc = None if self._target.low_latency else crc32(data)
            files.append((path, data, self._mover.options(source, serial, crc)))
            trusted = not source.settles_ns or (settled[index] and source.version == listed.version)
            verified = self._source.low_latency or check is not None
            facts.append((index, len(data), verified, source.version if trusted else None))
        meter.pace.check()
        for (index, size, verified, version), written in zip(
            facts, self._write(files), strict=True
        ):
            if written is not None:
                results[index] = finished(size, tasks[index].reason, verified, version, written)
        if results.count(None) > 1:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
        return results

    def _read(self, paths: list[str]) -> Sequence[tuple[Entry, bytes] | None]:
        reading = self._source.random_access
        if not self._source.low_latency:
            return reading.read_files(paths)
        return [_unless_it_fails(reading.read_file, path) for path in paths]

    def _write(self, files: list[tuple[str, bytes, WriteOptions]]) -> Sequence[Entry | None]:
        writing = self._target.writable
        if not self._target.low_latency:
            try:
                return writing.write_files(files)
            except OSError as error:
                blame_target(error)
                raise
        return [
            _unless_it_fails(writing.write, path, io.BytesIO(data), options)
            for path, data, options in files
        ]


def _unless_it_fails(call: Callable[..., _T], *args: Any) -> _T | None:
    try:
        return call(*args)
    except OSError:
        return None
