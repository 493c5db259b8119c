"""The optional operations agree with the plain ways to the same answer."""

from __future__ import annotations

import hashlib
import io
import zlib

from modfs.plugin import FEATURES, Attributes, WriteOptions
from modfs.testing.case import Group
from modfs.testing.cases.guarantees import ATTRIBUTES, expect_attributes
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import (
    NotApplicableError,
    expect,
    expect_equal,
    expect_error,
    expect_names,
)
from modfs.testing.sandbox import Sandbox

cases = Group("extras")

LINKS = ("native:make_link", "native:read_link")


@cases.case("native:list_versions")
def listed_versions_are_those_of_stat(box: Sandbox) -> None:
    box.given({"a": OLD, "b c": NEW, ".hidden": b"", "d/inner": OLD})
    names = ["a", "b c", ".hidden", "d"]
    if box.has("native:make_link"):
        box.mount.filesystem.make_link(box.path("link"), "a")
        names.append("link")
    for _ in range(2):
        batches = list(box.mount.filesystem.list_versions(box.path() + "/"))
        plain = [pair for it in batches for pair in zip(it.names, it.versions, strict=True)]
        others = [entry.name for it in batches for entry in it.others]
        expect_names([*(name for name, _ in plain), *others], names, "list_versions")
        for name, version in plain:
            expect(name not in ("d", "link"), f"list_versions calls {name!r} a regular file")
            expect_equal(version, box.fs.stat(box.uri(name)).version, f"version of {name!r}")
        if box.has("write"):
            box.replace_from_outside("a", NEW * 2)


@cases.case("native:lasting_version", "native:rename")
def a_lasting_version_survives_a_rename_and_tells_files_apart(box: Sandbox) -> None:
    box.given({"file": OLD, "other": NEW * 2})

    def lasting(name: str) -> str:
        return box.mount.filesystem.lasting_version(box.fs.stat(box.uri(name)).version or "")

    before = lasting("file")
    expect(before != lasting("other"), "two different files have one lasting version")
    box.fs.rename(box.uri("file"), box.uri("moved"))
    expect_equal(lasting("moved"), before, "the lasting version after a rename")


@cases.case("native:copy_files")
def a_batch_of_copies_makes_what_it_reports_and_replaces_nothing(box: Sandbox) -> None:
    tree = {"empty": b"", "stale": OLD, "taken": OLD}
    box.given(tree)
    options = WriteOptions(len(NEW), attributes=ATTRIBUTES)
    box.mount.writable.write(box.path("a"), io.BytesIO(NEW), options)
    pairs = [("a", "a2"), ("a", "taken"), ("stale", "stale2"), ("empty", "empty2")]
    files = [(box.mount.filesystem.stat(box.path(it)), box.path(to)) for it, to in pairs]
    box.replace_from_outside("stale", NEW * 2)
    tree |= {"a": NEW, "stale": NEW * 2}
    entries = box.mount.native["copy_files"](files)
    expect_equal(len(entries), len(pairs), "number of answers")
    expect_equal(list(entries[1:3]), [None, None], "a taken name and a replaced source")
    for (source, target), entry in zip(pairs, entries, strict=True):
        if entry is not None:
            tree[target] = tree[source]
            expect_equal(entry.version, box.fs.stat(box.uri(target)).version, "version of a copy")
    box.expect_tree(tree)
    if "a2" in tree and box.has("keeps_attributes"):
        expect_attributes(box, "a2")


@cases.case("native:is_being_written")
def a_file_at_rest_is_not_being_written(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    with box.fs.open_random(box.uri("file")):
        answer = box.mount.filesystem.is_being_written(box.path("file"))
    expect(answer in (False, None), f"is_being_written gives {answer!r} for a file that is read")


@cases.case("native:is_being_written", "append_in_place")
def a_file_open_for_appending_is_not_said_to_be_at_rest(box: Sandbox) -> None:
    box.given({"file": OLD})
    with box.other_fs.open_writable(box.uri("file"), append=True) as file:
        file.write(NEW)
        file.flush()
        answer = box.mount.filesystem.is_being_written(box.path("file"))
    expect(answer in (True, None), f"is_being_written gives {answer!r} during an append")


@cases.case("native:read_live", "write")
def a_live_read_gives_what_is_there_now(box: Sandbox) -> None:
    box.given({"file": OLD})
    read, path = box.mount.random_access.read_live, box.path("file")
    expect_equal(read(path, 3, 1000), OLD[3:], "read_live across the end")
    expect_equal(read(path, len(OLD), 5), b"", "read_live at the end")
    with box.other_fs.open(box.uri("file"), "ab") as file:
        file.write(NEW)
    expect_equal(read(path, len(OLD) - 2, 6), OLD[-2:] + NEW[:4], "read_live after an append")
    with expect_error(FileNotFoundError, "read_live of an absent file"):
        read(box.path("absent"), 0, 1)


@cases.case("native:part_sizes", "write")
def part_sizes_explain_a_checksum_of_parts(box: Sandbox) -> None:
    data = noise(box.mount.part_limits.preferred_size + 1000)
    with box.fs.open(box.uri("file"), "wb") as file:
        file.write(data)
    entry = box.mount.filesystem.stat(box.path("file"))
    if (sizes := box.mount.native["part_sizes"](entry)) is None:
        raise NotApplicableError("the store does not tell this file's parts")
    expect_equal(sum(sizes), len(data), "the sum of part_sizes")
    stream = io.BytesIO(data)
    parts = [stream.read(size) for size in sizes]
    md5s = b"".join(hashlib.md5(part, usedforsecurity=False).digest() for part in parts)
    crcs = b"".join(zlib.crc32(part).to_bytes(4) for part in parts)
    wanted = {
        "md5-parts": hashlib.md5(md5s, usedforsecurity=False).hexdigest(),
        "crc32-parts": f"{zlib.crc32(crcs):08x}",
    }
    for algorithm, digest, certain in entry.checksums:
        if certain and algorithm in wanted:
            expect_equal(digest, f"{wanted[algorithm]}-{len(sizes)}", algorithm)


@cases.case("native:unmet_features")
def trying_out_a_server_leaves_nothing(box: Sandbox) -> None:
    box.given({"file": OLD})
    unmet = box.other_mount.native["unmet_features"](box.path("file"))
    expect_names(set(unmet) - FEATURES.keys(), [], "unmet_features")
    box.expect_tree({"file": OLD})


@cases.case("native:hides_below_files")
def asking_what_is_hidden_changes_nothing(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    answer = box.mount.native["hides_below_files"](box.path() + "/")
    expect(isinstance(answer, bool), f"hides_below_files gives {answer!r}")
    box.expect_tree({"file": OLD})


@cases.case("native:is_cached_view")
def asking_about_caches_changes_nothing(box: Sandbox) -> None:
    box.given({"file": OLD}, shared=True)
    answers = [box.mount.native["is_cached_view"](box.path(name) + "/") for name in ("", "new")]
    expect(all(isinstance(it, bool) for it in answers), f"is_cached_view gives {answers}")
    box.expect_tree({"file": OLD})


@cases.case("native:make_hard_link", "delete")
def a_hard_link_is_another_name_of_one_file(box: Sandbox) -> None:
    box.given({"file": OLD, "taken": NEW, "other": OLD})
    for name in ("new/name", "taken", "taken"):
        box.mount.filesystem.make_hard_link(box.path("file"), box.path(name))
    inodes = [box.fs.stat(box.uri(it)).inode for it in ("file", "new/name", "taken", "other")]
    expect(inodes[0] == inodes[1] == inodes[2], f"the names of one file have the inodes {inodes}")
    expect(inodes[0] is None or inodes[0] != inodes[3], "two files have one inode")
    box.fs.remove(box.uri("file"))
    box.expect_tree({"new/name": OLD, "taken": OLD, "other": OLD})


@cases.case("native:copy_extended_attributes")
def copying_extended_attributes_leaves_the_bytes(box: Sandbox) -> None:
    box.given({"source": OLD, "target": NEW})
    copy = box.mount.native["copy_extended_attributes"]
    copy(box.path("source"), box.path("target"))
    with expect_error(FileNotFoundError, "copying the attributes of an absent file"):
        copy(box.path("absent"), box.path("target"))
    box.expect_tree({"source": OLD, "target": NEW})


@cases.case(*LINKS, "list_dir")
def a_listing_shows_links_and_does_not_enter_them(box: Sandbox) -> None:
    box.given({"d/inner": OLD, "file": NEW})
    texts = {"to-file": "file", "to-directory": "d", "to-nothing": "absent", "loop": "loop"}
    for name, text in texts.items():
        box.mount.filesystem.make_link(box.path(name), text)
    listed = {entry.name: entry for entry in box.mount.filesystem.list_dir(box.path() + "/")}
    links = {name: entry.link for name, entry in listed.items()}
    expect_equal(links, {"d": None, "file": None, **texts}, "link by name")
    expect_equal(listed["to-file"].size, len(NEW), "listed size of a link to a file")
    expect(listed["to-directory"].is_dir, "a link to a directory is not listed as one")
    expect(listed["to-nothing"].special, "a link that leads nowhere is not listed as special")
    below = [entry.name for entry in box.mount.filesystem.list_tree(box.path() + "/")]
    expect_equal(below.count("inner"), 1, "times that a recursive listing gives d/inner")


@cases.case(*LINKS, "write", each={"followed": True, "replaced": False})
def a_write_goes_through_a_link_only_if_told_to(box: Sandbox, follows: bool) -> None:
    box.given({"file": OLD})
    table, link = box.mount.filesystem, box.path("link")
    table.make_link(link, "file")
    box.mount.writable.write(link, io.BytesIO(NEW), WriteOptions(len(NEW), follow_link=follows))
    # A write that the host stages under another name takes the link's place.
    is_followed = follows and table.read_link(link) is not None
    box.expect_tree({"file": NEW if is_followed else OLD, "link": NEW})


@cases.case(*LINKS, "native:rename")
def a_rename_moves_a_link_and_not_its_file(box: Sandbox) -> None:
    box.given({"file": OLD})
    table = box.mount.filesystem
    table.make_link(box.path("link"), "file")
    table.rename(box.path("link"), box.path("moved"))
    expect_equal(table.read_link(box.path("moved")), "file", "read_link after a rename")
    box.expect_tree({"file": OLD, "moved": OLD})


@cases.case("native:set_attributes", "real_directories", "keeps_attributes")
def a_directory_takes_a_time(box: Sandbox) -> None:
    box.given({"d/inner": OLD})
    box.mount.filesystem.set_attributes(box.path("d"), Attributes(mtime_ns=ATTRIBUTES.mtime_ns))
    entry = box.fs.stat(box.uri("d"))
    kept = entry.attributes.mtime_ns if entry.attributes else entry.mtime_ns
    expect_equal(kept, ATTRIBUTES.mtime_ns, "time kept for a directory")
