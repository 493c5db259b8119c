"""Every way to read gives the same bytes."""

from __future__ import annotations

import io

from modfs.errors import SourceChangedError
from modfs.plugin import UNKNOWN_SIZE
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import NotApplicableError, expect, expect_equal
from modfs.testing.sandbox import Sandbox

cases = Group("reading")

SIZE = 300_007
DATA = noise(SIZE)
TEXT = "\ufefffirst\r\n\u00e9\u6587\nlast"
# A store that guesses an encoding from a name or the first bytes would unpack this.
GZIP = bytes.fromhex("1f8b0800000000000003cb48cdc9c9070086a6103605000000")
SAMPLE = {"data": DATA, "empty": b"", "one": b"\x00", "text.txt": TEXT.encode(), "a.gz": GZIP}

RANGES = {
    "first_byte": (0, 1),
    "start": (0, 1000),
    "middle": (1000, 70_000),
    "last_byte": (SIZE - 1, 1),
    "whole": (0, SIZE),
    "across_the_end": (SIZE - 10, 100),
    "at_the_end": (SIZE, 10),
    "past_the_end": (SIZE + 10, 10),
    "no_bytes": (5, 0),
}


@cases.case()
def another_instance_sees_the_same_files(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    expect(
        box.other_fs.exists(box.uri("data")),
        "a second instance of the backend does not see what the first wrote. Fork and pickling "
        "make new instances, so keep files outside the instance",
    )


@cases.case(each={name: name for name in SAMPLE})
def a_whole_file_comes_back_as_stored(box: Sandbox, name: str) -> None:
    box.given(SAMPLE, shared=True)
    uri, data = box.uri(name), SAMPLE[name]
    expect_equal(box.fs.read_bytes(uri), data, "read_bytes")
    with box.fs.open(uri, "rb") as file:
        expect_equal(file.read(), data, "open().read()")
    with box.fs.open_region(uri) as region:
        expect_equal(bytes(region), data, "open_region")
        expect(region.readonly, "a region must be read-only")


@cases.case()
def stat_gives_the_size(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    for name, data in SAMPLE.items():
        entry = box.fs.stat(box.uri(name))
        expect(not entry.is_dir, f"stat calls the file {name!r} a directory")
        expect_equal(entry.path, box.uri(name), "path from stat")
        if entry.size != UNKNOWN_SIZE:
            expect_equal(entry.size, len(data), f"size of {name!r}")


@cases.case(each=RANGES)
def a_range_is_exact(box: Sandbox, span: tuple[int, int]) -> None:
    box.given(SAMPLE, shared=True)
    offset, length = span
    with box.fs.open_random(box.uri("data")) as file:
        expect_equal(file.read_at(offset, length), DATA[offset : offset + length], f"read_at{span}")


@cases.case()
def ranges_come_back_in_the_order_asked(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    spans = [(SIZE - 5, 50), (0, 10), (5, 10), (200_000, 3), (7, 0), (0, 10)]
    with box.fs.open_random(box.uri("data")) as file:
        pieces = file.read_ranges(spans)
    expect_equal(len(pieces), len(spans), "number of ranges")
    for (offset, length), piece in zip(spans, pieces, strict=True):
        expect_equal(bytes(piece), DATA[offset : offset + length], f"range at {offset}")


@cases.case()
def a_stream_seeks_both_ways(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    with box.fs.open(box.uri("data"), "rb") as file:
        for offset in (250_000, 3, 100_000):
            file.seek(offset)
            expect_equal(file.read(100), DATA[offset : offset + 100], f"read after seek({offset})")
        file.seek(-7, io.SEEK_END)
        expect_equal(file.read(), DATA[-7:], "read of the tail")
        expect_equal(file.read(1), b"", "read at the end")


@cases.case()
def small_reads_add_up_to_the_file(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    with box.fs.open(box.uri("data"), "rb") as file:
        expect_equal(b"".join(iter(lambda: file.read(4099), b"")), DATA, "the pieces together")


@cases.case()
def a_buffer_is_filled_from_the_offset(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    table = box.mount.random_access
    reader = table.open_reader(box.path("data"))
    try:
        for offset in (17, SIZE - 100):
            buffer = bytearray(70_000)
            count = table.read_into(reader, offset, memoryview(buffer))
            expect_equal(bytes(buffer[:count]), DATA[offset : offset + 70_000], "read_into")
    finally:
        table.close_reader(reader)


@cases.case("native:stream_range")
def a_range_streams_through_a_smaller_buffer(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    table, seen = box.mount.random_access, io.BytesIO()

    def sink(offset: int, data: memoryview) -> None:
        seen.seek(offset - 17)
        seen.write(data)

    reader = table.open_reader(box.path("data"))
    try:
        table.stream_range(reader, 17, SIZE - 20, memoryview(bytearray(7001)), sink)
    finally:
        table.close_reader(reader)
    expect_equal(seen.getvalue(), DATA[17:-3], "the pieces together")


@cases.case()
def text_keeps_its_characters(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    with box.fs.open(box.uri("text.txt"), newline="") as file:
        expect_equal(file.read(), TEXT, "text")


@cases.case()
def two_readers_are_independent(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    with box.fs.open_random(box.uri("data")) as second:
        with box.fs.open_random(box.uri("data")) as first:
            expect_equal(first.read_at(10, 5), DATA[10:15], "first reader")
            expect_equal(second.read_at(99, 5), DATA[99:104], "second reader")
        expect_equal(second.read_at(0, 5), DATA[:5], "second reader once the first is closed")


@cases.case(each={"same_size": SIZE, "shorter": 1000, "longer": SIZE + 1000})
def a_reader_never_mixes_two_versions(box: Sandbox, new_size: int) -> None:
    box.given({"file": DATA})
    entry = box.fs.stat(box.uri("file"))
    if entry.version is None and new_size == SIZE and not box.has("native:open_reader"):
        raise NotApplicableError("without a version, an edit of the same size may not show")
    with box.fs.open_random(box.uri("file")) as file:
        expect_equal(file.read_at(0, 100), DATA[:100], "read before the file is replaced")
        box.replace_from_outside("file", noise(new_size, seed=1))
        try:
            tail = file.read_at(SIZE - 100, 100)
        except SourceChangedError:
            return
    expect_equal(tail, DATA[-100:], "read after the file is replaced")


@cases.case("write")
def another_clients_edit_shows_at_once(box: Sandbox) -> None:
    box.given({"file": OLD})
    uri = box.uri("file")
    expect_equal(box.fs.read_bytes(uri), OLD, "first read")
    expect_equal(box.fs.stat(uri).size, len(OLD), "first size")
    box.replace_from_outside("file", NEW * 2)
    expect_equal(box.fs.stat(uri).size, len(NEW) * 2, "size after the edit")
    expect_equal(box.fs.read_bytes(uri), NEW * 2, "read after the edit")


@cases.case()
def flushing_caches_loses_nothing(box: Sandbox) -> None:
    box.given(SAMPLE, shared=True)
    box.fs.flush_caches()
    expect_equal(box.fs.read_bytes(box.uri("data")), DATA, "read after flush_caches")
