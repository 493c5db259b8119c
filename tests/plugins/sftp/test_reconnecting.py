import gc
import os
import random
import subprocess
import sys

import pytest

import modfs

DATA = random.Random(1).randbytes(5_000_000)


@pytest.fixture
def remote(sshd, relay, tmp_path):
    return sshd.uri(tmp_path, relay.port)


@pytest.fixture
def fs(sshd, remote):
    with modfs.ModularFileSystem({"sftp": sshd.options()}) as fs:
        fs.stat(remote)
        yield fs


def write_long_ago(file, content):
    staged = file.with_suffix(".new")
    staged.write_bytes(content)
    os.utime(staged, (1000, 1000))
    staged.replace(file)


def test_a_call_after_a_lost_connection_makes_a_new_one(fs, relay, remote, tmp_path):
    relay.cut()
    fs.write_bytes(f"{remote}/a", b"content")
    assert ((tmp_path / "a").read_bytes(), relay.connections) == (b"content", 2)


def test_a_download_goes_on_after_a_cut(fs, relay, remote, tmp_path):
    write_long_ago(tmp_path / "a", DATA)
    relay.cut_after(3_000_000)
    with fs.open(f"{remote}/a", "rb") as file:
        assert b"".join(iter(lambda: file.read(100_000), b"")) == DATA
    assert relay.connections == 2


def test_an_upload_goes_on_after_a_cut_without_starting_again(fs, relay, remote, tmp_path):
    relay.cut_after(4_500_000)
    with fs.open(f"{remote}/a", "wb") as file:
        file.write(DATA)
    assert (tmp_path / "a").read_bytes() == DATA
    assert (os.listdir(tmp_path), relay.connections) == (["a"], 2)
    assert relay.bytes_passed < 8_000_000


@pytest.mark.parametrize("count", range(50, 1300, 200))
def test_a_cut_at_any_step_of_a_write_ends_with_the_new_file(fs, relay, remote, tmp_path, count):
    (tmp_path / "a").write_bytes(b"old")
    relay.cut_after(count)
    fs.write_bytes(f"{remote}/a", b"new")
    assert ((tmp_path / "a").read_bytes(), relay.connections) == (b"new", 2)
    assert os.listdir(tmp_path) == ["a"]


def test_a_writer_goes_on_from_its_sync_after_a_cut(fs, relay, remote, tmp_path):
    with fs.open_writable(f"{remote}/a") as file:
        file.write(b"first ")
        file.sync()
        relay.cut()
        file.write(b"second")
    assert (tmp_path / "a").read_bytes() == b"first second"


def test_a_cut_append_is_an_error_and_is_not_repeated(fs, relay, remote, tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    relay.cut_after(1_000_000)
    with pytest.raises(ConnectionError), fs.open(f"{remote}/a", "ab") as file:
        file.write(DATA)
    assert (b"old" + DATA).startswith((tmp_path / "a").read_bytes())


def test_a_reader_does_not_reconnect_to_another_version(fs, relay, remote, tmp_path):
    write_long_ago(tmp_path / "a", b"0123456789")
    with fs.open_random(f"{remote}/a") as file:
        assert file.read_at(0, 5) == b"01234"
        write_long_ago(tmp_path / "a", b"abcdefghij")
        relay.cut()
        with pytest.raises(modfs.SourceChangedError):
            file.read_at(5, 5)


def test_a_cut_listing_is_whole_or_an_error(fs, relay, remote, tmp_path):
    names = sorted(f"file-{number}" for number in range(1000))
    for name in names:
        (tmp_path / name).touch()
    relay.cut_after(70_000)
    try:
        listed = fs.listdir(remote)
    except ConnectionError:
        listed = fs.listdir(remote)
    assert (sorted(listed), relay.connections) == (names, 2)


def test_a_server_that_falls_silent_is_given_up(sshd, relay, remote):
    with modfs.ModularFileSystem({"sftp": {**sshd.options(), "timeout": 2, "retries": 0}}) as fs:
        fs.stat(remote)
        relay.stalled = True
        with pytest.raises(ConnectionError, match="did not answer"):
            fs.stat(remote)


def test_a_forked_child_leaves_the_parents_connection_alone(fs, relay, remote, tmp_path):
    (tmp_path / "a").write_bytes(b"0123456789")
    with fs.open_random(f"{remote}/a") as file:
        child = os.fork()
        if child == 0:
            try:
                fs.write_bytes(f"{remote}/b", fs.read_bytes(f"{remote}/a"))
                file.close()
                fs.close()
                gc.collect()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert file.read_at(5, 5) == b"56789"
    assert (fs.read_bytes(f"{remote}/b"), relay.connections) == (b"0123456789", 2)


def test_a_killed_upload_leaves_the_old_file_and_is_resumed(fs, sshd, relay, remote, tmp_path):
    content = DATA * 6
    (tmp_path / "source").write_bytes(content)
    (tmp_path / "there").mkdir()
    (tmp_path / "there/a").write_bytes(b"old")
    script = f"""if True:
        import os, modfs
        from modfs_sftp import SftpBackend
        SftpBackend.complete_upload = lambda *_: os.kill(os.getpid(), 9)
        fs = modfs.ModularFileSystem({{"sftp": {sshd.options()}}})
        fs.copy("{tmp_path}/source", "{remote}/there/a")
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert (tmp_path / "there/a").read_bytes() == b"old"
    relay.bytes_passed = 0
    fs.copy(tmp_path / "source", f"{remote}/there/a")
    assert (tmp_path / "there/a").read_bytes() == content
    assert os.listdir(tmp_path / "there") == ["a"]
    assert relay.bytes_passed < len(content) * 0.7
