"""The main job on other people's servers. What one cannot do, modfs must say."""

import contextlib
import json
import os
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from modfs.cli.app import run
from modfs.testing.store import ODD_NAMES
from modfs_s3 import reading
from tests.cli.running import Outcome, contents, fill
from tests.transfer.world import MIB, counts, edit_in_secret, noise

TREE = {"a.txt": b"alpha", "empty": b"", "d/b.bin": bytes(range(256)), "d/e/c #?[1].txt": b"c"}


@pytest.fixture
def top(store, tmp_path, monkeypatch):
    """A new URI on the server, which the configuration file tells how to reach."""
    lines = [
        f"{scheme}.{name} = {json.dumps(value)}\n"
        for scheme, options in store.config.items()
        for name, value in options.items()
    ]
    (tmp_path / "config.toml").write_text("".join(lines))
    monkeypatch.setenv("MODFS_CONFIG", str(tmp_path / "config.toml"))
    return f"{store.uri}/{secrets.token_hex(4)}"


@pytest.fixture
def fs(top):
    with modfs.ModularFileSystem() as fs:
        yield fs


@pytest.fixture
def cli(capfdbinary):
    def invoke(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capfdbinary.readouterr()
        return Outcome(status, out, err.decode())

    return invoke


@pytest.fixture(params=["cli", "library"])
def sync(request, cli, fs):
    """A function that syncs, and counts the files copied, skipped, deleted and failed."""

    def by_command(source, target, delete=False):
        outcome = cli("sync", "--json", *["--delete"] * delete, source, target)
        assert outcome.status == 0, outcome.err
        summary = outcome.records[-1]
        return tuple(summary[name] for name in ("copied", "skipped", "deleted", "failed"))

    def by_call(source, target, delete=False):
        return counts(fs.sync(source, target, delete=delete))

    return by_command if request.param == "cli" else by_call


def on_disk(folder):
    """Temporary files too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_tree_goes_up_and_down_and_its_mirrors_follow_it(sync, top, tmp_path):
    source, back = tmp_path / "source", tmp_path / "back"
    fill(source, TREE)
    for pair in ((source, top), (top, back)):
        assert sync(*pair) == (4, 0, 0, 0)
        assert sync(*pair) == (0, 4, 0, 0)
    assert on_disk(back) == TREE

    edit_in_secret(source / "a.txt", b"omega")
    (source / "d/b.bin").unlink()
    for pair in ((source, top), (top, back)):
        assert sync(*pair, delete=True) == (1, 2, 1, 0)
    assert contents(top) == on_disk(back) == on_disk(source)


def test_a_large_file_replaces_a_small_one_and_comes_back(sync, top, tmp_path):
    large = {"large": noise(11 * MIB + 1)}
    fill(tmp_path / "source", large)
    fill(top, {"large": b"old"})
    assert sync(tmp_path / "source", top) == (1, 0, 0, 0)
    assert sync(tmp_path / "source", top) == (0, 1, 0, 0)
    assert sync(top, tmp_path / "back") == (1, 0, 0, 0)
    assert on_disk(tmp_path / "back") == large


def test_an_odd_name_comes_back_as_it_was_or_fails_by_name(cli, server, top, tmp_path):
    names = {label: f"{label}/{name}" for label, name in ODD_NAMES.items() if "/" not in name}
    fill(tmp_path / "source", {name: label.encode() for label, name in names.items()})
    unfit = sorted(names.keys() & server.cannot_hold)

    outcome = cli("sync", tmp_path / "source", top)
    assert [label for label in sorted(names) if f"/{label}/" in outcome.err] == unfit, outcome.err
    assert outcome.status == (1 if unfit else 0)

    assert cli("sync", top, tmp_path / "back").status == 0
    kept = {name: label.encode() for label, name in names.items() if label not in unfit}
    assert on_disk(tmp_path / "back") == kept


def test_racing_appends_are_all_kept_or_modfs_says_otherwise(fs, server, top):
    log, lines = f"{top}/log", [b"line %d\n" % number for number in range(4)]
    fs.write_bytes(log, b"old\n")
    start = threading.Barrier(len(lines))
    # Renames that meet can make rclone's cache forget a file that is there.
    turn = threading.Lock() if server.appends == "racy" else contextlib.nullcontext()

    def append(line):
        with modfs.ModularFileSystem() as own:
            own.stat(log)
            start.wait(60)
            with own.open(log, "ab") as file:
                file.write(line)
                with turn:
                    file.close()

    with ThreadPoolExecutor(len(lines)) as pool:
        appending = [pool.submit(append, line) for line in lines]
    errors = [future.exception() for future in appending]
    first, *added = fs.read_bytes(log).splitlines(keepends=True)
    promise = fs.capabilities(top).guarantees["racing_appends_are_kept"]

    assert first == b"old\n"
    assert (promise == "yes") == (server.appends == "kept"), promise
    if server.appends == "kept":
        assert (sorted(added), errors) == (lines, [None] * len(lines))
    elif server.appends == "refused":
        assert added == []
        assert all(isinstance(error, OSError) for error in errors), errors
    else:
        assert set() < set(added) <= set(lines), errors


def test_a_move_onto_it_is_made_only_if_it_can_make_files_safe(cli, fs, server, top, tmp_path):
    source = tmp_path / "source"
    fill(source, TREE)
    outcome = cli("mv", source, top)
    if server.durable:
        assert (outcome.status, contents(top), os.path.exists(source)) == (0, TREE, False)
    else:
        assert (outcome.status, on_disk(source)) == (1, TREE)
        assert "cannot promise that a write is on stable storage" in outcome.err


def test_a_tree_moves_within_it_and_off_it(cli, fs, top, tmp_path):
    fill(f"{top}/first", TREE)
    time.sleep(0.5)  # rclone's write cache loses track of a folder that is renamed as it uploads.
    fs.rename(f"{top}/first", f"{top}/second")
    outcome = cli("mv", f"{top}/second", tmp_path / "moved")
    assert (outcome.status, on_disk(tmp_path / "moved")) == (0, TREE), outcome.err
    assert not fs.exists(f"{top}/first")
    assert not fs.exists(f"{top}/second")


# What single servers do that would lose or hide data, if modfs took their word.


@pytest.mark.only_on("seaweedfs", "rclone-s3", "rclone-sftp", "rclone-ftp", "vsftpd")
def test_a_directory_and_a_file_are_not_taken_for_each_other(fs, top):
    fill(top, {"d/file": b"content", "empty": b""})
    with pytest.raises(IsADirectoryError):
        fs.read_bytes(f"{top}/d")
    for call in (fs.rmdir, fs.listdir):
        with pytest.raises(NotADirectoryError):
            call(f"{top}/d/file")
    with pytest.raises(FileExistsError):
        fs.mkdir(f"{top}/d")
    with pytest.raises(OSError, match="itself"):
        fs.rename(f"{top}/d", f"{top}/d/inside")
    assert (fs.read_bytes(f"{top}/d/file"), fs.read_bytes(f"{top}/empty")) == (b"content", b"")


@pytest.mark.only_on("rclone-sftp", "rclone-mount")
@pytest.mark.parametrize("new_size", [2**20, 2**19])
def test_a_reader_does_not_go_on_in_the_file_that_took_its_name(fs, top, new_size):
    fs.write_bytes(f"{top}/a", b"o" * 2**20)
    with fs.open_random(f"{top}/a") as file:
        assert file.read_at(0, 3) == b"ooo"
        fs.write_bytes(f"{top}/a", b"n" * new_size)
        try:
            assert file.read_at(2**20 - 3, 3) == b"ooo"
        except modfs.SourceChangedError:
            assert fs.stat(f"{top}/a").size == new_size


@pytest.mark.only_on("rclone-s3")
def test_pages_that_go_by_time_add_up_to_the_whole_listing(fs, top, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_PAGE", 3)
    names = ["b/1", "c", "d", "e", "f", "g", "a/1"]
    fill(top, dict.fromkeys(names, b""))
    listed = [entry.path for entry in fs.scandir(top, recursive=True) if not entry.is_dir]
    assert listed == [f"{top}/{name}" for name in sorted(names)]
    assert [entry.name for entry in fs.scandir(top)] == list("abcdefg")


@pytest.mark.only_on("rclone-s3")
def test_without_markers_a_private_mode_is_reported_and_an_empty_folder_fails(fs, top, tmp_path):
    fill(tmp_path / "source", {"a": b"content"})
    (tmp_path / "source").chmod(0o700)
    report = fs.sync(tmp_path / "source", top)
    assert (report.copied, report.not_kept) == (1, {"mode": 1})
    (tmp_path / "source/hollow").mkdir()
    with pytest.raises(modfs.TransferError, match=r"hollow.*cannot hold a name that ends in /"):
        fs.sync(tmp_path / "source", top)


@pytest.mark.only_on("rclone-mount")
def test_aborted_empty_writes_leave_nothing_on_a_mount(fs, top):
    fs.makedirs(top)
    for _ in range(20):
        fs.open_writable(f"{top}/a").abort()
    assert os.listdir(top) == []


@pytest.mark.only_on("rclone-mount")
def test_a_mount_refuses_what_it_does_not_promise(fs, top, tmp_path):
    fs.write_bytes(f"{top}/a", b"old")
    assert fs.capabilities(top).guarantees["compare_and_swap"].startswith("no")
    with pytest.raises(modfs.UnsupportedOperationError):
        fs.open_writable(f"{top}/a", if_version="1")
    (tmp_path / "source").mkdir()
    os.symlink("a", tmp_path / "source/link")
    with pytest.raises(modfs.TransferError, match="takes no symbolic links"):
        fs.sync(tmp_path / "source", top)


@pytest.mark.only_on("seaweedfs", "rclone-s3")
def test_a_file_and_a_folder_never_take_each_others_place(fs, top):
    fs.write_bytes(f"{top}/folder/inner", b"inner")
    fs.write_bytes(f"{top}/file", b"file")
    for below in ("file/x", "file/deeper/x"):
        fs.close()  # The write is the first request of a new connection.
        with pytest.raises(NotADirectoryError, match="in the way"):
            fs.write_bytes(f"{top}/{below}", b"new")
    with pytest.raises(IsADirectoryError):
        fs.write_bytes(f"{top}/folder", b"new")
    assert sorted(it.path for it in fs.find(top, type="file")) == [
        f"{top}/file",
        f"{top}/folder/inner",
    ]
