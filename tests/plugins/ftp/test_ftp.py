"""FTP against servers new and old, talkative and terse."""

import contextlib
import os
import socket
import ssl
import threading

import pytest
import trustme

import modfs
from modfs import SourceChangedError
from tests.support.ftp_server import PASSWORD, USERNAME, running_ftp

BIG = bytes(range(256)) * 4000
OLD = {"without": ("MLST", "MLSD"), "terse": True}
KINDS = pytest.mark.parametrize("kind", [{}, {"terse": True}, OLD], ids=["new", "terse", "old"])


@pytest.fixture
def root(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def connect(root):
    with contextlib.ExitStack() as stack:

        def connect(**kind):
            server = stack.enter_context(running_ftp(root, **kind))
            return stack.enter_context(modfs.ModularFileSystem({"ftp": server.options})), server.uri

        yield connect


@KINDS
def test_a_tree_goes_up_and_comes_back(connect, tmp_path, kind):
    fs, uri = connect(**kind)
    files = {"d[1]/e/big": BIG, ".hidden": b"\r\n", " two  spaces": b"", "not found": b"x"}
    for name, data in files.items():
        fs.write_bytes(tmp_path / "source" / name, data)
    fs.sync(tmp_path / "source", f"{uri}/new/tree")
    fs.sync(f"{uri}/new/tree", tmp_path / "back")
    assert {name: (tmp_path / "back" / name).read_bytes() for name in files} == files
    for entry in fs.scandir(f"{uri}/new", recursive=True):
        assert entry == fs.stat(entry.path)
    fs.rmtree(f"{uri}/new")
    assert fs.listdir(uri) == []


@KINDS
def test_a_refusal_is_neither_absence_nor_an_empty_listing(connect, root, kind):
    (root / "private").mkdir()
    (root / "private" / "not found").write_bytes(b"x")
    fs, uri = connect(forbidden=["private"], **kind)
    assert not fs.exists(f"{uri}/absent/a")
    for call, path in [(fs.listdir, "private"), (fs.read_bytes, "private/not found")]:
        with pytest.raises(OSError, match=r"denied|Failed") as raised:
            call(f"{uri}/{path}")
        assert isinstance(raised.value, PermissionError)


@KINDS
def test_removing_a_tree_spares_what_a_link_in_it_leads_to(connect, root, kind):
    for folder in ("kept", "doomed"):
        (root / folder).mkdir()
    (root / "kept" / "a").write_bytes(b"a")
    (root / "doomed" / "link").symlink_to("../kept")
    fs, uri = connect(**kind)
    with pytest.raises(NotADirectoryError):
        fs.rmtree(f"{uri}/doomed/link")
    fs.rmtree(f"{uri}/doomed")
    assert sorted(path.name for path in root.rglob("*")) == ["a", "kept"]


def test_a_server_without_rest_still_gives_the_right_range(connect, root):
    (root / "big").write_bytes(BIG)
    fs, uri = connect(without=["REST"])
    with fs.open_random(f"{uri}/big") as file:
        assert [file.read_at(500_001, 3), file.read_at(2, 2)] == [BIG[500_001:500_004], BIG[2:4]]


def test_a_reader_notices_a_replacement_of_equal_size_and_time(connect, root):
    for name in ("old", "new"):
        (root / name).write_text(name * 2)
        os.utime(root / name, (1_700_000_000, 1_700_000_000))
    fs, uri = connect()
    with fs.open_random(f"{uri}/old") as file:
        assert file.read_at(0, 3) == b"old"
        os.replace(root / "new", root / "old")
        with pytest.raises(SourceChangedError):
            file.read_at(3, 3)


def test_an_upload_that_the_server_cuts_short_leaves_the_old_file(root):
    (root / "a").write_bytes(b"old")
    with running_ftp(root, on_file_received=lambda _, path: os.truncate(path, 5)) as server:
        fs = modfs.ModularFileSystem({"ftp": {**server.options, "retries": 1}})
        with fs, pytest.raises(OSError, match="kept 5 of"):
            fs.write_bytes(f"{server.uri}/a", BIG)
    assert {path.name: path.read_bytes() for path in root.iterdir()} == {"a": b"old"}


def test_a_dropped_connection_is_made_again(connect, root):
    (root / "a").write_bytes(b"abc")
    clients = []
    fs, uri = connect(on_connect=lambda handler: clients.append(handler.socket))
    assert fs.listdir(uri) == ["a"]
    clients[0].shutdown(socket.SHUT_RDWR)
    assert fs.read_bytes(f"{uri}/a") == b"abc"


def test_a_login_in_the_uri_works_and_a_wrong_one_is_not_shown(root):
    with running_ftp(root) as server, modfs.ModularFileSystem() as fs:
        assert fs.listdir(f"ftp://{USERNAME}:{PASSWORD}@127.0.0.1:{server.port}") == []
        with pytest.raises(PermissionError, match="login failed") as raised:
            fs.exists(f"ftp://{USERNAME}:mistyped@127.0.0.1:{server.port}/a")
    assert "mistyped" not in str(raised.value)


def test_a_password_configured_for_one_host_goes_to_no_other(root):
    with running_ftp(root) as server:
        fs = modfs.ModularFileSystem({"ftp": {**server.options, "host": "localhost"}})
        with fs, pytest.raises(PermissionError, match="Anonymous"):
            fs.listdir(server.uri)


def test_an_untrusted_certificate_ends_the_login():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)

    def offer_tls():
        with listener.accept()[0] as client, contextlib.suppress(OSError):
            client.sendall(b"220 Hello\r\n")
            client.recv(100)
            client.sendall(b"234 Go on\r\n")
            context.wrap_socket(client, server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=offer_tls, daemon=True).start()
        fs = modfs.ModularFileSystem({"ftp": {"tls": True}})
        with fs, pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            fs.listdir(f"ftp://127.0.0.1:{listener.getsockname()[1]}")
