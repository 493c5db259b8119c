"""What `features`, versions and checksums promise."""

from __future__ import annotations

import hashlib
import io
import time
import zlib

from modfs.errors import SourceChangedError, UnsupportedOperationError
from modfs.plugin import Attributes, WriteOptions
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD, breaking_source, noise
from modfs.testing.expect import NotApplicableError, expect, expect_equal, expect_error
from modfs.testing.sandbox import Sandbox, Tree

cases = Group("guarantees")

BEFORE: dict[str, Tree] = {"new_file": {"other": OLD}, "existing_file": {"file": OLD}}
# An even number of seconds, which the coarsest store can keep.
ATTRIBUTES = Attributes(mtime_ns=1_600_000_000 * 10**9, mode=0o750)


@cases.case("write", each=BEFORE)
def a_source_that_breaks_changes_nothing(box: Sandbox, before: Tree) -> None:
    box.given(before, shared=True)
    # The host may shield a plugin by spooling, so a claim is put to the plugin itself.
    claims = box.has("atomic_write") and box.has("native:write")
    write = box.mount.native["write"] if claims else box.mount.writable.write
    size = min(3 * 2**20, box.mount.part_limits.preferred_size)
    with expect_error(OSError, "a write whose source breaks"):
        write(box.path("file"), breaking_source(bytes(size)), WriteOptions(size))
    box.expect_tree(before)


@cases.case("durable_write")
def sync_stores_all_so_far_for_another_client(box: Sandbox) -> None:
    box.given({"file": OLD * 5})
    with box.fs.open_writable(box.uri("file")) as file:
        written = b""
        for data in (b"", NEW, OLD):
            file.write(data)
            file.sync()
            written += data
            expect_equal(box.other_fs.read_bytes(box.uri("file")), written, "content after sync")
        file.write(b"tail")
    box.expect_tree({"file": written + b"tail"})


@cases.case("durable_write")
def abort_returns_to_the_last_sync(box: Sandbox) -> None:
    with box.fs.open_writable(box.uri("file")) as file:
        file.write(OLD)
        file.sync()
        file.write(NEW)
        file.flush()
        file.abort()
    box.expect_tree({"file": OLD})


@cases.case("durable_write")
def sync_of_an_append_keeps_the_earlier_bytes(box: Sandbox) -> None:
    box.given({"file": OLD})
    with box.fs.open_writable(box.uri("file"), append=True) as file:
        file.write(NEW)
        file.sync()
        expect_equal(box.other_fs.read_bytes(box.uri("file")), OLD + NEW, "content after sync")
    box.expect_tree({"file": OLD + NEW})


@cases.case("durable_write")
def a_durable_write_reaches_another_client(box: Sandbox) -> None:
    box.mount.writable.write(box.path("now"), io.BytesIO(NEW), WriteOptions(len(NEW), durable=True))
    expect_equal(box.other_fs.read_bytes(box.uri("now")), NEW, "a durable write")
    box.fs.write_bytes(box.uri("later"), OLD)
    box.mount.filesystem.sync_files([box.path("later")])
    expect_equal(box.other_fs.read_bytes(box.uri("later")), OLD, "a write after sync_files")


@cases.case(
    "write", each={name: name for name in ("durable_write", "exclusive_write", "conditional_write")}
)
def an_undeclared_guarantee_is_refused(box: Sandbox, feature: str) -> None:
    if box.has(feature):
        raise NotApplicableError(f"the plugin declares {feature}")
    box.given({"other": OLD}, shared=True)
    with (
        expect_error(UnsupportedOperationError, f"a write that needs {feature}"),
        box.fs.open_writable(
            box.uri("file"),
            exclusive=feature == "exclusive_write",
            if_version="1" if feature == "conditional_write" else None,
        ) as file,
    ):
        file.write(NEW)
        if feature == "durable_write":
            file.sync()
    box.expect_tree({"other": OLD})


@cases.case("exclusive_write", each={"with_bytes": NEW, "empty": b""})
def an_exclusive_write_loses_to_a_file_made_meanwhile(box: Sandbox, data: bytes) -> None:
    with (
        expect_error(FileExistsError, "closing an exclusive writer whose name was taken"),
        box.fs.open_writable(box.uri("file"), exclusive=True) as file,
    ):
        file.write(data)
        file.flush()
        box.replace_from_outside("file", OLD)
    box.expect_tree({"file": OLD})


@cases.case("exclusive_write")
def an_exclusive_write_of_equal_bytes_still_loses(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    options = WriteOptions(len(OLD), exclusive=True)
    with expect_error(FileExistsError, "an exclusive write onto a file"):
        box.mount.writable.write(box.path("file"), io.BytesIO(OLD), options)


@cases.case("exclusive_write", "durable_write")
def an_exclusive_writer_goes_on_after_its_own_sync(box: Sandbox) -> None:
    with box.fs.open_writable(box.uri("file"), exclusive=True) as file:
        file.write(OLD)
        file.sync()
        file.write(NEW)
    box.expect_tree({"file": OLD + NEW})


@cases.case("conditional_write")
def a_conditional_write_replaces_the_named_version(box: Sandbox) -> None:
    box.given({"file": OLD})
    with box.fs.open_writable(box.uri("file"), if_version=_version(box)) as file:
        file.write(NEW)
    box.expect_tree({"file": NEW})


@cases.case("conditional_write")
def a_conditional_write_loses_to_an_edit_made_meanwhile(box: Sandbox) -> None:
    box.given({"file": OLD})
    with (
        expect_error(SourceChangedError, "closing a writer whose version was replaced"),
        box.fs.open_writable(box.uri("file"), if_version=_version(box)) as file,
    ):
        file.write(b"the loser")
        file.flush()
        box.replace_from_outside("file", NEW)
    box.expect_tree({"file": NEW})


@cases.case("conditional_write", "delete")
def a_conditional_write_does_not_revive_a_removed_file(box: Sandbox) -> None:
    box.given({"file": OLD, "other": OLD})
    options = WriteOptions(len(NEW), if_version=_version(box))
    box.fs.remove(box.uri("file"))
    with expect_error(SourceChangedError, "a conditional write onto a removed file"):
        box.mount.writable.write(box.path("file"), io.BytesIO(NEW), options)
    box.expect_tree({"other": OLD})


@cases.case("append_in_place")
def two_appenders_both_keep_their_bytes(box: Sandbox) -> None:
    box.given({"file": b"start"})
    with box.fs.open_writable(box.uri("file"), append=True) as slow:
        with box.other_fs.open_writable(box.uri("file"), append=True) as quick:
            quick.write(OLD)
        slow.write(NEW)
    box.expect_tree({"file": b"start" + OLD + NEW})


@cases.case("verified_write")
def bytes_that_miss_their_checksum_are_rejected(box: Sandbox) -> None:
    path, options = box.path("file"), WriteOptions(len(OLD), crc32=zlib.crc32(OLD))
    box.mount.writable.write(path, io.BytesIO(OLD), options)
    with box.without_retries(), expect_error(OSError, "a write with the wrong crc32"):
        box.mount.writable.write(path, io.BytesIO(NEW), options)
    box.expect_tree({"file": OLD})


@cases.case("keeps_attributes")
def time_and_mode_come_back(box: Sandbox) -> None:
    options = WriteOptions(len(NEW), attributes=ATTRIBUTES)
    table = box.mount.writable
    table.write(box.path("whole"), io.BytesIO(NEW), options)
    writer = table.open_writer(box.path("streamed"), options)
    table.write_chunk(writer, memoryview(NEW))
    table.commit_writer(writer)
    for name in ("whole", "streamed"):
        expect_attributes(box, name)


@cases.case("keeps_attributes", "native:set_attributes")
def attributes_change_one_at_a_time(box: Sandbox) -> None:
    box.given({"file": OLD})
    for change in (Attributes(mtime_ns=ATTRIBUTES.mtime_ns), Attributes(mode=ATTRIBUTES.mode)):
        box.mount.filesystem.set_attributes(box.path("file"), change)
    expect_attributes(box, "file")
    box.expect_tree({"file": OLD})


def expect_attributes(box: Sandbox, name: str) -> None:
    kept = box.fs.stat(box.uri(name)).attributes or Attributes()
    expect_equal(kept.mtime_ns, ATTRIBUTES.mtime_ns, f"time kept for {name!r}")
    expect_equal(kept.mode, ATTRIBUTES.mode, f"mode kept for {name!r}")


@cases.case("write")
def a_version_changes_with_every_edit(box: Sandbox) -> None:
    # Each edit keeps the size and, where the store lets it, the time.
    options = WriteOptions(len(OLD), attributes=ATTRIBUTES)
    versions = []
    for number in range(3):
        box.mount.writable.write(box.path("file"), io.BytesIO(noise(len(OLD), number)), options)
        if box.fs.stat(box.uri("file")).version is None:
            raise NotApplicableError("the plugin gives no versions")
        versions.append(_version(box))
    expect_equal(len(set(versions)), 3, f"distinct versions of three contents in {versions}")


@cases.case()
def a_version_stays_while_the_file_does(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    version = box.fs.stat(box.uri("file")).version
    if version is None:
        raise NotApplicableError("the plugin gives no versions")
    box.fs.read_bytes(box.uri("file"))
    expect_equal(box.other_fs.stat(box.uri("file")).version, version, "version for another client")


def _version(box: Sandbox) -> str:
    """Give the version of `file`, once a further edit is bound to change it."""
    entry = box.fs.stat(box.uri("file"))
    if entry.version is None:
        raise AssertionError("conditional_write needs a version from stat")
    wait = (entry.settles_ns - time.time_ns()) / 1e9
    expect(wait < 10, f"settles_ns lies {wait:.0f} s in the future")
    time.sleep(max(wait, 0))
    return entry.version


@cases.case("write")
def checksums_follow_the_content(box: Sandbox) -> None:
    box.given({"file": OLD})
    box.fs.write_bytes(box.uri("file"), NEW)
    if not box.fs.stat(box.uri("file")).checksums:
        raise NotApplicableError("the plugin gives no checksums")
    expect_checksums(box, "file", NEW)
    with box.fs.open(box.uri("file"), "ab") as file:
        file.write(OLD)
    expect_checksums(box, "file", NEW + OLD)


def expect_checksums(box: Sandbox, name: str, data: bytes) -> None:
    for algorithm, digest, certain in box.fs.stat(box.uri(name)).checksums:
        if certain and algorithm == "crc32":
            expect_equal(digest, f"{zlib.crc32(data):08x}", "stored crc32")
        elif certain and algorithm != "md5-parts":
            wanted = hashlib.new(algorithm, data, usedforsecurity=False).hexdigest()
            expect_equal(digest, wanted, f"stored {algorithm}")


@cases.case("write")
def a_time_is_in_nanoseconds(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    mtime_ns = box.fs.stat(box.uri("file")).mtime_ns
    if mtime_ns is None:
        raise NotApplicableError("the plugin gives no times")
    expect(isinstance(mtime_ns, int), f"mtime_ns is {mtime_ns!r}, not an int")
    days = abs(mtime_ns - time.time_ns()) / (86_400 * 10**9)
    expect(days < 1, f"a file written just now has mtime_ns={mtime_ns}, {days:.0f} days away")
