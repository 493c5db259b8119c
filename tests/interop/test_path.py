import os
import pathlib
import pickle
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modfs
from modfs import Path

texts = (
    st.lists(st.sampled_from(["a", "b.txt", "c.tar.gz", ".d", ".", "..", ""]), max_size=4)
    .map(lambda names: "/".join(names))
    .filter(lambda text: not text.startswith("//"))
)


def outcome(call, path):
    try:
        result = call(path)
    except ValueError:
        return ValueError
    return result if isinstance(result, bool | list) else str(result)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(texts, texts)
def test_local_names_behave_as_in_pathlib(first, second):
    for call in (
        lambda p: p,
        lambda p: p / second,
        lambda p: second / p,
        lambda p: [p.name, p.stem, p.suffix, p.suffixes, p.anchor, p.parts, p.is_absolute()],
        lambda p: [str(each) for each in (p.parent, *p.parents)],
        lambda p: p.with_name("x.y"),
        lambda p: p.with_suffix(".z"),
        lambda p: p.relative_to(second),
        lambda p: p.is_relative_to(second),
        lambda p: p.match("*.txt"),
        lambda p: p.match("a/*"),
        lambda p: p < type(p)(second),
        lambda p: p == type(p)(second),
    ):
        assert outcome(call, Path(first)) == outcome(call, pathlib.PurePosixPath(first))


def test_a_uri_is_anchored_at_its_bucket():
    path = Path("S3://bucket/dir/") / "a.tar.gz"
    assert str(path) == path.as_uri() == "s3://bucket/dir/a.tar.gz"
    assert path.parts == ("s3://bucket/", "dir", "a.tar.gz")
    assert path.parents == (Path("s3://bucket/dir"), Path("s3://bucket"))
    assert path.parents[-1].parent == Path("s3://bucket")
    assert path.with_suffix(".xz") == Path("s3://bucket/dir/a.tar.xz")
    assert path / "/top" == Path("s3://bucket/top")
    assert path / "mem://other/x" == Path("mem://other/x")
    assert path.relative_to("s3://bucket/other", walk_up=True) == Path("../dir/a.tar.gz")
    assert not path.is_relative_to("s3://elsewhere/dir")
    assert path.full_match("s3://bucket/**/*.gz")


@pytest.mark.parametrize("key", ["a//b", "/a", "a/./b", "./a", "a/../b", "a//", "a?x#y", "x://y"])
def test_a_uri_is_literal_and_survives_being_taken_apart(key):
    path = Path(f"s3://bucket/{key}")
    assert str(path) == f"s3://bucket/{key}"
    assert pickle.loads(pickle.dumps(path)) == path
    assert str(Path("gs://other") / path.relative_to("s3://bucket")) == f"gs://other/{key}"
    assert not Path(str(path.relative_to("s3://bucket"))).is_absolute()


def test_a_file_uri_is_a_local_path():
    assert Path("file:///tmp/a%20b") == Path("/tmp/a b")
    assert Path("/tmp/a b").as_uri() == "file:///tmp/a%20b"


def test_its_repr_hides_a_password():
    assert "hunter2" not in repr(Path("sftp://me:hunter2@127.0.0.1/a"))


@pytest.mark.parametrize("call", [os.makedirs, pathlib.Path, lambda path: open(path, "w").close()])
def test_a_uri_is_never_taken_for_a_local_path(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match=r"not a local path|os\.PathLike"):
        call(Path("s3://bucket/key"))
    assert os.listdir() == []


def test_a_uri_that_pathlib_mangled_is_refused(default, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mangled = Path(pathlib.Path("s3://bucket/key"))
    for call in (
        lambda: mangled.write_text("x"),
        mangled.touch,
        lambda: mangled.mkdir(parents=True),
    ):
        with pytest.raises(modfs.InvalidURIError):
            call()
    assert os.listdir() == []
    Path("./s3:/bucket/key").write_text("meant")
    assert (tmp_path / "s3:/bucket/key").read_text() == "meant"


def test_a_local_one_works_with_the_standard_library(on_disk):
    Path(on_disk, "a").write_bytes(b"data")
    assert pathlib.Path(Path(on_disk, "a")).read_bytes() == b"data"


def test_library_calls_accept_it(root):
    top = Path(root)
    modfs.write_bytes(top / "d/a", b"data")
    modfs.copy(top / "d/a", top / "d/b")
    modfs.sync(top / "d", top / "e")
    modfs.rename(top / "e/b", top / "e/c")
    assert modfs.glob(top / "e/*") == [modfs.join(top, "e", name) for name in "ac"]
    assert [(folder, sorted(files)) for folder, _, files in modfs.walk(top / "e")] == [
        (f"{root}/e", ["a", "c"])
    ]
    with modfs.open(top / "e/c") as file:
        assert file.read() == "data"


def test_content_is_written_and_read(root):
    path = Path(root) / "new" / "a.txt"
    assert path.write_text("é\n") == 2
    with path.open("a") as file:
        file.write("more")
    assert path.read_bytes() == "é\nmore".encode()
    assert path.read_text(encoding="latin-1") == "Ã©\nmore"
    found = path.stat()
    assert (found.st_size, stat.S_ISREG(found.st_mode)) == (7, True)
    assert found.st_mtime_ns == modfs.stat(path).mtime_ns


def test_a_failed_write_leaves_the_old_content(root):
    path = Path(root, "a")
    path.write_bytes(b"old")
    with pytest.raises(UnicodeEncodeError):
        path.write_text("é", encoding="ascii")
    assert path.read_bytes() == b"old"


def test_changes_have_the_outcomes_that_pathlib_gives(root, tmp_path):
    steps = [
        lambda top: (top / "d/e").mkdir(),
        lambda top: (top / "d/e").mkdir(parents=True),
        lambda top: (top / "d/e").mkdir(parents=True),
        lambda top: (top / "d/e").mkdir(exist_ok=True),
        lambda top: (top / "d/f").write_bytes(b"kept"),
        lambda top: (top / "d/f").mkdir(exist_ok=True),
        lambda top: (top / "d/f").touch(),
        lambda top: (top / "d/f").touch(exist_ok=False),
        lambda top: (top / "d/g").touch(),
        lambda top: (top / "d").rmdir(),
        lambda top: (top / "d/absent").unlink(),
        lambda top: (top / "d/absent").unlink(missing_ok=True),
        lambda top: (top / "d/f").replace(top / "d/g").read_bytes(),
        lambda top: (top / "d").rename(top / "moved").name,
        lambda top: [(top / "moved" / n).is_file() for n in "efg"],
        lambda top: [(top / "moved" / n).is_dir() for n in "efg"],
        lambda top: (top / "moved/g/under").exists(),
        lambda top: list((top / "moved/g").iterdir()),
        lambda top: (top / "moved/g").readlink(),
        lambda top: (top / "moved/e").rmdir(),
        lambda top: sorted(str(each.relative_to(top)) for each in top.rglob("*")),
    ]

    def run(step, top):
        try:
            return step(top)
        except OSError as error:
            return error.errno

    (tmp_path / "model").mkdir()
    assert [run(s, Path(root)) for s in steps] == [run(s, tmp_path / "model") for s in steps]


def test_listings_give_paths_even_below_a_name_like_a_pattern(root):
    top = Path(root, "[x]")
    a, hidden, b = top / "a.csv", top / ".h.csv", top / "d/b.csv"
    for path in (a, hidden, b):
        path.write_bytes(b"")
    assert {child: child.info.is_dir() for child in top.iterdir()} == {
        a: False,
        hidden: False,
        top / "d": True,
    }
    assert sorted(top.glob("*.csv")) == [hidden, a]
    assert sorted(top.rglob("*.csv")) == [hidden, a, b]
    assert [(folder, dirs) for folder, dirs, _ in top.walk()] == [(top, ["d"]), (top / "d", [])]


def test_glob_gives_what_pathlib_gives(root):
    top = Path(root, "[x]")
    for name in ("a", "d/b", "d/d/c"):
        (top / name).write_bytes(b"")
    (top / "empty").mkdir()
    expected = {
        "**": ". a d d/b d/d d/d/c empty",
        "**/": ". d d/d empty",
        "**/**/": ". d d/d empty",
        "d/**": "d d/b d/d d/d/c",
        "*/**/": "d d/d empty",
        "**/d/**": "d d/b d/d d/d/c",
        "a/**": "",
        "absent/**": "",
        "./d//*": "d/b d/d",
    }
    found = {p: " ".join(str(each.relative_to(top)) for each in top.glob(p)) for p in expected}
    assert found == expected
    starts = [list((top / name).glob("**")) for name in ("empty", "a", "absent")]
    assert starts == [[top / "empty"], [], []]


def test_samefile_tells_files_apart(root):
    a, b = Path(root, "a"), Path(root, "b")
    a.touch()
    with pytest.raises(FileNotFoundError):
        a.samefile(b)
    b.touch()
    assert (a.samefile(f"{root}/a"), a.samefile(b)) == (True, False)


def test_exists_is_asked_anew_each_time(root):
    Path(root, "a").touch()
    [child] = Path(root).iterdir()
    child.unlink()
    assert not child.exists()


@pytest.mark.parametrize(
    "call",
    [Path.exists, Path.is_dir, lambda p: list(p.glob("*")), lambda p: list(p.walk())],
)
def test_a_refusal_is_not_absence(refused, call):
    with pytest.raises(PermissionError):
        call(Path(refused))


def test_trees_are_copied_and_moved_between_schemes(on_disk, on_s3):
    source = Path(on_disk, "tree")
    (source / "d/a").write_bytes(b"data")
    copied = source.copy_into(on_s3)
    with pytest.raises(FileExistsError):
        source.copy(copied)
    moved = (copied / "d/a").move_into(on_disk)
    assert (moved, moved.read_bytes()) == (Path(on_disk, "a"), b"data")
    assert not (copied / "d/a").exists()


def test_links_are_made_and_told_apart(on_disk):
    link = Path(on_disk, "link")
    link.symlink_to("absent")
    assert (link.is_symlink(), link.exists(), link.readlink()) == (True, False, Path("absent"))
    with pytest.raises(FileExistsError):
        link.symlink_to("other")
    assert link.resolve() == Path(on_disk, "absent").resolve()
