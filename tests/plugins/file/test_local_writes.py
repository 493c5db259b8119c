"""A local write keeps what writing in place would have kept, and is safer."""

import errno
import io
import os
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import modfs
from modfs.plugin import WriteOptions
from modfs_file import FileBackend
from tests.library.helpers import crashing, forked

pytestmark = pytest.mark.usefixtures("each_staging")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acts as another user")
NOBODY = 65534


def stream(path, data, mode="wb"):
    with modfs.open(path, mode) as file:
        file.write(data)


@pytest.fixture(params=[modfs.write_bytes, stream], ids=["whole", "stream"])
def write(request):
    return request.param


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.usefixtures("umask")
def test_a_new_file_and_its_parents_honour_the_umask(write, tmp_path):
    write(tmp_path / "folder/a", b"x")
    assert (mode_of(tmp_path / "folder"), mode_of(tmp_path / "folder/a")) == (0o750, 0o640)


@pytest.mark.parametrize(("before", "after"), [(0o600,) * 2, (0o777,) * 2, (0o4755, 0o755)])
def test_a_replaced_file_keeps_its_mode_but_not_setuid(write, tmp_path, before, after):
    (tmp_path / "a").touch()
    (tmp_path / "a").chmod(before)
    write(tmp_path / "a", b"x")
    assert (mode_of(tmp_path / "a"), os.listdir(tmp_path)) == (after, ["a"])


def test_the_new_content_of_a_private_file_is_private_from_the_start(tmp_path):
    (tmp_path / "secret").touch(0o600)
    with modfs.open_writable(tmp_path / "secret") as file:
        for _ in range(3):
            file.write(b"x")
            file.flush()
            assert {mode_of(path) for path in tmp_path.iterdir()} == {0o600}
            file.sync()


@needs_root
def test_a_replaced_file_keeps_its_owner_and_extended_attributes(write, tmp_path):
    path = tmp_path / "a"
    path.touch()
    os.chown(path, NOBODY, NOBODY)
    os.setxattr(path, "user.origin", b"lab")
    write(path, b"x")
    assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY, NOBODY)
    assert os.getxattr(path, "user.origin") == b"lab"


@needs_root
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_a_file_or_folder_that_may_not_be_written_is_left_alone(write, file_mode, folder_mode):
    def try_as_nobody(send):
        os.setuid(NOBODY)
        with pytest.raises(PermissionError) as caught:
            write(path, b"new")
        send(caught.value.filename)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a")
        write(path, b"old")
        path.chmod(file_mode)
        os.chmod(folder, folder_mode)
        with forked(try_as_nobody) as receive:
            assert receive() == str(path)
        assert (path.read_bytes(), os.listdir(folder)) == (b"old", ["a"])


@pytest.mark.parametrize("exists", [True, False])
def test_a_write_goes_through_links_to_their_target(write, tmp_path, exists):
    (tmp_path / "real").mkdir()
    if exists:
        (tmp_path / "real/a").write_bytes(b"old")
    (tmp_path / "real/near").symlink_to("a")
    (tmp_path / "far").symlink_to("real/near")
    write(tmp_path / "far", b"new")
    stream(tmp_path / "far", b"er", "ab")
    assert (tmp_path / "real/a").read_bytes() == b"newer"
    assert [os.readlink(tmp_path / name) for name in ("far", "real/near")] == ["real/near", "a"]


def test_exclusive_creation_does_not_follow_a_dangling_link(tmp_path):
    (tmp_path / "link").symlink_to("target")
    with pytest.raises(FileExistsError):
        stream(tmp_path / "link", b"x", "xb")
    assert os.listdir(tmp_path) == ["link"]


def test_a_loop_of_links_is_an_error(write, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
        write(tmp_path / "loop", b"x")


def test_a_pipe_is_written_in_place(write, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        write(tmp_path / "pipe", b"x" * 200_000)
        assert received.result() == b"x" * 200_000
    assert (tmp_path / "pipe").is_fifo()


def test_standard_output_keeps_its_place_in_a_redirected_file(tmp_path):
    script = "import modfs; modfs.write_text('/dev/stdout', 'two ')"
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"one ")
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
        log.write(b"three")
    assert (tmp_path / "log").read_bytes() == b"one two three"


def test_a_sparse_file_is_replaced_like_any_other(write, tmp_path):
    (tmp_path / "a").touch()
    os.truncate(tmp_path / "a", 4096)
    write(tmp_path / "a", b"short")
    assert (tmp_path / "a").read_bytes() == b"short"


def test_an_append_stays_in_the_same_file_and_follows_other_writers(tmp_path):
    path = tmp_path / "log"
    with open(path, "ab", buffering=0) as theirs, modfs.open(path, "ab") as ours:
        for file in (ours, theirs, ours, theirs):
            file.write(b"ours " if file is ours else b"theirs ")
            file.flush()
    assert path.read_bytes() == b"ours theirs " * 2


def test_a_conditional_append_adds_to_the_named_version_only(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"one")
    version = modfs.stat(path).version
    with modfs.open_writable(path, append=True, if_version=version) as file:
        file.write(b"two")
    with pytest.raises(modfs.SourceChangedError):
        modfs.open_writable(path, append=True, if_version=version).close()
    assert path.read_bytes() == b"onetwo"


def test_a_failed_write_leaves_no_temporary_file(tmp_path):
    with crashing(modfs.open(tmp_path / "a", "wb")) as file:
        file.write(b"x")
        file.flush()
    assert os.listdir(tmp_path) == []


def test_the_longest_name_can_be_replaced(write, tmp_path):
    path = tmp_path / ("n" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    for data in (b"old", b"new"):
        write(path, data)
    assert path.read_bytes() == b"new"


def test_a_file_that_appears_during_a_write_is_replaced_with_its_mode_kept(tmp_path):
    path = tmp_path / "a"

    class Racing(io.BytesIO):
        def read(self, size=-1):
            path.touch(0o600)
            return super().read(size)

    entry = FileBackend("").write(str(path)[1:], Racing(b"ours"), WriteOptions(size=4))
    assert (path.read_bytes(), mode_of(path)) == (b"ours", 0o600)
    assert entry.version == modfs.stat(path).version


@pytest.mark.parametrize("size", [2, 4])
def test_a_source_of_another_length_than_announced_is_not_published(tmp_path, size):
    with pytest.raises(modfs.SourceChangedError):
        FileBackend("").write(f"{tmp_path}/a"[1:], io.BytesIO(b"abc"), WriteOptions(size=size))
    assert os.listdir(tmp_path) == []


def test_without_hard_links_exclusive_creation_and_sync_still_work(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "as on FAT")

    monkeypatch.setattr("modfs_file.staging.O_TMPFILE", 0)
    monkeypatch.setattr(os, "link", refuse)
    late = modfs.open(tmp_path / "a", "xb")
    with modfs.open(tmp_path / "a", "xb") as file:
        for _ in range(3):
            file.write(b"x")
            file.sync()
    with pytest.raises(FileExistsError):
        late.close()
    assert ((tmp_path / "a").read_bytes(), os.listdir(tmp_path)) == (b"xxx", ["a"])
