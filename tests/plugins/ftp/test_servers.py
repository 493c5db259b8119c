"""FTP against other people's servers, and the listings of more."""

import contextlib
import functools
import subprocess
import sys

import pytest

import modfs
from modfs import SourceChangedError, TransferError
from modfs_ftp.facts import Facts, parse_facts, parse_line
from tests.support.ftp_server import running_ftp, running_rclone_ftp, running_vsftpd

FILES = {
    "d[1]/e/big": bytes(range(256)) * 4000,
    ".hidden": b"\r\n",
    "empty": b"",
    "not found": b"x",
}
SERVERS = pytest.mark.parametrize("running", [running_vsftpd, running_rclone_ftp])
UPLOAD_ONLY = {
    "vsftpd": functools.partial(running_vsftpd, upload_only=True),
    "pyftpdlib": functools.partial(running_ftp, perm="elmw"),
    "no-rename": functools.partial(running_ftp, without=("RNFR", "RNTO", "DELE")),
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def connect(root):
    with contextlib.ExitStack() as stack:

        def connect(running):
            server = stack.enter_context(running(root))
            config = {"ftp": {**server.options, "retries": 0}}
            return stack.enter_context(modfs.ModularFileSystem(config)), server.uri

        yield connect


def fill(folder, files=FILES):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def tree(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@SERVERS
def test_a_tree_goes_up_comes_back_and_is_removed(connect, root, tmp_path, running):
    fs, uri = connect(running)
    fs.sync(fill(tmp_path / "source"), f"{uri}/new/tree")
    assert tree(root / "new/tree") == FILES
    assert fs.sync(tmp_path / "source", f"{uri}/new/tree").copied == 0
    fs.sync(f"{uri}/new/tree", tmp_path / "back")
    assert tree(tmp_path / "back") == FILES
    fs.rmtree(f"{uri}/new")
    assert not list(root.iterdir())


@SERVERS
def test_a_directory_is_no_file_and_an_absent_name_no_error(connect, root, running):
    fill(root)
    fs, uri = connect(running)
    assert fs.isdir(f"{uri}/d[1]")
    assert not fs.exists(f"{uri}/absent/a")
    with pytest.raises(IsADirectoryError):
        fs.read_bytes(f"{uri}/d[1]")


def test_a_reader_notices_a_prompt_replacement_on_a_server_without_file_ids(connect, root):
    fs, uri = connect(running_vsftpd)
    fill(root, {"a": b"old old"})
    with fs.open_random(f"{uri}/a") as file:
        assert file.read_at(0, 3) == b"old"
        fill(root, {"a": b"new new"})
        with pytest.raises(SourceChangedError):
            file.read_at(4, 3)


def test_a_name_that_the_server_trims_never_replaces_another(connect, root):
    from pyftpdlib.handlers import FTPHandler

    def trimming(handler, line, command, argument):
        FTPHandler.pre_process_command(handler, line, command, argument.rstrip())

    fill(root, {"a": b"precious"})
    fs, uri = connect(functools.partial(running_ftp, pre_process_command=trimming))
    with pytest.raises(OSError, match="for another"):
        fs.write_bytes(f"{uri}/a ", b"new")
    assert tree(root) == {"a": b"precious"}
    with pytest.raises(OSError, match="for another"):
        fs.write_bytes(f"{uri}/b ", b"new")


def test_a_folder_that_cannot_be_read_does_not_empty_its_mirror(connect, root, tmp_path):
    fs, uri = connect(running_vsftpd)
    fill(root)
    fs.sync(uri, tmp_path / "mirror")
    (root / "d[1]").chmod(0o711)
    with pytest.raises(TransferError, match="failed to open directory"):
        fs.sync(uri, tmp_path / "mirror", delete=True)
    assert tree(tmp_path / "mirror") == FILES


def test_links_are_kept_or_followed_on_a_server_without_mlsd(connect, root, tmp_path):
    fill(root, {"v1/a": b"one"})
    (root / "file").symlink_to("v1/a")
    (root / "folder").symlink_to("v1")
    fs, uri = connect(running_vsftpd)
    fs.sync(uri, tmp_path / "followed", links="follow")
    assert tree(tmp_path / "followed") == dict.fromkeys(["v1/a", "file", "folder/a"], b"one")
    (root / "dangling").symlink_to("nowhere")
    fs.sync(uri, tmp_path / "kept")
    links = {p.name: str(p.readlink()) for p in (tmp_path / "kept").iterdir() if p.is_symlink()}
    assert links == {"file": "v1/a", "folder": "v1", "dangling": "nowhere"}


@pytest.mark.parametrize("server", UPLOAD_ONLY)
def test_an_account_that_can_only_upload_leaves_nothing_hidden(connect, root, tmp_path, server):
    fs, uri = connect(UPLOAD_ONLY[server])
    fs.sync(fill(tmp_path / "source"), f"{uri}/in")
    assert tree(root) == {f"in/{name}": data for name, data in FILES.items()}


def test_a_move_onto_itself_through_an_upload_only_account_loses_nothing(connect, root):
    _, uri = connect(UPLOAD_ONLY["vsftpd"])
    command = [sys.executable, "-m", "modfs", "mv", fill(root / "in"), f"{uri}/"]
    assert subprocess.run(command, capture_output=True).returncode == 1
    assert tree(root / "in") == FILES


@SERVERS
def test_a_large_file_goes_into_a_new_folder(connect, root, running):
    fs, uri = connect(running)
    fs.write_bytes(f"{uri}/new/large", bytes(2**24))
    assert (root / "new/large").read_bytes() == bytes(2**24)


def test_a_drop_box_that_cannot_be_listed_takes_files(connect, root, tmp_path):
    (root / "in").mkdir(0o711)
    fs, uri = connect(UPLOAD_ONLY["vsftpd"])
    fs.write_bytes(f"{uri}/in/a", b"a")
    fs.copy(fill(tmp_path / "source") / "not found", f"{uri}/in/b")
    assert tree(root) == {"in/a": b"a", "in/b": b"x"}


@pytest.mark.parametrize(
    ("line", "name", "facts"),
    [
        (
            "01-02-20  03:04PM                 1234 road map.txt",
            "road map.txt",
            Facts("file", 1234),
        ),
        ("01-02-2020  15:04       <DIR>          2 b", "2 b", Facts("dir")),
        ("01-02-20  03:04AM    <JUNCTION>     j [D:\\x]", "j", Facts("link", link="D:\\x")),
        (
            "-rw-r--r-- 1 a b 7 2020-01-02 03:04 1 Jan 2  2020 x",
            "1 Jan 2  2020 x",
            Facts("file", 7),
        ),
        ("lrwxrwxrwx 1 0 0 2 Jan 02  2020 a b -> ..", "a b", Facts("link", link="..")),
    ],
)
def test_lines_of_dos_and_unix_listings_are_understood(line, name, facts):
    assert parse_line(line) == (name, facts)


def test_a_link_in_a_modern_listing_is_understood():
    assert parse_facts("type=OS.unix=slink:/A b;size=4; c d") == ("c d", Facts("link", link="/A b"))
