"""Listings are complete, current, and agree with `stat`."""

from __future__ import annotations

from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD
from modfs.testing.expect import expect, expect_equal, expect_names
from modfs.testing.sandbox import Sandbox

cases = Group("listing")

# In key order the directory `t` lies between its neighbours.
TREE = {
    "t-1": b"1",
    "t.txt": b"22",
    "t/a.txt": b"333",
    "t/b.bin": b"",
    "t/deep/er/c.txt": b"55555",
    "t0": b"666666",
    "tt/d.txt": b"7777777",
}
DIRECTORIES = ["t", "t/deep", "t/deep/er", "tt"]
PATTERNS = {
    "star": ("t/*.txt", ["t/a.txt"]),
    "start_of_a_name": ("t?", ["t0", "tt"]),
    "class": ("t/[ab].*", ["t/a.txt", "t/b.bin"]),
    "any_depth": ("t/**/*.txt", ["t/a.txt", "t/deep/er/c.txt"]),
    "no_match": ("u*", []),
}


@cases.case("list_dir")
def a_directory_lists_its_own_children_once(box: Sandbox) -> None:
    box.given(TREE, shared=True)
    expect_names(box.fs.listdir(box.uri()), ["t", "t-1", "t.txt", "t0", "tt"], "the top listing")
    for spelling in ("t", "t/"):
        names = box.fs.listdir(box.uri(spelling))
        expect_names(names, ["a.txt", "b.bin", "deep"], f"the listing of {spelling!r}")


@cases.case("list_dir")
def a_recursive_listing_keeps_to_its_directory(box: Sandbox) -> None:
    box.given(TREE, shared=True)
    files = [e.path for e in box.fs.scandir(box.uri("t"), recursive=True) if not e.is_dir]
    wanted = [box.uri(name) for name in TREE if name.startswith("t/")]
    expect_names(files, wanted, "the recursive listing")


@cases.case("list_dir", each={"flat": False, "recursive": True})
def a_listing_agrees_with_stat(box: Sandbox, recursive: bool) -> None:
    box.given(TREE, shared=True)
    entries = list(box.fs.scandir(box.uri("t"), recursive=recursive))
    expect(entries, "the listing is empty")
    for listed in entries:
        entry = box.fs.stat(listed.path)
        expect_equal(listed.is_dir, entry.is_dir, f"listed is_dir of {listed.name!r}")
        if not entry.is_dir:
            expect_equal(listed.size, entry.size, f"listed size of {listed.name!r}")
            expect_equal(listed.mtime_ns, entry.mtime_ns, f"listed time of {listed.name!r}")
            if listed.version is not None:
                expect_equal(listed.version, entry.version, f"listed version of {listed.name!r}")


@cases.case("list_dir")
def a_walk_meets_everything_once(box: Sandbox) -> None:
    box.given(TREE, shared=True)
    files, directories = [], []
    for top, directory_names, file_names in box.fs.walk(box.uri()):
        files += [box.fs.join(top, name) for name in file_names]
        directories += [box.fs.join(top, name) for name in directory_names]
    expect_names(files, map(box.uri, TREE), "the walk's files")
    expect_names(directories, map(box.uri, DIRECTORIES), "the walk's directories")


@cases.case("list_dir", each=PATTERNS)
def a_pattern_finds_its_matches(box: Sandbox, example: tuple[str, list[str]]) -> None:
    box.given(TREE, shared=True)
    pattern, names = example
    found = box.glob(pattern)
    expect_names([uri.removesuffix("/") for uri in found], map(box.uri, names), f"glob({pattern})")


@cases.case("list_dir")
def a_prefix_is_not_a_pattern(box: Sandbox) -> None:
    # `_` is a wildcard of SQL's LIKE, and `.` of regular expressions.
    box.given({"a_b/1": OLD, "a.b/2": OLD, "axb/3": OLD}, shared=True)
    for directory, name in (("a_b", "1"), ("a.b", "2")):
        names = [entry.name for entry in box.fs.scandir(box.uri(directory), recursive=True)]
        expect_names(names, [name], f"the listing of {directory!r}")


@cases.case("list_dir", "write", "delete", each={"own": False, "another_clients": True})
def a_listing_shows_changes_at_once(box: Sandbox, from_outside: bool) -> None:
    box.given({"kept": OLD, "removed": OLD})
    expect_names(box.fs.listdir(box.uri()), ["kept", "removed"], "the first listing")
    box.expect_tree({"kept": OLD, "removed": OLD})
    expect(not box.fs.exists(box.uri("added")), "a file exists before it is written")
    writer = box.other_fs if from_outside else box.fs
    writer.write_bytes(box.uri("added"), NEW)
    writer.remove(box.uri("removed"))
    expect_names(box.fs.listdir(box.uri()), ["kept", "added"], "the listing after changes")
    box.expect_tree({"kept": OLD, "added": NEW})


@cases.case("list_dir", "mkdir")
def empty_directories_are_listed(box: Sandbox) -> None:
    box.given({"a/": None, "b/c/": None, "file": OLD})
    kinds = {entry.name: entry.is_dir for entry in box.fs.scandir(box.uri())}
    expect_equal(kinds, {"a": True, "b": True, "file": False}, "is_dir by name")
    box.expect_tree({"a/": None, "b/c/": None, "file": OLD})


@cases.case("list_dir", "mkdir", "delete")
def a_made_directory_outlasts_its_files(box: Sandbox) -> None:
    box.fs.makedirs(box.uri("made"))
    box.fs.write_bytes(box.uri("made/file"), OLD)
    expect_names(box.fs.listdir(box.uri("made")), ["file"], "the listing")
    box.fs.remove(box.uri("made/file"))
    box.expect_tree({"made/": None})


@cases.case("list_dir")
def a_listing_goes_past_its_first_page(box: Sandbox) -> None:
    page_size = box.store.page_size or 1000
    names = [f"{number:05}" for number in range(page_size + 5)]
    box.given(dict.fromkeys(names, b""), shared=True)
    for recursive in (False, True):
        listed = [entry.name for entry in box.fs.scandir(box.uri(), recursive=recursive)]
        expect_names(listed, names, f"the listing of {len(names)} files")


@cases.case("list_dir")
def the_store_answers_while_a_listing_is_open(box: Sandbox) -> None:
    box.given(TREE, shared=True)
    contents = {
        entry.path: box.fs.read_bytes(entry.path)
        for entry in box.fs.scandir(box.uri(), recursive=True)
        if not entry.is_dir
    }
    expect_equal(contents, {box.uri(name): data for name, data in TREE.items()}, "the files")


@cases.case("native:list_page", each={"1": 1, "2": 2, "exactly_all": len(TREE)})
def pages_of_any_size_add_up(box: Sandbox, limit: int) -> None:
    box.given(TREE, shared=True)
    prefix = box.path() + "/"
    files = [name for name, is_dir in _pages(box, prefix, True, limit) if not is_dir]
    expect_names(files, TREE, f"the tree in pages of {limit}")
    children = [name for name, _ in _pages(box, prefix, False, limit) if name]
    expect_names(children, ["t", "t-1", "t.txt", "t0", "tt"], f"the top in pages of {limit}")


def _pages(box: Sandbox, prefix: str, recursive: bool, limit: int) -> list[tuple[str, bool]]:
    found, cursor = [], None
    for _ in range(100):
        page = box.mount.native["list_page"](prefix, recursive, cursor, limit)
        expect(len(page.entries) <= limit, f"a page holds more than its limit of {limit}")
        for entry in page.entries:
            name = entry.path.removeprefix(prefix)
            found.append((name.removesuffix("/"), entry.is_dir or entry.path.endswith("/")))
        if (cursor := page.cursor) is None:
            return found
    raise AssertionError("the pages never end")
