"""On a disk, `modfs.Path` answers as `pathlib.Path` does."""

import os
import pathlib

import pytest

import modfs

NAMES = ["f.txt", "d", "d/G.tar.gz", "link", "dangling", "fifo", "absent", "f.txt/x", "a.", "a\0b"]
QUESTIONS = """
exists() is_dir() is_file() is_symlink() is_fifo() is_socket() is_char_device() is_block_device()
lstat().st_mode stat().st_mode stat(follow_symlinks=False).st_size owner() group() readlink()
root drive anchor parts stem suffix suffixes with_suffix('.x') with_suffix('x') with_stem('s')
match('*.txt') match('*/*') match('**/*.gz') cwd() home() __bytes__() __rtruediv__('top')
"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("f.txt", "d/G.tar.gz"):
        modfs.write_text(name, "text")
    os.symlink("f.txt", "link"), os.symlink("absent", "dangling"), os.mkfifo("fifo")


def answer(path, question):
    try:
        return str(eval(f"path.{question}", {"path": path}))
    except OSError as error:
        return type(error)
    except ValueError:
        return ValueError


@pytest.mark.parametrize("name", NAMES)
def test_questions_get_the_same_answers(tree, name):
    ours, theirs = (
        {question: answer(kind(name), question) for question in QUESTIONS.split()}
        for kind in (modfs.Path, pathlib.Path)
    )
    assert ours == theirs


def test_it_has_every_member_of_pathlibs():
    members = {name for name in dir(pathlib.Path) if name[0] != "_"} - {"link_to"}  # Deprecated.
    assert members - set(dir(modfs.Path)) == set()


def test_a_pattern_may_be_a_path_and_may_ignore_case(tree):
    here, found = modfs.Path(), [modfs.Path("d/G.tar.gz")]
    assert list(here.rglob(pathlib.PurePath("*.gz"))) == found
    assert list(here.glob("D/[f-h].TAR.*", case_sensitive=False)) == found


def test_modes_and_hard_links_need_a_disk(tree):
    modfs.Path("twin").hardlink_to("f.txt")
    modfs.Path("twin").chmod(0o600)
    assert os.stat("f.txt").st_mode & 0o777 == 0o600
    with pytest.raises(modfs.UnsupportedOperationError):
        modfs.Path("mem://v/a").chmod(0o600)
