"""stat, listdir, scandir, walk and glob."""

import glob
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from tests.support.schemes import BUNDLED, S3, only

# In key order `t-1` and `t.txt` come between `t` and `t/a`.
TREE = {
    "t-1": b"1",
    "t.txt": b"22",
    "t/a.txt": b"333",
    "t/b.csv": b"",
    "t/deep/er/c.txt": b"55555",
    "u1/a.txt": b"6",
    "u2/a.txt": b"7",
}


@pytest.fixture
def tree(place):
    place.fill(TREE)
    place.fs.mkdir(place / "t/empty")
    return place


def relative(place, uri):
    assert uri.startswith(place.root)
    return uri[len(place.root) :].strip("/")


def test_stat_describes_a_file(fs, place):
    entry = fs.stat(place.put("folder/a.bin", b"12345"))
    assert isinstance(entry, modfs.Entry)
    assert (entry.path, entry.name) == (place / "folder/a.bin", "a.bin")
    assert (entry.size, entry.is_dir) == (5, False)
    assert abs(entry.mtime_ns - time.time_ns()) < 120 * 10**9


def test_stat_describes_a_directory(fs, tree):
    for uri in (tree / "t", tree / "t/"):
        entry = fs.stat(uri)
        assert (entry.name, entry.is_dir, entry.path.rstrip("/")) == ("t", True, tree / "t")


@only(*BUNDLED)
def test_the_version_changes_with_the_content_and_only_then(fs, place):
    versions = [fs.stat(place.put("a", b"%d" % number)).version for number in range(10)]
    assert len(set(versions) - {None}) == 10
    fs.read_bytes(place / "a")
    assert fs.stat(place / "a").version == versions[-1]


def test_a_listing_and_stat_agree(fs, tree):
    def facts(entry):
        of_file = () if entry.is_dir else (entry.size, entry.mtime_ns, entry.version)
        return entry.path, entry.name, entry.is_dir, *of_file

    for entry in (*fs.scandir(tree.root), *fs.scandir(tree / "t", recursive=True)):
        assert facts(entry) == facts(fs.stat(entry.path))


@only(*S3)
def test_times_on_s3_are_whole_seconds(fs, place):
    place.put("a", b"x")
    assert [entry.mtime_ns % 10**9 for entry in fs.scandir(place.root)] == [0]


def test_listdir_gives_each_child_once(fs, tree):
    assert sorted(fs.listdir(tree.root)) == ["t", "t-1", "t.txt", "u1", "u2"]
    assert sorted(fs.listdir(tree / "t")) == ["a.txt", "b.csv", "deep", "empty"]


def test_a_recursive_scan_gives_every_file_and_directory_once(fs, tree):
    entries = list(fs.scandir(tree.root, recursive=True))
    files = sorted((relative(tree, e.path), e.size) for e in entries if not e.is_dir)
    assert files == sorted((name, len(data)) for name, data in TREE.items())
    directories = sorted(relative(tree, entry.path) for entry in entries if entry.is_dir)
    assert directories == ["t", "t/deep", "t/deep/er", "t/empty", "u1", "u2"]


def test_walk_gives_what_os_walk_gives(fs, tree):
    walked = [(relative(tree, top), sorted(d), sorted(f)) for top, d, f in fs.walk(tree.root)]
    assert sorted(walked) == [
        ("", ["t", "u1", "u2"], ["t-1", "t.txt"]),
        ("t", ["deep", "empty"], ["a.txt", "b.csv"]),
        ("t/deep", ["er"], []),
        ("t/deep/er", [], ["c.txt"]),
        ("t/empty", [], []),
        ("u1", [], ["a.txt"]),
        ("u2", [], ["a.txt"]),
    ]
    tops = [top for top, _, _ in walked]
    assert tops.index("t") < tops.index("t/deep") < tops.index("t/deep/er")


def test_walk_stays_out_of_directories_that_the_caller_removes(fs, tree):
    found = []
    for top, directories, files in fs.walk(tree.root):
        directories[:] = [name for name in directories if name not in ("t", "u2")]
        found += [fs.read_bytes(fs.join(top, name)) for name in files]
    assert sorted(found) == [b"1", b"22", b"6"]


PATTERNS = [
    *("*", "*.txt", "t*", "t?1", "t[.-]*", "u[!1]/*", "u[0-9]/a.txt", "*/a.txt", "*/*.csv"),
    *("t/*", "t/*/", "*/", "*/*/*/*", "t/a.txt", "t", "**/*.txt", "**/a.txt", "t/**/c.txt"),
    *("t/**/*", "**/er/*", "**/**/c.txt", "**/e*", "t**", "nothing*", "absent/*", "absent"),
    *("t.txt/*", "T*", "["),
]


def test_glob_matches_what_the_standard_library_matches(fs, tree, tmp_path):
    for name in TREE:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "t/empty").mkdir()
    for pattern in PATTERNS:
        matches = fs.glob(tree / pattern)
        expected = {
            name.rstrip("/") for name in glob.glob(pattern, root_dir=tmp_path, recursive=True)
        }
        assert sorted(relative(tree, uri) for uri in matches) == sorted(expected), pattern
        assert matches == sorted(matches)


def test_a_final_double_star_matches_everything_below(fs, tree):
    matches = {relative(tree, uri) for uri in fs.glob(tree / "t/**")} - {"t"}
    assert matches == {"t/a.txt", "t/b.csv", "t/deep", "t/deep/er", "t/deep/er/c.txt", "t/empty"}


def test_brackets_escape_a_wildcard(fs, place):
    place.fill({"a[1].txt": b"", "a1.txt": b"", "a*.txt": b""})
    assert fs.glob(place / "a[[]1].txt") == [place / "a[1].txt"]
    assert fs.glob(place / "a[*].txt") == [place / "a*.txt"]


@only("disk", "mem", "minio")
def test_a_listing_longer_than_one_page_is_complete(fs, place):
    names = [f"f{number:04}" for number in range(1005)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: place.put(f"wide/{name}", b""), [*names, "z/last"]))
    assert sorted(fs.listdir(place / "wide")) == [*names, "z"]
    scanned = sorted(entry.name for entry in fs.scandir(place / "wide", recursive=True))
    assert scanned == [*names, "last", "z"]
    assert fs.glob(place / "wide/*00[34]") == [
        place / f"wide/f{n}00{m}" for n in "01" for m in "34"
    ]
    fs.rmtree(place / "wide")
    assert fs.listdir(place.root) == []


def test_another_clients_changes_show_at_once(fs, place):
    assert (fs.exists(place / "new"), fs.listdir(place.root)) == (False, [])
    with modfs.ModularFileSystem(place.store.config) as other:
        other.write_bytes(place / "new", b"theirs")
        assert (fs.read_bytes(place / "new"), fs.listdir(place.root)) == (b"theirs", ["new"])
        other.remove(place / "new")
        assert (fs.exists(place / "new"), fs.listdir(place.root)) == (False, [])


def test_a_write_in_progress_is_not_listed(fs, place):
    with fs.open_writable(place / "a") as file:
        file.write(b"x")
        file.flush()
        assert fs.listdir(place.root) == []
        for _ in range(2):
            file.write(b"x")
            file.sync()
        assert fs.listdir(place.root) == ["a"]
        assert fs.glob(place / "*") + fs.glob(place / ".*") == [place / "a"]


@only("disk")
def test_listings_do_not_descend_through_a_link(fs, place):
    place.put("real/a", b"x")
    os.symlink(place.root, place / "real/loop")
    scanned = sorted(entry.name for entry in fs.scandir(place.root, recursive=True))
    assert scanned == ["a", "loop", "real"]
    assert [relative(place, top) for top, _, _ in fs.walk(place.root)] == ["", "real"]
    assert fs.glob(place / "**/a") == [place / "real/a"]
