"""Writes, overwrites, appends and aborts."""

from __future__ import annotations

import contextlib
import io

from modfs.plugin import WriteOptions
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD, InterruptedWorkError, noise
from modfs.testing.expect import expect, expect_equal
from modfs.testing.sandbox import Sandbox, Tree

cases = Group("writing")

CONTENTS = {"empty": b"", "one_byte": b"\x00", "every_byte": bytes(range(256))}
REPLACEMENTS = {"shorter": b"new", "same_size": NEW, "longer": NEW * 3, "empty": b""}
BEFORE: dict[str, Tree] = {"new_file": {"other": OLD}, "existing_file": {"file": OLD}}


@cases.case("write", each=CONTENTS)
def what_is_written_is_read(box: Sandbox, data: bytes) -> None:
    box.fs.write_bytes(box.uri("whole"), data)
    with box.fs.open(box.uri("streamed"), "wb") as file:
        file.write(data)
    box.expect_tree({"whole": data, "streamed": data})


@cases.case("write", each=REPLACEMENTS)
def an_overwrite_leaves_only_the_new_bytes(box: Sandbox, data: bytes) -> None:
    box.given({"whole": OLD, "streamed": OLD})
    box.fs.write_bytes(box.uri("whole"), data)
    with box.fs.open(box.uri("streamed"), "wb") as file:
        file.write(data)
    box.expect_tree({"whole": data, "streamed": data})


@cases.case("write")
def a_write_creates_all_its_parents(box: Sandbox) -> None:
    box.fs.write_bytes(box.uri("a/b/c/d/file"), NEW)
    box.expect_tree({"a/b/c/d/file": NEW})


@cases.case("write")
def chunks_are_joined_in_order(box: Sandbox) -> None:
    chunks = [noise(size, seed=size) for size in (1, 0, 70_000, 3, 300_000, 5)]
    with box.fs.open_writable(box.uri("file")) as file:
        for chunk in chunks:
            file.write(chunk)
            file.flush()
        expect_equal(file.tell(), sum(map(len, chunks)), "tell")
    box.expect_tree({"file": b"".join(chunks)})


@cases.case("write")
def a_chunk_is_taken_before_its_buffer_is_reused(box: Sandbox) -> None:
    table = box.mount.writable
    buffer = bytearray(OLD)
    writer = table.open_writer(box.path("file"), WriteOptions())
    table.write_chunk(writer, memoryview(buffer))
    buffer[:] = NEW
    table.write_chunk(writer, memoryview(buffer))
    table.prepare_writer(writer)
    table.commit_writer(writer)
    box.expect_tree({"file": OLD + NEW})


@cases.case("write")
def two_writers_do_not_mix(box: Sandbox) -> None:
    with (
        box.fs.open_writable(box.uri("first")) as first,
        box.fs.open_writable(box.uri("second")) as second,
    ):
        for _ in range(2):
            for file, data in ((first, OLD), (second, NEW)):
                file.write(data)
                file.flush()
    box.expect_tree({"first": OLD * 2, "second": NEW * 2})


@cases.case("write")
def of_two_writers_of_one_file_the_last_to_close_wins(box: Sandbox) -> None:
    with box.fs.open_writable(box.uri("file")) as last:
        last.write(NEW)
        last.flush()
        with box.fs.open_writable(box.uri("file")) as first:
            first.write(OLD * 2)
    box.expect_tree({"file": NEW})


@cases.case("write")
def the_entry_of_a_write_agrees_with_stat(box: Sandbox) -> None:
    path = box.path("file")
    written = box.mount.writable.write(path, io.BytesIO(NEW), WriteOptions(size=len(NEW)))
    entry = box.mount.filesystem.stat(path)
    expect_equal(entry.size, len(NEW), "size from stat")
    if written is not None:
        expect_equal(written.size, entry.size, "size in the entry that write gave")
        if written.version is not None:
            expect_equal(written.version, entry.version, "version in the entry that write gave")


@cases.case("write")
def appends_add_up(box: Sandbox) -> None:
    box.given({"file": OLD})
    expected = OLD
    for data in (b"1", b"", noise(70_000)):
        with box.fs.open_writable(box.uri("file"), append=True) as file:
            expect_equal(file.tell(), len(expected), "tell at the start of an append")
            file.write(data)
        expected += data
    box.expect_tree({"file": expected})


@cases.case("write", each=BEFORE)
def nothing_shows_before_close(box: Sandbox, before: Tree) -> None:
    box.given(before)
    with box.fs.open_writable(box.uri("file")) as file:
        file.write(NEW)
        file.flush()
        box.expect_tree(before, temporary_files=True)
    box.expect_tree({**before, "file": NEW})


@cases.case("write", each=BEFORE)
def abort_changes_nothing(box: Sandbox, before: Tree) -> None:
    box.given(before, shared=True)
    with box.fs.open_writable(box.uri("file")) as file:
        file.write(NEW)
        file.flush()
        file.abort()
    box.expect_tree(before)


@cases.case("write", each={"binary": ("wb", NEW), "text": ("w", "new")})
def an_exception_in_the_block_changes_nothing(box: Sandbox, how: tuple[str, bytes | str]) -> None:
    box.given({"file": OLD}, shared=True)
    mode, data = how
    with contextlib.suppress(InterruptedWorkError), box.fs.open(box.uri("file"), mode) as file:
        file.write(data)
        file.flush()
        raise InterruptedWorkError
    box.expect_tree({"file": OLD})


@cases.case("write")
def an_aborted_append_keeps_the_earlier_bytes(box: Sandbox) -> None:
    box.given({"file": OLD})
    with box.fs.open_writable(box.uri("file"), append=True) as file:
        file.write(NEW)
        file.flush()
        file.abort()
    data = box.fs.read_bytes(box.uri("file"))
    if "append_in_place" in box.mount.features:
        expect(NEW.startswith(data[len(OLD) :]), "an aborted append left bytes never written")
        data = data[: len(OLD)]
    expect_equal(data, OLD, "the earlier bytes")


@cases.case("write")
def a_transaction_publishes_at_its_end(box: Sandbox) -> None:
    box.given({"first": OLD})
    with box.fs.transaction() as transaction:
        for name in ("first", "second"):
            with transaction.open(box.uri(name), "wb") as file:
                file.write(NEW)
        box.expect_tree({"first": OLD}, temporary_files=True)
    box.expect_tree({"first": NEW, "second": NEW})


@cases.case("write")
def a_failed_transaction_publishes_nothing(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    with contextlib.suppress(InterruptedWorkError), box.fs.transaction() as transaction:
        for name in ("file", "second"):
            with transaction.open(box.uri(name), "wb") as file:
                file.write(NEW)
        raise InterruptedWorkError
    box.expect_tree({"file": OLD})


@cases.case("write", "delete")
def a_removed_file_is_gone_and_its_name_is_free(box: Sandbox) -> None:
    box.given({"file": OLD * 2})
    expect(box.fs.exists(box.uri("file")), "a written file does not exist")
    box.fs.remove(box.uri("file"))
    expect(not box.fs.exists(box.uri("file")), "a removed file still exists")
    box.fs.write_bytes(box.uri("file"), NEW)
    box.expect_tree({"file": NEW})
