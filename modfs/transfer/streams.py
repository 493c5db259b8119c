"""Transfers from and to a Python file object, such as standard input and output."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import select
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

from modfs.host.location import Location
from modfs.plugin import WriteOptions, os_error
from modfs.transfer.control import Meter, Pace
from modfs.transfer.destinations import naming
from modfs.transfer.engine import Run
from modfs.transfer.mover import writing
from modfs.transfer.options import URI
from modfs.transfer.reading import opened, pass_through, read_whole
from modfs.transfer.report import Report
from modfs.transfer.route import MIB, blame_source
from modfs.transfer.settings import settings_from

if TYPE_CHECKING:
    from modfs.host.host import Host
    from modfs.transfer.uploads import StreamRecord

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
        from modfs.transfer.uploads import StreamRecord

        with naming(target):
            mount.require("open_writer")
            if target.path[-1:] in ("", "/"):
                raise os_error(errno.EISDIR, "A stream has no name of its own; give the copy one")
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
                return _store(source, target, write, record, meter)

        run.files_total, run.scanning = 1, False
        return run.workers.put(store, None, stored)

    return Run(host, settings_from(host, options)).execute(body)


def read_stream(host: Host, src: URI, target: BinaryIO, options: Mapping[str, Any]) -> Report:
    source = host.locate(src)

    def fetch(run: Run, meter: Meter) -> tuple[int, bool]:
        with contextlib.ExitStack() as stack:
            with naming(source):
                reader = stack.enter_context(opened(source.mount, source.path))
            size = reader.entry.size
            run.bytes_total = max(size, 0)
            if run.settings.dry_run:
                return run.bytes_total, True
            write = _writer(target)
            try:
                if not (0 < size <= _READ_WHOLE and reader.entry.checksums):
                    return pass_through(source.mount, reader, write, meter)
                # Checked before any byte is out, it can be read again if it arrives damaged.
                meter.add(size)
                _, data, verified = read_whole(source.mount, source.path)
                write(data)
                return len(data), verified
            except OSError as error:
                if not getattr(error, "at_target", False):
                    source.explain(error)
                raise

    def body(run: Run) -> None:
        run.files_total, run.scanning = 1, False
        run.workers.put(fetch, run, lambda _, result: _count(run, source.shown, STREAM, result))

    return Run(host, settings_from(host, options)).execute(body)


def _count(run: Run, source: str, target: str, result: tuple[int, bool] | Exception) -> None:
    if isinstance(result, Exception):
        raise result
    size, verified = result
    run.files_total = run.files_done = run.report.copied = 1
    run.bytes_total = run.bytes_done = run.report.bytes = size
    run.report.unverified = int(not verified)
    run.note("copy", source, target, size, "requested")


def _store(
    source: BinaryIO, target: Location, options: WriteOptions, record: StreamRecord, meter: Meter
) -> tuple[int, bool]:
    mount = target.mount
    with writing(mount, target.path, options) as sink:
        record.writer = sink.writer
        for data in _pieces(source, meter.pace):
            meter.add(len(data))
            sink.write(data)
        # Ctrl-C ends the program before the pipe too, and its end must not pass for the stream's.
        meter.pace.stop.wait(0.02)
        meter.pace.check()
    return meter.moved, mount.low_latency or "verified_write" in mount.features


def _pieces(source: BinaryIO, pace: Pace) -> Iterator[bytes]:
    read = getattr(source, "read1", source.read)
    descriptor = _descriptor_of(source)
    if descriptor is not None:
        # Whatever the object has buffered comes first. The rest bypasses it, since a thread that
        # waits in it would hold a lock that the interpreter needs to exit.
        blocking = os.get_blocking(descriptor)
        os.set_blocking(descriptor, False)
        try:
            buffered = read(-1)
        finally:
            os.set_blocking(descriptor, blocking)
        yield buffered or b""
    while True:
        pace.check()
        try:
            if descriptor is None:
                data = read(MIB)
            elif select.select([descriptor], [], [], 0.1)[0]:
                data = os.read(descriptor, MIB)
            else:
                continue
        except Exception as error:
            vars(blame_source(error))["explained"] = True  # It is not about the target's URI.
            raise
        if not isinstance(data, bytes):
            raise TypeError(f"The source must be a blocking binary file; it gave {type(data)}")
        if not data:
            return
        yield data


def _writer(target: BinaryIO) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        try:
            written = target.write(data)
            while isinstance(target, io.RawIOBase) and (data := data[written or 0 :]):
                written = target.write(data)
        except Exception as error:
            vars(error)["at_target"] = True
            raise

    return write


def _descriptor_of(source: object) -> int | None:
    """Give the descriptor of a pipe or terminal that `source` reads with nothing in between."""
    if type(source) is io.BufferedReader and type(source.raw) is io.FileIO:
        return None if source.seekable() else source.fileno()
    return None
