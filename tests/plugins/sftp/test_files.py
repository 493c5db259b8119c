import contextlib
import errno
import io
import os
import random
import stat
import tempfile
from pathlib import Path

import pytest

import modfs
from modfs.plugin import Attributes, WriteOptions
from modfs_sftp.protocol import FSYNC, POSIX_RENAME, Message
from modfs_sftp.session import Request, Session
from tests.support.ssh_server import FILE_SIZE_LIMIT

DATA = random.Random(1).randbytes(3_000_000)


@pytest.fixture
def traffic(monkeypatch):
    """Each message that is sent, and "wait" whenever a reply is awaited."""
    events, send, result = [], Session.send, Request.result
    monkeypatch.setattr(Session, "send", lambda *args: events.append(args[1]) or send(*args))
    monkeypatch.setattr(Request, "result", lambda self: events.append("wait") or result(self))
    return events


@pytest.fixture
def open_folder():
    """A folder that every user can reach and write in."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def longest_run(events, message):
    return max(map(len, "".join("x" if event == message else " " for event in events).split()))


def test_transfers_keep_many_requests_in_flight(fs, remote, traffic):
    fs.write_bytes(f"{remote}/a", DATA)
    assert fs.read_bytes(f"{remote}/a") == DATA
    assert longest_run(traffic, Message.WRITE) >= 8
    assert longest_run(traffic, Message.READ) >= 8


def test_a_replacement_is_flushed_before_it_takes_the_name(fs, remote, tmp_path, traffic):
    (tmp_path / "a").write_bytes(b"old")
    fs.write_bytes(f"{remote}/a", b"new")
    assert "wait" in traffic[traffic.index(FSYNC) : traffic.index(POSIX_RENAME)]
    assert (tmp_path / "a").read_bytes() == b"new"


def test_sync_flushes_the_file_and_then_its_directory(fs, remote, tmp_path, traffic):
    with fs.open_writable(f"{remote}/a") as file:
        file.write(b"first")
        file.sync()
        renamed = traffic.index(POSIX_RENAME)
        assert FSYNC in traffic[:renamed]
        assert FSYNC in traffic[renamed:]
        assert (tmp_path / "a").read_bytes() == b"first"


def test_what_follows_a_sync_stays_hidden_and_is_sent_once(fs, remote, tmp_path, traffic):
    file = fs.open_writable(f"{remote}/a")
    file.write(DATA)
    file.sync()
    traffic.clear()
    file.write(b"second")
    file.sync()
    assert traffic.count(Message.WRITE) == 1
    file.write(b"third")
    file.flush()
    assert (tmp_path / "a").read_bytes() == DATA + b"second"
    file.abort()
    assert (tmp_path / "a").read_bytes() == DATA + b"second"
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("size", [FILE_SIZE_LIMIT + 1, len(DATA)])
def test_a_refused_write_leaves_the_old_file_and_nothing_else(filesystems, remote, tmp_path, size):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(OSError, match="refused"):
        filesystems["cramped"].write_bytes(f"{remote}/a", DATA[:size])
    assert (tmp_path / "a").read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["a"]


def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(fs, remote, tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    (tmp_path / "a").chmod(0o750)
    with fs.open_writable(f"{remote}/a") as file:
        file.write(b"new")
        file.flush()
        (staged,) = tmp_path.glob(".modfs-*")
        assert stat.S_IMODE(staged.stat().st_mode) == 0o700
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o750


def test_a_reader_keeps_the_bytes_of_a_replaced_file(fs, remote, tmp_path):
    (tmp_path / "a").write_bytes(b"0123456789")
    with fs.open_random(f"{remote}/a") as file:
        fs.write_bytes(f"{remote}/a", b"abcdefghij")
        assert file.read_at(5, 5) == b"56789"


@pytest.mark.parametrize("edited", [b"short", b"abcdefghij", b"much longer than before"])
def test_a_reader_notices_an_edit_in_place(fs, remote, tmp_path, edited):
    (tmp_path / "a").write_bytes(b"0123456789")
    os.utime(tmp_path / "a", (1000, 1000))
    with fs.open_random(f"{remote}/a") as file:
        (tmp_path / "a").write_bytes(edited)
        with pytest.raises(modfs.SourceChangedError):
            file.read_at(4, 6)


def test_a_write_goes_through_a_link(fs, remote, tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "link").symlink_to("real")
    fs.write_bytes(f"{remote}/link", b"new")
    assert (os.readlink(tmp_path / "link"), (tmp_path / "real").read_bytes()) == ("real", b"new")


def test_a_listing_tells_links_and_odd_names_as_they_are(fs, remote, tmp_path):
    latin = os.fsdecode(b"caf\xe9")
    (tmp_path / latin).write_bytes(b"12345")
    for link, text in {"link": latin, "dangling": "nowhere", "loop": "loop"}.items():
        (tmp_path / link).symlink_to(text)
    listed = {entry.name: (entry.link, entry.special) for entry in fs.scandir(remote)}
    assert listed == {
        latin: (None, False),
        "link": (latin, False),
        "dangling": ("nowhere", True),
        "loop": ("loop", True),
    }
    assert fs.read_bytes(f"{remote}/{latin}") == fs.read_bytes(f"{remote}/link") == b"12345"


def test_removing_a_tree_does_not_follow_its_links(fs, remote, tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/a").write_bytes(b"a")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/link").symlink_to("../kept")
    fs.rmtree(f"{remote}/tree")
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "kept")) == (["kept"], ["a"])


def test_a_pipe_is_neither_opened_nor_replaced(fs, remote, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for call in (fs.read_bytes, lambda uri: fs.write_bytes(uri, b"x")):
        with pytest.raises(modfs.UnsupportedOperationError):
            call(f"{remote}/pipe")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.skipif(not os.path.exists("/proc/version"), reason="needs /proc")
def test_a_file_that_claims_to_be_empty_is_read_to_its_end(fs, sshd):
    assert fs.read_bytes(sshd.uri("/proc/version")) == Path("/proc/version").read_bytes()


@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_closed_directory_is_never_listed_as_empty(filesystems, sshd, open_folder, mode):
    (open_folder / "closed").mkdir()
    (open_folder / "closed/a").write_bytes(b"a")
    (open_folder / "closed").chmod(mode)
    with pytest.raises(PermissionError):
        filesystems["unprivileged"].listdir(sshd.uri(open_folder / "closed"))


def test_a_read_only_file_is_not_replaced(filesystems, sshd, open_folder):
    (open_folder / "a").write_bytes(b"old")
    (open_folder / "a").chmod(0o444)
    with pytest.raises(PermissionError):
        filesystems["unprivileged"].write_bytes(sshd.uri(open_folder / "a"), b"new")
    assert (open_folder / "a").read_bytes() == b"old"


@pytest.mark.parametrize("length", [300, 300_000])
def test_an_overlong_name_fails_alone(fs, remote, length):
    with pytest.raises(OSError, match="too long") as caught:
        fs.write_bytes(f"{remote}/{'n' * length}", b"")
    assert caught.value.errno == errno.ENAMETOOLONG
    assert fs.listdir(remote) == []


def test_a_tilde_is_not_expanded_and_the_error_says_so(fs, sshd):
    with pytest.raises(FileNotFoundError, match="The home folder is"):
        fs.stat(sshd.uri("/~/a"))


def test_a_server_without_extensions_refuses_what_it_cannot_promise(filesystems, remote, tmp_path):
    bare = filesystems["bare"]
    with pytest.raises(modfs.UnsupportedOperationError):
        bare.open_writable(f"{remote}/a", exclusive=True)
    with bare.open_writable(f"{remote}/b") as file, pytest.raises(modfs.UnsupportedOperationError):
        file.sync()


def test_a_tree_comes_back_with_its_modes_times_and_links(fs, remote, tmp_path):
    tree = tmp_path / "tree"
    (tree / "empty").mkdir(parents=True)
    (tree / "run").write_bytes(DATA)
    (tree / "run").chmod(0o755)
    os.utime(tree / "run", (1000, 1000))
    (tree / "link").symlink_to("run")
    fs.sync(tree, f"{remote}/there")
    assert fs.sync(tree, f"{remote}/there").copied == 0
    fs.sync(f"{remote}/there", tmp_path / "back")
    status = (tmp_path / "back/run").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_mtime) == (0o755, 1000)
    assert (tmp_path / "back/run").read_bytes() == DATA
    assert os.readlink(tmp_path / "back/link") == "run"
    assert (tmp_path / "back/empty").is_dir()


def test_a_sync_copies_an_edit_that_keeps_size_and_time(fs, remote, tmp_path):
    (tmp_path / "tree").mkdir()
    for content in (b"one", b"two"):
        (tmp_path / "tree/a").write_bytes(content)
        os.utime(tmp_path / "tree/a", (1000, 1000))
        fs.sync(f"{remote}/tree", tmp_path / "mirror")
        assert (tmp_path / "mirror/a").read_bytes() == content


def test_a_copy_on_one_server_moves_no_bytes(fs, remote, tmp_path, traffic):
    (tmp_path / "a").write_bytes(DATA)
    fs.copy(f"{remote}/a", f"{remote}/b")
    assert (tmp_path / "b").read_bytes() == DATA
    assert Message.WRITE not in traffic


def test_a_move_onto_another_spelling_of_itself_loses_nothing(sshd, tmp_path):
    (tmp_path / "a").write_bytes(b"only copy")
    (tmp_path / "here").symlink_to(".")
    spellings = [f"ssh://{sshd.user}@127.0.0.1:{sshd.port}{tmp_path}/here/a", str(tmp_path / "a")]
    with modfs.ModularFileSystem({"sftp": sshd.options(), "ssh": sshd.options()}) as fs:
        for other in spellings:
            for pair in ((sshd.uri(tmp_path / "a"), other), (other, sshd.uri(tmp_path / "a"))):
                with contextlib.suppress(OSError):
                    fs.rename(*pair)
                assert (tmp_path / "a").read_bytes() == b"only copy"


def test_bytes_that_the_server_drops_in_silence_replace_nothing(fs, remote, tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    file = fs.open_writable(f"{remote}/a")
    file.write(b"new bytes")
    file.flush()
    os.truncate(*tmp_path.glob(".modfs-*"), 4)
    with pytest.raises(OSError, match="holds 4 bytes"):
        file.close()
    assert ((tmp_path / "a").read_bytes(), os.listdir(tmp_path)) == (b"old", ["a"])


def test_a_server_that_refuses_setstat_leaves_no_private_file(filesystems, remote, tmp_path):
    (tmp_path / "control").touch(0o644)
    where = filesystems["no_setstat"].host.locate(f"{remote}/a")
    attributes = Attributes(10**9, 0o644)
    entry = where.mount.writable.write(
        where.path, io.BytesIO(), WriteOptions(0, attributes=attributes)
    )
    status = (tmp_path / "a").stat()
    assert status.st_mode == (tmp_path / "control").stat().st_mode
    assert entry.attributes == Attributes(int(status.st_mtime) * 10**9, status.st_mode & 0o777)
    with pytest.raises(PermissionError):
        where.mount.filesystem.set_attributes(where.path, attributes)


def test_a_failed_write_leaves_no_parents(filesystems, remote, tmp_path):
    with pytest.raises(OSError, match="refused"):
        filesystems["cramped"].write_bytes(f"{remote}/new/deeper/a", DATA)
    assert os.listdir(tmp_path) == []


def test_a_live_read_stops_at_the_present_end(fs, remote, tmp_path):
    (tmp_path / "log").write_bytes(b"one two")
    where = fs.host.locate(f"{remote}/log")
    assert where.mount.random_access.read_live(where.path, 4, 100) == b"two"
