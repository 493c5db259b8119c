"""Transfers from and to a Python file object, such as standard input and output."""

from __future__ import annotations

import contextlib
import errno
import io
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from modfs.errors import marks
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import WriteOptions, os_error
from modfs.storage import labels, verify
from modfs.transfer.control import Meter
from modfs.transfer.journal.database import Journal
from modfs.transfer.journal.runs import Runs
from modfs.transfer.journal.uploads import Uploads
from modfs.transfer.large import may_pass
from modfs.transfer.model import Done
from modfs.transfer.options import URI
from modfs.transfer.relay import Relay
from modfs.transfer.report import Report
from modfs.transfer.resolve.destinations import look
from modfs.transfer.route import MIB, naming, place_of
from modfs.transfer.settings import settings_from
from modfs.transfer.work import parts
from modfs.transfer.work.streams import Sink, pass_through

STREAM = "-"
"""The URI of a stream in events."""
_READ_WHOLE = 8 * MIB


def copy_stream(
    host: Host, source: BinaryIO, dst: URI, size_hint: int | None, options: Mapping[str, Any]
) -> Report:
    if size_hint is not None and size_hint < 0:
        raise ValueError(f"size_hint must not be negative, but is {size_hint}")
    target, settings = host.locate(dst), settings_from(host, options)
    mount, relay = target.mount, Relay(host, settings)

    def store() -> None:
        _require_a_file(target)
        asked = WriteOptions(size_hint, attributes=labels.accepted(target, settings.labels))
        meter = _begin(relay, size_hint or 0)
        size = size_hint or 0
        if not settings.dry_run:
            with (
                _recorded(target, meter) as write_id,
                Sink(mount, target.path, asked._replace(write_id=write_id), meter) as sink,
            ):
                while data := _read(source):
                    meter.add(len(data))
                    sink.write(data)
                    relay.show_progress()
                if not settings.allow_empty:
                    sink.refuse_to_empty()
            size = sink.size
        is_verified = settings.dry_run or bool(mount.features & {"no_network", "verified_write"})
        _end(relay, STREAM, target.shown, Done("copy", size, verified=is_verified), size_hint or 0)

    with naming(target):
        return relay.run_here(store)


def read_stream(host: Host, src: URI, target: BinaryIO, options: Mapping[str, Any]) -> Report:
    source, settings = host.locate(src), settings_from(host, options)
    mount, relay = source.mount, Relay(host, settings)

    def write(data: bytes) -> None:
        with _callers_own():
            written = target.write(data)
            while isinstance(target, io.RawIOBase) and (data := data[written or 0 :]):
                written = target.write(data)
        relay.show_progress()

    def fetch() -> None:
        with verify.opened(mount, source.path) as reader:
            expected = max(reader.entry.size, 0)
            meter = _begin(relay, expected)
            if settings.dry_run:
                meter.moved, verified = expected, True
            elif 0 < expected <= _READ_WHOLE and reader.entry.checksums:
                # Checked before any byte is out, it can be read again if it arrives damaged.
                _, data, verified = verify.read_file(mount, source.path)
                meter.add(len(data))
                write(data)
            else:
                verified = pass_through(mount, reader, write, meter)
        _end(relay, source.shown, STREAM, Done("copy", meter.moved, verified=verified), expected)

    with naming(source):
        return relay.run_here(fetch)


def _begin(relay: Relay, size: int) -> Meter:
    relay.ledger.scanning, relay.ledger.is_open_ended = False, True
    relay.ledger.expect(1, size)
    relay.ledger.meters.append(meter := Meter(relay.pace))
    return meter


def _end(relay: Relay, source: str, target: str, done: Done, expected: int) -> None:
    relay.ledger.meters.clear()
    relay.ledger.count(done, expected)
    relay.ledger.tell("copy", source, target, done.size, "requested")


def _require_a_file(target: Location) -> None:
    target.mount.require("open_writer")
    if target.path[-1:] in ("", "/"):
        raise os_error(errno.EISDIR, "A stream has no name of its own; give the copy one")
    # A plain write must not need the right to look.
    with contextlib.suppress(PermissionError):
        # The store would take the name, and some then hide all that lies below it.
        if target.mount.is_flat and (old := look(target)) and old.is_dir:
            raise os_error(errno.EISDIR)


@contextlib.contextmanager
def _recorded(target: Location, meter: Meter) -> Iterator[str]:
    """Give a `write_id`, and keep the journal told of what a kill would leave behind."""
    runs, is_clean = Runs(), True
    with contextlib.closing(Journal()) as journal:
        uploads = Uploads(journal, runs, target.mount)
        stored = uploads.new(
            f"{runs.token}-0", place_of(target.mount, target.path), target.path, True
        )
        for (earlier,) in uploads.claim(stored)[1]:
            with contextlib.suppress(OSError):
                parts.abort(target.mount, earlier)
                uploads.forget(earlier.write_id)
        uploads.add(stored)
        meter.announce = lambda begun: uploads.add(stored._replace(upload_id=begun.upload.id))
        try:
            yield stored.write_id
        except BaseException as error:
            # The writer has tried to clean up, but perhaps could not reach the store.
            is_clean = isinstance(error, Exception) and not may_pass(error)
            raise
        finally:
            if is_clean:
                uploads.forget(stored.write_id)
            runs.finish(clean=is_clean)


def _read(source: BinaryIO) -> bytes:
    with _callers_own():
        data = source.read(MIB)
        if not isinstance(data, bytes):
            raise TypeError(f"The source must be a blocking binary file; it gave {type(data)}")
        return data


@contextlib.contextmanager
def _callers_own() -> Iterator[None]:
    """Keep an error of the caller's file from being given the URI of the other end."""
    try:
        yield
    except Exception as error:
        marks(error).explained = True
        raise
