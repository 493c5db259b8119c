import os
import random
import re
import subprocess
import sys

import pytest

from modfs.toolkit.paths import parent_prefix
from modfs.transfer.filters import Filter, patterns_in
from tests.support.programs import require

SEED = 1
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


def excluded_by(chosen, names):
    return {
        name
        for name in names
        if chosen.excludes_directory(parent_prefix(name)) or chosen.excludes(name)
    }


def test_a_file_of_patterns_selects_what_git_check_ignore_does(tmp_path):
    git, dice = require("git"), random.Random(SEED)
    levels = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/b/", "1 /"]
    leaves = [
        "x.c",
        "ab",
        "aab",
        "é",
        "z",
        "7",
        "a]",
        "[",
        "-",
        "!",
        "#",
        "\\",
        "a ",
        "a\r",
        "^",
        ":",
    ]
    names = [level + name for level in levels for name in leaves]
    env = {**os.environ, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run([git, "init", "-q", tmp_path], check=True, env=env)
    members = [*"abz7-]![^:\\/é\r ", "a-z", "z-a", "\\]", "[:digit:]", "[:space:]", "[:punct:]"]
    members += ["[:", ":]", "[:no:]"]
    pieces = [*"aaabb***??/// !#[]\\é-", "**/", "/**", "/**/", "*.c", "\\ ", "\\!", "./", "\r"]

    def piece():
        if dice.random() < 0.75:
            return dice.choice(pieces)
        inside = "".join(dice.choices(members, k=dice.randint(1, 3)))
        return f"[{dice.choice(['', '', '!', '^'])}{inside}]"

    def line():
        text = dice.choice(["", "", "!"]) + "".join(piece() for _ in range(dice.randint(1, 4)))
        # Versions of git differ over `**` right after a literal start.
        return line() if re.match(r"[^*?[\\]*[^*?[\\/!]\*\*", text) else text

    command = [git, "-c", "core.ignoreCase=false", "check-ignore", "-z", "--stdin"]
    asked, selective = "".join(f"./{name}\0" for name in names).encode(), 0
    for _ in range(400):
        content = "".join(line() + "\n" for _ in range(dice.randint(1, 5))).encode()
        (tmp_path / ".gitignore").write_bytes(content)
        done = subprocess.run(command, input=asked, cwd=tmp_path, env=env, capture_output=True)
        theirs = {name[2:] for name in done.stdout.decode().split("\0")[:-1]}
        assert excluded_by(Filter(patterns_in(content), []), names) == theirs, content
        selective += 0 < len(theirs) < len(names)
    assert selective > 100


def test_the_oddities_of_stock_templates_load():
    content = b"# Fran\xe7ais\nIcon[\r]\nOld\r\r\nbin\\\n[Dd]ebug[\n./kept\n*.py[cod]\n"
    names = ["Icon\r", "Icons", "Old\r", "Old", "bin", "kept", "a.pyc"]
    assert excluded_by(Filter(patterns_in(content), []), names) == {"Icon\r", "Old\r", "a.pyc"}


def test_many_stars_do_not_take_for_ever():
    chosen = Filter(["*a" * 30 + "*b"], [])
    assert excluded_by(chosen, ["a" * 200, "a" * 200 + "b"]) == {"a" * 200 + "b"}


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_pattern_matches_the_same_under_any_locale(locale):
    program = r"""
import sys
from modfs.transfer.filters import Filter, patterns_in
for patterns in (sys.argv[1:], ["caf\xe9*"], patterns_in(b"caf\xc3\xa9*")):
    print(*map(Filter(patterns, []).excludes, ["caf\xe9.txt", "cafe.txt"]))
"""
    env = {**os.environ, "LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    said = subprocess.check_output([sys.executable, "-c", program, "café*".encode()], env=env)
    assert said.splitlines() == [b"True False"] * 3
