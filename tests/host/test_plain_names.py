"""No path leads a plugin with real directories out of its folder."""

import errno

import pytest

from modfs import ModularFileSystem
from tests.testing.remote_toys import Folder


@pytest.fixture
def fs(tmp_path):
    (tmp_path / "inside/d").mkdir(parents=True)
    (tmp_path / "inside/file").write_bytes(b"inside")
    (tmp_path / "secret").write_bytes(b"outside")
    with ModularFileSystem({"toy": {"folder": tmp_path / "inside"}}) as filesystem:
        filesystem.register("toy", Folder)
        yield filesystem


@pytest.mark.parametrize("way", ["../secret", "d/../../secret", "{tmp}/secret", "./file", "d//x"])
def test_a_detour_finds_nothing_and_changes_nothing(fs, tmp_path, way):
    uri = "toy://box/" + way.format(tmp=tmp_path)
    before = sorted(tmp_path.rglob("*"))
    assert not fs.exists(uri)
    for call in (fs.read_bytes, fs.remove, fs.listdir):
        with pytest.raises(FileNotFoundError, match="cannot be empty"):
            call(uri)
    for change in (lambda: fs.write_bytes(uri, b"new"), lambda: fs.makedirs(uri + "2")):
        with pytest.raises(OSError, match="cannot be empty") as caught:
            change()
        assert caught.value.errno == errno.EINVAL
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "secret").read_bytes() == b"outside"


def test_names_that_only_start_with_dots_are_ordinary(fs):
    fs.write_bytes("toy://box/..a/.../.b", b"data")
    assert fs.glob("toy://box/..a/.../.*") == ["toy://box/..a/.../.b"]
