"""Copies, renames, deletions and links, within the store and to and from the local disk."""

from __future__ import annotations

import contextlib
import io
import tempfile
import zlib
from pathlib import Path

from modfs.errors import SourceChangedError
from modfs.plugin import DeclinedError, Origin, WriteOptions
from modfs.testing.case import Group
from modfs.testing.cases.guarantees import ATTRIBUTES, expect_attributes
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import NotApplicableError, expect, expect_equal, expect_error
from modfs.testing.sandbox import Sandbox, Tree

cases = Group("moving")

FILES = {"a": OLD, "sub/b": noise(70_000), "sub/empty": b""}


def _below(directory: str, tree: Tree) -> Tree:
    return {f"{directory}/{name}": data for name, data in tree.items()}


@cases.case("write")
def a_copy_does_not_follow_its_source(box: Sandbox) -> None:
    box.given({"source": OLD})
    box.fs.copy(box.uri("source"), box.uri("copy"))
    with box.fs.open(box.uri("source"), "ab") as file:
        file.write(NEW)
    box.expect_tree({"source": OLD + NEW, "copy": OLD})


@cases.case("write", "delete", each={"copy": "copy", "rename": "rename"})
def a_file_survives_being_its_own_target(box: Sandbox, call: str) -> None:
    box.given({"file": OLD}, shared=True)
    with contextlib.suppress(OSError):
        getattr(box.fs, call)(box.uri("file"), box.uri("file"))
    box.expect_tree({"file": OLD})


@cases.case("write", "delete", "list_dir")
def a_directory_cannot_move_into_itself(box: Sandbox) -> None:
    box.given(FILES, shared=True)
    with expect_error(OSError, "renaming a directory into itself"):
        box.fs.rename(box.uri("sub"), box.uri("sub/inside"))
    box.expect_tree(FILES)


@cases.case("write", "delete", "list_dir", "mkdir")
def a_tree_is_copied_renamed_and_removed_whole(box: Sandbox) -> None:
    tree: Tree = {"a": OLD, "sub/b": b"", "hollow/": None}
    box.given(_below("first", tree))
    box.fs.copy(box.uri("first"), box.uri("second"), recursive=True)
    box.fs.rename(box.uri("second"), box.uri("first-moved"))
    box.fs.rmtree(box.uri("first"))
    box.expect_tree(_below("first-moved", tree))


@cases.case()
def a_file_downloads(box: Sandbox) -> None:
    box.given(FILES, shared=True)
    with tempfile.TemporaryDirectory() as folder:
        box.fs.copy(box.uri("sub/b"), Path(folder, "b"))
        expect_equal(Path(folder, "b").read_bytes(), FILES["sub/b"], "the download")


@cases.case("list_dir")
def a_tree_downloads(box: Sandbox) -> None:
    box.given(FILES, shared=True)
    with tempfile.TemporaryDirectory() as folder:
        box.fs.copy(box.uri(), Path(folder, "tree"), recursive=True)
        for name, data in FILES.items():
            expect_equal(Path(folder, "tree", name).read_bytes(), data, f"download of {name!r}")


@cases.case("write", "delete", "list_dir")
def a_mirror_follows_edits_on_both_sides(box: Sandbox) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("same", "edited", "damaged", "removed"):
            Path(folder, name).write_bytes(OLD)
        expect_equal(box.fs.sync(folder, box.uri()).copied, 4, "files copied at first")
        Path(folder, "edited").write_bytes(NEW)
        Path(folder, "removed").unlink()
        box.replace_from_outside("damaged", NEW)
        report = box.fs.sync(folder, box.uri(), delete=True)
    box.expect_tree({"same": OLD, "edited": NEW, "damaged": OLD})
    expect_equal(report.deleted, 1, "files deleted")


@cases.case("native:copy")
def a_copy_never_takes_a_later_version(box: Sandbox) -> None:
    box.given({"source": OLD})
    origin = Origin(box.mount.authority, box.mount.filesystem.stat(box.path("source")))
    if origin.entry.version is None:
        raise NotApplicableError("the plugin gives no versions")
    box.replace_from_outside("source", NEW * 2)
    try:
        box.mount.filesystem.copy(origin, box.path("copy"), WriteOptions(len(OLD)))
    except (SourceChangedError, DeclinedError):
        box.expect_tree({"source": NEW * 2})
    else:
        box.expect_tree({"source": NEW * 2, "copy": OLD})


@cases.case("native:copy", "exclusive_write")
def an_exclusive_copy_keeps_the_target(box: Sandbox) -> None:
    box.given({"source": NEW, "target": OLD}, shared=True)
    origin = Origin(box.mount.authority, box.mount.filesystem.stat(box.path("source")))
    with expect_error((FileExistsError, DeclinedError), "an exclusive copy onto a file"):
        box.mount.filesystem.copy(origin, box.path("target"), WriteOptions(len(NEW), True))
    box.expect_tree({"source": NEW, "target": OLD})


@cases.case("keeps_attributes", "delete")
def copy_and_rename_keep_time_and_mode(box: Sandbox) -> None:
    options = WriteOptions(len(OLD), attributes=ATTRIBUTES)
    box.mount.writable.write(box.path("source"), io.BytesIO(OLD), options)
    box.fs.copy(box.uri("source"), box.uri("copy"))
    box.fs.rename(box.uri("source"), box.uri("moved"))
    expect_attributes(box, "copy")
    expect_attributes(box, "moved")


@cases.case("write", "delete")
def a_batch_deletes_only_what_it_names(box: Sandbox) -> None:
    box.given({"a": OLD, "ab": OLD, "b": OLD})
    remaining = box.mount.filesystem.delete_many([box.path(name) for name in ("a", "absent", "b")])
    expect_equal(dict(remaining), {}, "errors from delete_many")
    box.expect_tree({"ab": OLD})


@cases.case("write", "delete_version")
def a_version_is_deleted_only_while_it_is_current(box: Sandbox) -> None:
    box.given({"file": OLD, "other": OLD})
    table, path = box.mount.filesystem, box.path("file")
    stale = table.stat(path).version
    if stale is None:
        raise NotApplicableError("the plugin gives no versions")
    box.replace_from_outside("file", NEW * 2)
    with expect_error(SourceChangedError, "deleting a version that was replaced"):
        table.delete_version(path, stale)
    expect_equal(box.fs.read_bytes(box.uri("file")), NEW * 2, "the later version")
    table.delete_version(path, table.stat(path).version or "")
    box.expect_tree({"other": OLD})


@cases.case("native:make_link", "native:read_link")
def a_link_keeps_its_text_and_is_removed_alone(box: Sandbox) -> None:
    box.given({"file": OLD, "link": NEW})
    table, link = box.mount.filesystem, box.path("link")
    expect_equal(table.read_link(link), None, "read_link of a file")
    for text in ("nowhere", "file"):
        table.make_link(link, text)
        expect_equal(table.read_link(link), text, "read_link")
    expect_equal(box.fs.read_bytes(box.uri("link")), OLD, "content through the link")
    box.fs.remove(box.uri("link"))
    box.expect_tree({"file": OLD})


@cases.case("native:make_link")
def removing_a_tree_does_not_follow_links(box: Sandbox) -> None:
    box.given({"kept/file": OLD, "doomed/file": OLD})
    box.mount.filesystem.make_link(box.path("doomed/link"), "../kept")
    links = [entry.link for entry in box.fs.scandir(box.uri("doomed"))]
    expect("../kept" in links, "the listing does not mark a link with its text")
    box.fs.rmtree(box.uri("doomed"))
    box.expect_tree({"kept/file": OLD})


@cases.case("native:write_files")
def a_batch_of_writes_stores_each_file_that_it_reports(box: Sandbox) -> None:
    box.given({"0": OLD})
    files = {str(number): NEW * number for number in range(5)}
    options = {
        name: WriteOptions(len(data), crc32=zlib.crc32(data)) for name, data in files.items()
    }
    batch = [(box.path(name), data, options[name]) for name, data in files.items()]
    for (name, data), entry in zip(
        files.items(), box.mount.writable.write_files(batch), strict=True
    ):
        if entry is None:
            box.fs.write_bytes(box.uri(name), data)
        else:
            expect_equal(entry.version, box.fs.stat(box.uri(name)).version, f"version of {name}")
    box.expect_tree(files)


@cases.case("native:read_files")
def a_batch_of_reads_agrees_with_single_reads(box: Sandbox) -> None:
    box.given({"a": OLD, "b": NEW, "empty": b""})
    table, paths = box.mount.random_access, [box.path(name) for name in ("b", "a", "empty")]
    absent, *files = table.read_files([box.path("absent"), *paths])
    expect_equal(absent, None, "the answer for an absent file")
    for path, file in zip(paths, files, strict=True):
        expect_equal(file, table.read_file(path), f"the answer for {path}")


@cases.case("sorted_pages")
def pages_come_in_the_order_of_their_paths(box: Sandbox) -> None:
    names = ["t.txt", "t/a", "t-1", "u", "a/z", "Z"]
    box.given(dict.fromkeys(names, OLD))
    listed, cursor = [], None
    for _ in range(4 * len(names)):
        page = box.mount.native["list_page"](box.path() + "/", True, cursor, 2)
        listed += [entry.path for entry in page.entries if not entry.path.endswith("/")]
        if (cursor := page.cursor) is None:
            break
    expect_equal(listed, sorted(map(box.path, names)), "the paths of all pages")
