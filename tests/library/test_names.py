"""Names are literal, and URIs are split and nothing more."""

import os
from pathlib import Path, PurePosixPath

import pytest

import modfs
from tests.support.schemes import REAL_DIRECTORIES, only

AWKWARD = [
    *(" lead", "trail ", "a b", "a+b", "a%20b", "100%", "a#b", "a?b=c", "a::b", "a:b", "a;b"),
    *("a&b<c>", 'it\'s "q"', "back\\slash", "*", "[a]", "{a,b}", "~", "-rf", ".hidden", "..."),
    *("dot.", "tab\there", "\x1b[31m", "café", "cafe\u0301", "日本語", "🙂", "n" * 200),
]


def test_every_awkward_name_is_stored_listed_and_reopened(fs, place):
    files = {name: name.encode() for name in AWKWARD}
    place.fill(files)
    assert sorted(fs.listdir(place.root)) == sorted(files)
    entries = list(fs.scandir(place.root))
    assert {entry.name: fs.read_bytes(entry.path) for entry in entries} == files
    for name in files:
        fs.remove(fs.join(place.root, name))
    assert fs.listdir(place.root) == []


def test_awkward_directories_are_walked_copied_and_removed(fs, place):
    files = {f"{name}/{name}": name.encode() for name in AWKWARD[::2]}
    place.fill({f"from/{name}": data for name, data in files.items()})
    walked = [fs.join(top, name) for top, _, names in fs.walk(place / "from") for name in names]
    assert sorted(walked) == sorted(place / f"from/{name}" for name in files)
    fs.copy(place / "from", place / "to", recursive=True)
    fs.rmtree(place / "from")
    assert place.files() == {f"to/{name}": data for name, data in files.items()}


@only("disk", "mem", "minio", "five")
def test_line_breaks_in_names_are_kept(place):
    files = {"a\nb": b"1", "a\rb": b"2", "a\r\nb": b"3", "end\n": b"4"}
    place.fill(files)
    assert place.files() == files


@only("moto", "five")
def test_keys_with_empty_and_dotted_components_are_listed_and_reopened(fs, place):
    files = {"a//b": b"1", "a/./b": b"2", "a/../b": b"3", "a/b": b"4", "b": b"5"}
    place.fill(files)
    assert place.files() == files
    walked = [fs.join(top, name) for top, _, names in fs.walk(place.root) for name in names]
    assert sorted(map(fs.read_bytes, walked)) == sorted(files.values())
    fs.rmtree(place / "a")
    assert place.files() == {"b": b"5"}


@only("moto", "five")
def test_a_key_and_a_prefix_of_one_name_are_both_reachable(fs, place):
    place.fill({"p": b"file", "p/c": b"child"})
    assert place.files() == {"p": b"file", "p/c": b"child"}
    assert (fs.isfile(place / "p"), fs.isdir(place / "p/")) == (True, True)
    fs.rmtree(place / "p/")
    assert place.files() == {"p": b"file"}


def test_remove_takes_brackets_and_stars_literally(fs, place):
    place.fill({"a[1].txt": b"brackets", "a1.txt": b"plain"})
    fs.remove(place / "a[1].txt")
    with pytest.raises(FileNotFoundError):
        fs.remove(place / "*")
    assert place.files() == {"a1.txt": b"plain"}


def test_a_question_mark_is_part_of_the_name(place):
    place.fill({"a": b"plain", "a?versionId=1": b"query", "a#b": b"fragment"})
    assert place.files() == {"a": b"plain", "a?versionId=1": b"query", "a#b": b"fragment"}


@only("mem", "minio", "five")
def test_the_scheme_takes_any_case_and_comes_back_as_typed(fs, place):
    scheme, rest = place.put("a", b"x").split("://")
    typed = f"{scheme.upper()}://{rest}"
    assert fs.stat(typed).path == typed
    assert [entry.path for entry in fs.scandir(typed.removesuffix("/a"))] == [typed]


@only("disk")
def test_file_uris_are_decoded_and_plain_paths_are_not(fs, place):
    files = {name: name.encode() for name in AWKWARD}
    for name, data in files.items():
        fs.write_bytes(Path(place.root, name).as_uri(), data)
    assert {path.name: path.read_bytes() for path in Path(place.root).iterdir()} == files
    folder = Path(place.root).as_uri()
    assert {entry.name: fs.read_bytes(entry.path) for entry in fs.scandir(folder)} == files
    assert {name: fs.read_bytes(fs.join(folder, name)) for name in fs.listdir(folder)} == files
    assert sorted(map(fs.read_bytes, fs.glob(f"{folder}/a%20*"))) == [b"a b"]


@only("disk")
def test_relative_paths_follow_the_working_directory_and_stay_relative(fs, place, monkeypatch):
    monkeypatch.chdir(place.root)
    fs.write_bytes(Path("sub/a"), b"x")
    assert Path(place / "sub/a").read_bytes() == b"x"
    assert fs.stat("sub/a").path == "sub/a"
    assert [entry.path for entry in fs.scandir("./sub")] == ["./sub/a"]
    assert fs.glob("*/a") == ["sub/a"]
    monkeypatch.chdir("sub")
    assert (fs.listdir("."), fs.listdir(".."), fs.read_bytes("../sub/a")) == (["a"], ["sub"], b"x")


@only("disk")
def test_a_writer_keeps_its_place_when_the_working_directory_changes(fs, place, monkeypatch):
    fs.mkdir(place / "elsewhere")
    monkeypatch.chdir(place.root)
    with fs.open("a", "w") as file:
        monkeypatch.chdir("elsewhere")
        file.write("x")
    assert place.files() == {"a": b"x"}


@only("disk")
def test_a_local_name_need_not_be_utf8(fs, place):
    name = os.fsdecode(b"caf\xe9")
    place.put(name, b"x")
    assert os.listdir(os.fsencode(place.root)) == [b"caf\xe9"]
    assert place.files() == {name: b"x"}
    assert [fs.read_bytes(e.path) for e in fs.scandir(Path(place.root).as_uri())] == [b"x"]


@only("disk")
def test_a_uri_that_pathlib_has_mangled_is_refused(fs, place, monkeypatch):
    monkeypatch.chdir(place.root)
    with pytest.raises(modfs.InvalidURIError, match="two slashes"):
        fs.write_bytes(PurePosixPath("s3://bucket/key"), b"x")
    fs.write_bytes("./s3:/bucket/key", b"escaped")
    fs.write_bytes("notes:/today", b"no scheme")
    assert place.files() == {"s3:/bucket/key": b"escaped", "notes:/today": b"no scheme"}


@only(*REAL_DIRECTORIES)
def test_an_empty_path_names_nothing(fs, place, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious").touch()
    with pytest.raises((modfs.InvalidURIError, FileNotFoundError)):
        fs.rmtree("")
    assert os.listdir(tmp_path) == ["precious"]


def test_an_unknown_scheme_names_those_that_exist():
    with pytest.raises(modfs.UnknownSchemeError, match=r"(?s)nosuch.*\bs3\b"):
        modfs.exists("nosuch://a/b")


def test_a_file_uri_with_a_host_is_refused():
    with pytest.raises(modfs.InvalidURIError, match="file:///"):
        modfs.exists("file://tmp/a")


@pytest.mark.parametrize(
    ("parts", "joined"),
    [
        (("s3://b", "k"), "s3://b/k"),
        (("s3://b/d/", "e", "f#g"), "s3://b/d/e/f#g"),
        (("mem://v/a", "../b"), "mem://v/a/../b"),
        (("/tmp", "a b"), "/tmp/a b"),
        (("/", "a"), "/a"),
        ((Path("relative"), "a"), "relative/a"),
        (("file:///tmp", "100% a"), "file:///tmp/100%25%20a"),
    ],
)
def test_join_adds_names_to_a_uri(parts, joined):
    assert modfs.join(*parts) == joined
