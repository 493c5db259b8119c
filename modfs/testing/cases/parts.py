"""Large files, and uploads in parts."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from modfs.errors import SourceChangedError
from modfs.plugin import DeclinedError, Origin, Part, Sink, Upload, WriteOptions
from modfs.testing.case import Group
from modfs.testing.cases.guarantees import ATTRIBUTES, expect_attributes, expect_checksums
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import NotApplicableError, expect_equal, expect_error
from modfs.testing.sandbox import Sandbox

cases = Group("parts")

UPLOADS = "native:begin_upload"
MIB = 2**20


def _boundary(box: Sandbox) -> int:
    """Give the size past which a file goes in parts, or else one that passes most buffers."""
    return box.mount.part_limits.preferred_size if box.has(UPLOADS) else MIB


@cases.case("write", each={"one_under": -1, "exactly": 0, "one_over": 1})
def a_stream_around_the_part_size_is_whole(box: Sandbox, excess: int) -> None:
    data = noise(_boundary(box) + excess)
    with box.fs.open(box.uri("file"), "wb") as file:
        for start in range(0, len(data), MIB - 1):
            file.write(data[start : start + MIB - 1])
    box.expect_tree({"file": data})
    expect_checksums(box, "file", data)


@cases.case("write")
def a_large_file_is_copied_appended_to_and_read_across_its_parts(box: Sandbox) -> None:
    boundary = box.mount.part_limits.preferred_size
    data = noise(boundary + 1000)
    box.fs.write_bytes(box.uri("file"), data)
    box.fs.copy(box.uri("file"), box.uri("copy"))
    with box.fs.open(box.uri("copy"), "ab") as appender:
        appender.write(NEW)
    with box.fs.open_random(box.uri("file")) as file:
        expect_equal(file.read_at(boundary - 5, 10), data[boundary - 5 :][:10], "a range")
    expect_equal(box.fs.read_bytes(box.uri("copy")), data + NEW, "the copy")
    expect_checksums(box, "copy", data + NEW)


@cases.case("write")
def aborting_a_large_write_changes_nothing(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    with box.fs.open_writable(box.uri("file")) as file:
        file.write(bytes(_boundary(box) + 1))
        file.flush()
        file.abort()
    box.expect_tree({"file": OLD})


@contextmanager
def _uploading(box: Sandbox, options: WriteOptions) -> Iterator[Upload]:
    table, path = box.mount.writable, box.path("file")
    try:
        upload = Upload(path, table.begin_upload(path, options), options)
    except DeclinedError:
        raise NotApplicableError("the store takes bytes only in order") from None
    try:
        yield upload
    except BaseException:
        table.abort_upload(upload)
        raise


def _send(box: Sandbox, upload: Upload, data: bytes, number: int = 1, offset: int = 0) -> Part:
    part = Part(number, offset, len(data), zlib.crc32(data))
    return box.mount.writable.upload_part(upload, part, io.BytesIO(data))


@cases.case(UPLOADS)
def parts_arrive_in_any_order_and_show_only_when_complete(box: Sandbox) -> None:
    box.given({"file": OLD})
    head = noise(max(box.mount.part_limits.min_size, 1000))
    with _uploading(box, WriteOptions(len(head) + len(NEW))) as upload:
        if box.mount.part_limits.in_order:
            first, second = _send(box, upload, head), _send(box, upload, NEW, 2, len(head))
        else:
            second, first = _send(box, upload, NEW, 2, len(head)), _send(box, upload, head)
        box.expect_tree({"file": OLD}, temporary_files=True)
        box.mount.writable.complete_upload(upload, [first, second])
    box.expect_tree({"file": head + NEW})


@cases.case(UPLOADS)
def a_part_sent_again_replaces_the_first(box: Sandbox) -> None:
    with _uploading(box, WriteOptions(len(NEW), attributes=ATTRIBUTES)) as upload:
        _send(box, upload, OLD)
        box.mount.writable.complete_upload(upload, [_send(box, upload, NEW)])
    box.expect_tree({"file": NEW})
    if box.has("keeps_attributes"):
        expect_attributes(box, "file")


@cases.case(UPLOADS, "native:stream_part")
def a_part_written_in_pieces_replaces_earlier_bytes_with_zeros_too(box: Sandbox) -> None:
    table, data = box.mount.writable, bytes(20_000) + noise(20_000)
    part = Part(1, 0, len(data), zlib.crc32(data))

    def fill(sink: Sink) -> None:
        sink(0, memoryview(noise(30_000)))
        for start in range(0, len(data), 15_000):
            sink(start, memoryview(data)[start : start + 15_000])

    with _uploading(box, WriteOptions(len(data))) as upload:
        table.stream_part(upload, part, fill)
        box.expect_tree({}, temporary_files=True)
        table.complete_upload(upload, [part])
    box.expect_tree({"file": data})


@cases.case(UPLOADS)
def an_aborted_upload_is_gone(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    table = box.mount.writable
    with _uploading(box, WriteOptions(len(NEW))) as upload:
        part = _send(box, upload, NEW)
    for _ in range(2):
        table.abort_upload(upload)
    with expect_error(OSError, "completing an aborted upload"):
        table.complete_upload(upload, [part])
    if box.has("native:confirm_parts"):
        with expect_error(FileNotFoundError, "confirm_parts of an aborted upload"):
            list(table.confirm_parts(upload, [part]))
    box.expect_tree({"file": OLD})


@cases.case(UPLOADS, "native:confirm_parts")
def another_client_resumes_an_upload(box: Sandbox) -> None:
    with _uploading(box, WriteOptions(len(NEW))) as upload:
        part = _send(box, upload, NEW)
        never_sent = Part(2, len(NEW), len(OLD), zlib.crc32(OLD), part.token)
        table = box.other_mount.writable
        confirmed = list(table.confirm_parts(upload, [part, never_sent]))
        expect_equal([part.number for part in confirmed], [1], "confirmed parts")
        table.complete_upload(upload, confirmed)
    box.expect_tree({"file": NEW})


@cases.case(UPLOADS, "exclusive_write")
def an_exclusive_upload_loses_to_a_file_made_meanwhile(box: Sandbox) -> None:
    options = WriteOptions(len(NEW), exclusive=True, write_id="0123456789abcdef")
    _expect_to_lose(box, options, FileExistsError)


@cases.case(UPLOADS, "conditional_write")
def a_conditional_upload_loses_to_an_edit_made_meanwhile(box: Sandbox) -> None:
    box.given({"file": OLD})
    version = box.fs.stat(box.uri("file")).version
    options = WriteOptions(len(NEW), if_version=version, write_id="0123456789abcdef")
    _expect_to_lose(box, options, SourceChangedError)


def _expect_to_lose(box: Sandbox, options: WriteOptions, error: type[OSError]) -> None:
    with expect_error(error, "completing the upload"), _uploading(box, options) as upload:
        part = _send(box, upload, NEW)
        box.replace_from_outside("file", b"the winner")
        box.mount.writable.complete_upload(upload, [part])
    box.expect_tree({"file": b"the winner"})


@cases.case(UPLOADS, "verified_write")
def a_part_that_misses_its_checksum_is_never_published(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    with (
        box.without_retries(),
        expect_error(OSError, "an upload whose part has the wrong crc32"),
        _uploading(box, WriteOptions(len(NEW))) as upload,
    ):
        table = box.mount.writable
        part = table.upload_part(upload, Part(1, 0, len(NEW), zlib.crc32(OLD)), io.BytesIO(NEW))
        table.complete_upload(upload, [part])
    box.expect_tree({"file": OLD})


@cases.case(UPLOADS, "native:copy_part")
def a_copied_part_holds_its_range(box: Sandbox) -> None:
    size = max(box.mount.part_limits.min_size, 1000)
    data = noise(size + 100)
    box.given({"source": data})
    origin = Origin(box.mount.authority, box.mount.filesystem.stat(box.path("source")))
    table = box.mount.writable
    try:
        with _uploading(box, WriteOptions(size + 50)) as upload:
            ranges = [Part(1, 0, size), Part(2, size, 50)]
            table.complete_upload(upload, [table.copy_part(upload, r, origin) for r in ranges])
    except DeclinedError as error:
        raise NotApplicableError("the plugin declines to copy parts") from error
    expect_equal(box.fs.read_bytes(box.uri("file")), data[: size + 50], "the copied parts")
