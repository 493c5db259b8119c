"""Where a copy or a move puts things, and when a move lets go of its source."""

import errno
import io
import os
import threading

import pytest

import modfs
from modfs import transfer
from modfs.plugin import Backend, DeclinedError, Entry
from tests.support.schemes import FiveMethodBackend
from tests.transfer.world import MIB, SAMPLE, counts, edit_in_secret, failed_names, noise

KINDS = ("disk", "s3", "five")
ACROSS = [("disk", "disk"), ("disk", "s3"), ("s3", "disk"), ("s3", "s3"), ("five", "five")]


@pytest.mark.parametrize("there", KINDS)
@pytest.mark.parametrize(
    ("ours", "theirs", "made"),
    [
        ("f", "new", "new"),
        ("f", "new/", "new/f"),
        ("f", "old", "old/f"),
        ("d", "new", "new/g"),
        ("d/", "new", "new/g"),
        ("d", "old", "old/g"),
        ("d", "old/", "old/d/g"),
        ("d/.", "old/", "old/g"),
    ],
)
def test_a_destination_is_a_name_unless_it_says_into(world, there, ours, theirs, made):
    source = world.tree("disk", {"f": b"1", "d/g": b"1"})
    target = world.tree(there, {"old/x": b"0"})
    for _ in range(2):
        assert counts(world.copy(source / ours, target / theirs, recursive=True)) == (1, 0, 0, 0)
        assert target.files() == {"old/x": b"0", made: b"1"}


def test_dot_and_dot_dot_mean_into(world, monkeypatch):
    source, target = world.tree("mem", {"d/g": b"1"}), world.tree("disk", {"sub/": None})
    monkeypatch.chdir(target / "sub")
    world.copy(source / "d", ".", recursive=True)
    world.copy(source / "d", "..", recursive=True)
    assert target.files() == {"sub/d/g": b"1", "d/g": b"1"}


def test_a_directory_needs_recursive(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    for sources in (source, [source / "a.txt", source / "d"]):
        with pytest.raises(IsADirectoryError):
            world.copy(sources, target + "/")
    assert not target.exists()


def test_a_directory_of_a_store_that_cannot_list_is_refused(world):
    class Pages(Backend):
        api = (1, 0)

        def stat(self, path):
            return Entry(path, size=5)

        def read(self, path, offset, length):
            return b"index"[offset:][:length]

    world.configure("web", plugin=Pages)
    target = world.tree("disk")
    with pytest.raises(modfs.UnsupportedOperationError, match="cannot list"):
        world.copy("web://host/dir/", target, recursive=True)
    assert not target.exists()
    world.copy("web://host/a%20b.txt?signature=secret", target + "/", recursive=True)
    assert target.files() == {"a b.txt": b"index"}


def test_several_sources_need_a_directory_and_names_of_their_own(world):
    source, target = world.tree("disk", {"a/f": b"1", "b/f": b"2", "g": b"3"}), world.tree("disk")
    with pytest.raises(modfs.TransferError, match="go into a directory"):
        world.copy([source / "a/f", source / "g"], target)
    with pytest.raises(modfs.TransferError, match="would both go to"):
        world.copy([source / "g", source / "a/f", source / "b/f"], target + "/")
    assert not target.exists()


def test_of_several_sources_a_missing_one_fails_alone(world):
    source, target = world.tree("disk", SAMPLE), world.tree("s3")
    with pytest.raises(modfs.TransferError) as caught:
        world.copy([source / "no", source / "a.txt", source / "d"], target + "/", recursive=True)
    assert failed_names(caught.value, source) == ["no"]
    assert sorted(target.files()) == ["a.txt", "d/b.bin", "d/e/c #?[1].txt"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_is_not_copied_or_moved_onto_itself(world, kind):
    tree = world.tree(kind, SAMPLE)
    for act in (world.copy, world.move):
        with pytest.raises(modfs.TransferError, match="the same file"):
            act(tree / "a.txt", tree)
    world.fs.rename(tree / "a.txt", tree / "a.txt")
    assert tree.files() == SAMPLE


@pytest.mark.parametrize(("here", "there"), [*ACROSS, ("mem", "disk"), ("five", "s3")])
def test_a_move_merges_and_leaves_nothing_behind(world, here, there):
    source = world.tree(here, {**SAMPLE, "void/": None})
    target = world.tree(there, {"d/kept": b"1", "a.txt": b"old"})
    assert counts(world.move(source, target)) == (4, 0, 0, 0)
    assert target.files() == {**SAMPLE, "d/kept": b"1"}
    assert world.fs.isdir(target / "void")
    assert not source.exists()


def test_a_move_on_one_disk_is_a_rename(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    inode = os.stat(source / "a.txt").st_ino
    report = world.move(source, target / "new")
    assert (report.copied, report.bytes, report.whole_directories) == (4, 262, 0)
    world.move(target / "new/a.txt", target / "b.txt")
    assert os.stat(target / "b.txt").st_ino == inode


def test_a_move_leaves_what_is_excluded_and_a_dry_run_everything(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    world.move(source, target, dry_run=True)
    assert (source.files(), target.exists()) == (SAMPLE, False)
    world.move(source, target, exclude="*.bin")
    assert list(source.files()) == ["d/b.bin"]
    assert len(target.files()) == 3


def test_a_move_keeps_a_source_that_changed_after_it_was_copied(world):
    calls = world.watch()
    source, target = world.tree("mem", {"f": b"old", "g": b"1"}), world.tree("disk")
    calls.before["file", "sync_files"] = lambda paths: source.fill({"f": b"new"})
    with pytest.raises(modfs.TransferError, match="was kept"):
        world.move(source, target)
    assert source.files() == {"f": b"new"}


def test_a_move_keeps_its_source_if_the_barrier_fails(world):
    calls = world.watch()
    source, target = world.tree("mem", SAMPLE), world.tree("disk")

    def fail(paths):
        raise OSError(errno.EIO, "The disk lost the write")

    calls.before["file", "sync_files"] = fail
    for sources in (source, [source / "a.txt", source / "empty"]):
        with pytest.raises(modfs.TransferError, match="lost the write"):
            world.move(sources, target + "/")
    assert source.files() == SAMPLE


def test_a_move_takes_hard_links_of_one_file(world):
    source, target = world.tree("disk", {"a": b"1"}), world.tree("mem")
    for name in "bcd":
        os.link(source / "a", source / name)
    world.move(source, target)
    assert (target.files(), source.exists()) == (dict.fromkeys("abcd", b"1"), False)


class Garbling(FiveMethodBackend):
    api = (1, 0)

    def write(self, path, source, options):
        super().write(path, io.BytesIO(source.read().swapcase()), options)


class Forgetful(FiveMethodBackend):
    api = (1, 0)
    features = frozenset({"atomic_write"})


def test_a_move_reads_back_what_nothing_else_verifies(world):
    world.configure("five", plugin=Garbling)
    source, target = world.tree("disk", {"f": b"text"}), world.tree("five")
    with pytest.raises(modfs.TransferError, match="was kept") as caught:
        world.move(source / "f", target / "f")
    assert (caught.value.report.unverified, source.files()) == (1, {"f": b"text"})


def test_a_move_into_a_store_that_is_not_durable_is_refused(world):
    world.configure("five", plugin=Forgetful)
    source, target = world.tree("disk", SAMPLE), world.tree("five")
    with pytest.raises(modfs.UnsupportedOperationError, match="stable storage"):
        world.move(source, target)
    assert (source.files(), target.exists()) == (SAMPLE, False)


def test_a_read_only_source_is_not_moved(world):
    world.configure("frozen", plugin="mem", read_only=True)
    source = world.tree("mem", SAMPLE)
    with pytest.raises(modfs.UnsupportedOperationError, match="read_only"):
        world.move(source.replace("mem:", "frozen:"), source + "2")
    assert source.files() == SAMPLE


@pytest.mark.parametrize(("here", "there"), ACROSS)
def test_rename_fails_as_os_replace_does(world, here, there):
    source, target = world.tree(here, SAMPLE), world.tree(there, {"f": b"0", "full/x": b"0"})
    for ours, theirs, code in [
        ("absent", "new", errno.ENOENT),
        ("a.txt", "full", errno.EISDIR),
        ("d", "f", errno.ENOTDIR),
        ("d", "full", errno.ENOTEMPTY),
    ]:
        with pytest.raises(OSError, match=f"{ours}|{theirs}") as caught:
            world.fs.rename(source / ours, target / theirs)
        assert (caught.value.errno, type(caught.value)) == (code, type(OSError(code, "")))
    with pytest.raises(OSError, match="into itself") as caught:
        world.fs.rename(source / "d", source / "d/inner")
    assert caught.value.errno == errno.EINVAL
    world.fs.rename(source / "a.txt", target / "f")
    world.fs.rename(source / "d", target / "new/name")
    assert source.files() == {"empty": b""}
    assert sorted(target.files()) == ["f", "full/x", "new/name/b.bin", "new/name/e/c #?[1].txt"]
    assert (target / "f").read() == b"alpha"


def test_a_rename_across_devices_copies(world):
    calls = world.watch()

    def decline(source, target):
        raise DeclinedError

    calls.before["file", "rename"] = decline
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    os.symlink("a.txt", source / "link")
    world.fs.rename(source, target)
    assert os.readlink(target / "link") == "a.txt"
    assert (target.files(), source.exists()) == ({**SAMPLE, "link": b"alpha"}, False)


@pytest.mark.parametrize("size", [100, 11 * MIB])
def test_a_source_that_changes_under_a_copy_is_never_published_torn(world, size):
    calls, edits = world.watch(), [bytes([1]) * size]
    source, target = world.tree("disk", {"f": bytes(size)}), world.tree("s3")
    lock = threading.Lock()

    def edit(*_):
        with lock:
            if edits:
                edit_in_secret(source / "f", edits.pop())

    def edit_before_the_second_part(_reader, offset, _buffer):
        if offset:
            edit()

    calls.before["file", "open_reader"] = edit if size < MIB else None
    calls.before["file", "read_into"] = edit_before_the_second_part
    world.copy(source / "f", target / "f")
    assert target.files() == {"f": bytes([1]) * size}


def test_a_source_that_never_rests_fails_and_leaves_no_parts(world, minio):
    calls = world.watch()
    source, target = world.tree("disk", {"f": bytes(11 * MIB)}), world.tree("s3", {"f": b"old"})

    def grow(*_):
        with open(source / "f", "ab") as file:
            file.write(b"+")

    calls.before["file", "read_into"] = grow
    with pytest.raises(modfs.TransferError) as caught:
        world.copy(source / "f", target / "f")
    assert isinstance(caught.value.__cause__, modfs.SourceChangedError)
    assert target.files() == {"f": b"old"}
    assert not minio.unfinished_uploads(*(target / "f").bucket_and_key)


def test_a_named_pipe_is_read_to_its_end_and_a_device_is_written_in_place(world):
    folder, data = world.tree("disk", {"": None}), noise(9 * MIB)
    os.mkfifo(folder / "pipe")
    feeder = threading.Thread(target=(folder / "pipe").path.write_bytes, args=[data])
    feeder.start()
    assert world.copy(folder / "pipe", folder / "f").bytes == len(data)
    feeder.join()
    assert (folder / "f").read() == data
    assert world.copy(folder / "f", os.devnull).bytes == len(data)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0, 5, 11 * MIB])
def test_a_stream_goes_in_and_comes_out(world, kind, size):
    file, data, out = world.tree(kind) / "f", noise(size), io.BytesIO()
    assert transfer.copy_stream(world.fs.host, io.BytesIO(data), file).bytes == size
    report = transfer.read_stream(world.fs.host, file, out)
    assert (out.getvalue() == data, report.bytes, report.unverified) == (True, size, kind == "five")


def test_a_stream_that_breaks_leaves_the_old_file(world, minio):
    class Breaking(io.BytesIO):
        def read(self, size):
            if self.tell() > 7 * MIB:
                raise ConnectionResetError("The feed broke")
            return super().read(size)

    file = world.tree("s3", {"f": b"old"}) / "f"
    with pytest.raises(ConnectionResetError, match="The feed broke"):
        transfer.copy_stream(world.fs.host, Breaking(bytes(11 * MIB)), file)
    assert file.read() == b"old"
    assert not minio.unfinished_uploads(*file.bucket_and_key)


def test_an_interrupt_while_a_stream_is_awaited_publishes_nothing(world):
    class Interrupted(io.BytesIO):
        def read(self, size):
            assert threading.current_thread() is threading.main_thread()
            if data := super().read(size):
                return data
            raise KeyboardInterrupt

    folder = world.tree("disk", {"f": b"old"})
    with pytest.raises(KeyboardInterrupt) as caught:
        transfer.copy_stream(world.fs.host, Interrupted(b"half"), folder / "f")
    assert (caught.value.report.copied, folder.files()) == (0, {"f": b"old"})


def test_very_many_sources_go_in_shares_and_a_clash_is_still_refused_first(world, monkeypatch):
    monkeypatch.setattr("modfs.transfer.resolve.destinations._SHARE", 3)
    files = {str(number): b"%d" % number for number in range(10)}
    source, target = world.tree("disk", {**files, "d/9": b"clash"}), world.tree("disk")
    sources = [source / name for name in files]
    with pytest.raises(modfs.TransferError, match="would both go to"):
        world.move([*sources, source / "d/9"], f"{target}/")
    assert not target.exists()
    assert world.move(sources, f"{target}/").copied == 10
    assert (source.files(), target.files()) == ({"d/9": b"clash"}, files)
