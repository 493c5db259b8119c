"""Transfers from and to a Python file object, such as standard input and output."""

from __future__ import annotations

import contextlib
import errno
import io
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

from modfs.errors import marks
from modfs.host.location import Location
from modfs.plugin import WriteOptions, os_error
from modfs.transfer.control import Meter
from modfs.transfer.destinations import look, naming
from modfs.transfer.moving.mover import writing
from modfs.transfer.moving.reading import opened, pass_through, read_whole
from modfs.transfer.options import URI
from modfs.transfer.records.leftovers import StreamRecord
from modfs.transfer.report import Report
from modfs.transfer.route import MIB, is_flat
from modfs.transfer.running.engine import Run
from modfs.transfer.settings import settings_from

if TYPE_CHECKING:
    from modfs.host.host import Host

STREAM = "-"
"""The URI of a stream in events."""
_READ_WHOLE = 8 * MIB


def copy_stream(
    host: Host, source: BinaryIO, dst: URI, size_hint: int | None, options: Mapping[str, Any]
) -> Report:
    if size_hint is not None and size_hint < 0:
        raise ValueError(f"size_hint must not be negative, but is {size_hint}")
    target = host.locate(dst)
    mount = target.mount

    def body(run: Run) -> None:
        with naming(target):
            mount.require("open_writer")
            if target.path[-1:] in ("", "/"):
                raise os_error(errno.EISDIR, "A stream has no name of its own; give the copy one")
            if is_flat(mount) and _is_directory(target):
                # The store would take the name, and some then hide all that lies below it.
                raise os_error(errno.EISDIR)
        run.bytes_total = size_hint or 0
        if run.settings.dry_run:
            return _count(run, STREAM, target.shown, (size_hint or 0, True))
        write = WriteOptions(size_hint, write_id=f"{run.runs.token}-0")
        record = StreamRecord(run, mount, target.path, write)

        def stored(_: None, result: tuple[int, bool] | Exception) -> None:
            record.end(result)
            _count(run, STREAM, target.shown, result)

        def store(_: None, meter: Meter) -> tuple[int, bool]:
            with naming(target):
                return _store(
                    lambda: run.on_caller(lambda: _read(source)), target, write, record, meter
                )

        run.files_total, run.scanning = 1, False
        return run.workers.put(store, None, stored)

    return Run(host, settings_from(host, options)).execute(body)


def read_stream(host: Host, src: URI, target: BinaryIO, options: Mapping[str, Any]) -> Report:
    source = host.locate(src)

    def fetch(run: Run, meter: Meter) -> tuple[int, bool]:
        def write(data: bytes) -> None:
            run.on_caller(lambda: _write(target, data))

        with naming(source), opened(source.mount, source.path) as reader:
            size = reader.entry.size
            run.bytes_total = max(size, 0)
            if run.settings.dry_run:
                return run.bytes_total, True
            if not (0 < size <= _READ_WHOLE and reader.entry.checksums):
                return pass_through(source.mount, reader, write, meter)
            # Checked before any byte is out, it can be read again if it arrives damaged.
            meter.add(size)
            _, data, verified = read_whole(source.mount, source.path)
            write(data)
            return len(data), verified

    def body(run: Run) -> None:
        run.files_total, run.scanning = 1, False
        run.workers.put(fetch, run, lambda _, result: _count(run, source.shown, STREAM, result))

    return Run(host, settings_from(host, options)).execute(body)


def _is_directory(target: Location) -> bool:
    try:
        old = look(target)
    except PermissionError:  # A plain write must not need the right to look.
        return False
    return old is not None and old.is_dir


def _count(run: Run, source: str, target: str, result: tuple[int, bool] | Exception) -> None:
    if isinstance(result, Exception):
        raise result
    size, verified = result
    run.files_total = run.files_done = run.report.copied = 1
    run.bytes_total = run.bytes_done = run.report.bytes = size
    run.report.unverified = int(not verified)
    run.note("copy", source, target, size, "requested")


def _store(
    read: Callable[[], bytes],
    target: Location,
    options: WriteOptions,
    record: StreamRecord,
    meter: Meter,
) -> tuple[int, bool]:
    mount = target.mount
    with writing(mount, target.path, options) as sink:
        record.writer = sink.writer
        while data := read():
            meter.add(len(data))
            sink.write(data)
        meter.pace.check()
    return meter.moved, mount.low_latency or "verified_write" in mount.features


def _read(source: BinaryIO) -> bytes:
    with _callers_own():
        data = source.read(MIB)
        if not isinstance(data, bytes):
            raise TypeError(f"The source must be a blocking binary file; it gave {type(data)}")
        return data


def _write(target: BinaryIO, data: bytes) -> None:
    with _callers_own():
        written = target.write(data)
        while isinstance(target, io.RawIOBase) and (data := data[written or 0 :]):
            written = target.write(data)


@contextlib.contextmanager
def _callers_own() -> Iterator[None]:
    """Keep an error of the caller's file from being given the URI of the other end."""
    try:
        yield
    except Exception as error:
        marks(error).explained = True
        raise
