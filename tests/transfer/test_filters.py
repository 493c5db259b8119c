import os
import random
import subprocess

import pytest

from modfs.toolkit.paths import parent_prefix
from modfs.transfer.filters import Filter
from tests.support.programs import require

NAMES = ["a.txt", "a.log", "keep.log", "build/o", "src/b.txt", "src/b.log", "src/build/o"]
FILES = dict.fromkeys(NAMES, b"1")


@pytest.mark.parametrize("kind", ["disk", "five"])
@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({"exclude": "*.log"}, "a.log keep.log src/b.log"),
        ({"exclude": ["*.log"], "include": ["keep.log"]}, "a.log src/b.log"),
        ({"exclude": ["build/"]}, "build/o src/build/o"),
        ({"exclude": ["/build"]}, "build/o"),
        ({"exclude": ["./build/"]}, "build/o"),
        ({"exclude": ["src/", "!src/b.txt"]}, "src/b.txt src/b.log src/build/o"),
        ({"include": "*.txt"}, "a.log keep.log build/o src/b.log src/build/o"),
        ({"exclude": "*", "include": "src/"}, "a.txt a.log keep.log build/o"),
    ],
)
def test_what_is_left_out_is_neither_copied_nor_deleted(world, kind, options, left_out):
    wanted = {name: b"1" for name in NAMES if name not in left_out.split()}
    source, target = world.tree(kind, FILES), world.tree(kind)
    world.sync(source, target, **options)
    assert target.files() == wanted
    emptied, full = world.tree(kind, {"": None}), world.tree(kind, FILES)
    world.sync(emptied, full, delete=True, allow_empty=True, **options)
    assert sorted(full.files()) == sorted(left_out.split())


def test_including_some_files_makes_no_other_directories(world):
    source, target = world.tree("disk", FILES), world.tree("disk")
    world.sync(source, target, include="b.txt")
    assert [str(path.relative_to(target)) for path in target.path.rglob("*")] == [
        "src",
        "src/b.txt",
    ]


def test_an_excluded_folder_is_never_listed(world):
    calls, listed = world.watch(), []
    source, target = world.tree("disk", FILES), world.tree("disk", {**FILES, "old/build/o": b""})
    calls.before["file", "list_dir"] = listed.append
    world.sync(source, target, exclude="build", delete=True)
    assert len(listed) == 5
    assert not any("build" in prefix for prefix in listed)


def test_the_counterpart_of_an_excluded_folder_is_kept_whatever_its_kind(world):
    source, target = world.tree("disk", FILES), world.tree("disk", {"build": b"kept"})
    world.sync(source, target, exclude="build/", delete=True)
    assert (target / "build").read() == b"kept"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_of_patterns_reads_as_any_editor_saves_it(world, tmp_path, encoding, newline):
    lines = ["*.log", "", "# a comment", "café  ", "!keep.log", "build/"]
    (tmp_path / "patterns").write_bytes(newline.join(lines).encode(encoding))
    source, target = world.tree("mem", {**FILES, "café": b""}), world.tree("mem")
    world.sync(source, target, exclude_from=tmp_path / "patterns")
    assert sorted(target.files()) == ["a.txt", "keep.log", "src/b.txt"]


def test_patterns_that_cannot_be_read_stop_the_transfer(world, tmp_path):
    source, target = world.tree("mem", FILES), world.tree("mem")
    with pytest.raises(FileNotFoundError):
        world.sync(source, target, exclude_from=tmp_path / "patterns")
    (tmp_path / "patterns").write_bytes("*.log".encode("utf-16-le"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        world.sync(source, target, exclude_from=tmp_path / "patterns")
    (tmp_path / "patterns").write_bytes("café".encode("cp1252"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        world.sync(source, target, exclude_from=tmp_path / "patterns")
    with pytest.raises(ValueError, match="can match nothing"):
        world.sync(source, target, exclude="data[")
    assert not target.exists()


def test_patterns_mean_what_they_mean_to_git(tmp_path):
    git, dice = require("git"), random.Random(1)
    levels = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/b/"]
    names = [level + name for level in levels for name in ("x.c", "y.h", "ab")]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    env = {**os.environ, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run([git, "init", "-q", tmp_path], check=True, env=env)
    pieces = ["a", "b", "*", "**", "*.c", "x.?", "[ab]", "a*"]
    for _ in range(150):
        patterns = [
            dice.choice(["", "", "!"])
            + dice.choice(["", "", "/"])
            + "/".join(dice.choices(pieces, k=dice.randint(1, 3)))
            + dice.choice(["", "", "/"])
            for _ in range(dice.randint(1, 4))
        ]
        command = [git, "ls-files", "--others", *(f"--exclude={it}" for it in patterns)]
        theirs = subprocess.check_output(command, cwd=tmp_path, text=True, env=env).split()
        chosen = Filter(patterns, [])
        ours = [
            name
            for name in names
            if not (chosen.excludes_directory(parent_prefix(name)) or chosen.excludes(name))
        ]
        assert sorted(ours) == sorted(theirs), patterns
