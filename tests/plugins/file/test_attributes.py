"""What a file carries besides its bytes, also on disks that refuse some of it."""

import errno
import io
import os
import sys

import pytest

from modfs.plugin import Attributes, WriteOptions
from modfs_file import FileBackend

disk = FileBackend("")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's calls for xattrs")


def refuse(*_, **__):
    raise OSError(errno.EPERM, "as on a share")


@pytest.mark.usefixtures("each_staging", "umask")
@pytest.mark.parametrize(("asked", "got"), [(0o644, 0o640), (0o600, 0o600)])
def test_a_share_that_refuses_times_and_modes_takes_the_file(tmp_path, monkeypatch, asked, got):
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(os, "chmod", refuse)
    path, options = f"{tmp_path}/a"[1:], WriteOptions(size=1, attributes=Attributes(10**9, asked))
    for _ in ("new", "replaced"):
        entry = disk.write(path, io.BytesIO(b"x"), options)
        assert entry.attributes == Attributes((tmp_path / "a").stat().st_mtime_ns, got)
    with pytest.raises(PermissionError, match="mode and time"):
        disk.set_attributes(path, Attributes(10**9, 0o755))


def test_a_hard_link_replaces_what_has_its_name(tmp_path):
    (tmp_path / "a").write_bytes(b"a")
    (tmp_path / "b").write_bytes(b"b")
    for name in "bbc":
        disk.make_hard_link(f"{tmp_path}/a"[1:], f"{tmp_path}/{name}"[1:])
    assert sorted(os.listdir(tmp_path)) == ["a", "b", "c"]
    assert (tmp_path / "a").stat().st_nlink == 3


@on_linux
def test_extended_attributes_are_copied_or_named(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).touch()
    os.setxattr(tmp_path / "a", "user.origin", b"lab")
    paths = f"{tmp_path}/a"[1:], f"{tmp_path}/b"[1:]
    disk.copy_extended_attributes(*paths)
    assert os.getxattr(tmp_path / "b", "user.origin") == b"lab"
    monkeypatch.setattr(os, "setxattr", refuse)
    with pytest.raises(OSError, match=r"user\.origin"):
        disk.copy_extended_attributes(*paths)
