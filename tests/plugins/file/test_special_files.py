"""Files with holes, files that turn into something else, and names under other locales."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from modfs.plugin import Attributes, Origin, Part, Upload, WriteOptions
from modfs_file import FileBackend
from tests.library.helpers import MIB, noise

disk = FileBackend("")
AS_COPY = WriteOptions(attributes=Attributes(mode=0o644))


@pytest.fixture
def sparse(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        for offset in (0, MIB + 5, 3 * MIB - 1):
            file.seek(offset)
            file.write(noise(5000))
        file.truncate(6 * MIB)
    return tmp_path / "sparse"


def by_kernel(source, path):
    disk.copy(Origin("", disk.stat(str(source)[1:])), path, AS_COPY)


def by_bytes(source, path):
    disk.write(path, io.BytesIO(source.read_bytes()), AS_COPY)


def by_parts(source, path):
    upload, data = Upload(path, disk.begin_upload(path, AS_COPY), AS_COPY), source.read_bytes()
    first, second = Part(1, 0, 2 * MIB + 1), Part(2, 2 * MIB + 1, 4 * MIB - 1)
    disk.copy_part(upload, second, Origin("", disk.stat(str(source)[1:])))
    disk.upload_part(upload, first, io.BytesIO(data))
    disk.complete_upload(upload, [first, second])


@pytest.mark.usefixtures("each_staging")
@pytest.mark.parametrize("copy", [by_kernel, by_bytes, by_parts])
def test_a_sparse_file_stays_sparse(sparse, tmp_path, copy):
    for _ in ("new", "replaced"):
        copy(sparse, f"{tmp_path}/copy"[1:])
        assert (tmp_path / "copy").read_bytes() == sparse.read_bytes()
        assert (tmp_path / "copy").stat().st_blocks <= sparse.stat().st_blocks + 128


def test_zeros_that_a_program_writes_take_their_space(tmp_path):
    modfs.write_bytes(tmp_path / "a", bytes(MIB))
    (tmp_path / "b").write_bytes(bytes(MIB))
    assert (tmp_path / "a").stat().st_blocks >= (tmp_path / "b").stat().st_blocks


def test_a_part_of_zeros_overwrites_its_first_attempt(tmp_path):
    path, part = f"{tmp_path}/a"[1:], Part(1, 0, MIB)
    upload = Upload(path, disk.begin_upload(path, AS_COPY), AS_COPY)
    for data in (noise(MIB), bytes(MIB)):
        disk.upload_part(upload, part, io.BytesIO(data))
    disk.complete_upload(upload, [part])
    assert (tmp_path / "a").read_bytes() == bytes(MIB)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("/dev/zero")])
def test_a_listed_file_that_becomes_something_else_fails_at_once(tmp_path, make):
    (tmp_path / "a").write_bytes(b"listed")
    listed = disk.stat(f"{tmp_path}/a"[1:])
    (tmp_path / "a").unlink()
    make(tmp_path / "a")
    for call in (
        lambda: disk.read_live(listed.path, 0, 6),
        lambda: disk.copy(Origin("", listed), f"{tmp_path}/b"[1:], AS_COPY),
    ):
        with pytest.raises(OSError, match=r"directory|regular|changed"):
            call()
    assert os.listdir(tmp_path) == ["a"]


def test_a_pipe_opens_at_once_and_its_first_read_waits_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = disk.open_reader(f"{tmp_path}/pipe"[1:])
    assert reader.entry.special
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(disk.read_at, reader, 0, 100)
        with pytest.raises(TimeoutError):
            reading.result(timeout=0.1)
        (tmp_path / "pipe").write_bytes(b"late")
        assert reading.result() == b"late"
    disk.close_reader(reader)


def copied(path):
    modfs.copy(path, path.with_name("copy"))
    return path.with_name("copy").read_bytes()


@pytest.mark.parametrize("read", [modfs.read_bytes, copied])
def test_a_pipe_that_the_user_names_is_read_whole(tmp_path, read):
    os.mkfifo(tmp_path / "pipe")
    script = f"import time; time.sleep(0.1); open('{tmp_path}/pipe', 'w').write('x' * 99999)"
    with subprocess.Popen([sys.executable, "-S", "-c", script]) as writer:
        try:
            assert read(tmp_path / "pipe") == b"x" * 99999
        finally:
            writer.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="macOS spells names in UTF-8 in any locale")
def test_names_are_the_same_in_a_locale_without_utf8(tmp_path):
    (tmp_path / "été").mkdir()
    (tmp_path / "été/数据").write_bytes(b"x")
    script = """if True:
        import os, sys, modfs
        assert sys.getfilesystemencoding() != "utf-8"
        modfs.sync(sys.argv[1], "mem://volume/copy")
        print(ascii(modfs.listdir("mem://volume/copy")))
        modfs.sync("mem://volume/copy", sys.argv[1] + "2")
        for top, _, names in modfs.walk(sys.argv[1]):
            assert modfs.read_bytes(os.path.join(top, *names)) == b"x"
        assert [open(it.path).read() for it in modfs.scandir(sys.argv[1])] == ["x"]
    """
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, tmp_path / "été"]
    assert subprocess.check_output(command, env=os.environ | locale, text=True) == f"{['数据']!a}\n"
    assert os.listdir(tmp_path / "été2") == ["数据"]


def test_asking_whether_names_fold_writes_nothing(tmp_path):
    (tmp_path / "empty").mkdir()
    os.utime(tmp_path / "empty", (1000, 1000))
    assert disk.folds_names(f"{tmp_path}/empty/new/"[1:]) == (tmp_path / "EMPTY").exists()
    assert (tmp_path / "empty").stat().st_mtime == 1000


def test_the_machine_is_the_same_under_another_host_name():
    script = """if True:
        import os, sys
        real = os.uname()
        os.uname = lambda: os.uname_result((real[0], "renamed", *real[2:]))
        from modfs_file import FileBackend
        print(FileBackend("").locate("")[0], end="")
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == disk.locate("")[0]
