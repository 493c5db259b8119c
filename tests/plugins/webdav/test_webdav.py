"""What the kit does not ask of `webdav`: logins, versions, and servers' other ways."""

import contextlib
import errno
import http.server
import os
import threading

import pytest

from modfs import ConfigError, InvalidURIError, ModularFileSystem
from modfs.testing import FaultProxy
from tests.support.rclone import rclone_webdav


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return tmp_path_factory.mktemp("dav")


@pytest.fixture(scope="module")
def address(served):
    options = ("--user", "ada", "--pass", "p@ss word", "--dir-cache-time", "0s")
    with rclone_webdav(served, *options) as address:
        yield address


def connect(address, **options):
    login = {"username": "ada", "password": "p@ss word"}
    return ModularFileSystem({"webdav": {"base_url": f"http://{address}", **login, **options}})


def test_a_wrong_password_is_no_absent_file(address):
    with connect(address, password="other") as fs, pytest.raises(PermissionError, match="401"):
        fs.exists("webdav:///file")


def test_a_configured_login_goes_to_no_server_that_a_uri_names(address):
    with connect(address) as fs, pytest.raises(InvalidURIError, match="three slashes"):
        fs.exists(f"webdav://{address}/file")
    with connect(address, base_url=None) as fs, pytest.raises(ConfigError, match="base_url"):
        fs.exists(f"webdav://{address}/file")


def test_a_uri_with_a_login_speaks_tls_and_checks_the_certificate(tmp_path):
    import trustme

    authority, pem = trustme.CA(), str(tmp_path / "server.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(str(tmp_path / "ca.pem"))
    options = ("--cert", pem, "--key", pem, "--user", "ada", "--pass", "p@ss")
    with rclone_webdav(tmp_path, *options) as address:
        uri = f"webdav://ada:p%40ss@{address}/ca.pem"
        with ModularFileSystem({"webdav": {"ca_bundle": tmp_path / "ca.pem"}}) as fs:
            assert fs.read_bytes(uri) == (tmp_path / "ca.pem").read_bytes()
        with ModularFileSystem() as fs, pytest.raises(OSError, match="not trusted") as caught:
            fs.read_bytes(uri)
        assert "p%40ss" not in str(caught.value)


def test_a_mirror_sees_an_edit_that_keeps_the_size_and_the_time(address, served, tmp_path):
    file = served / "mirror/file"
    file.parent.mkdir()
    with connect(address) as fs:
        for data in (b"one", b"two"):
            file.write_bytes(data)
            os.utime(file, (1_700_000_000, 1_700_000_000))
            fs.sync("webdav:///mirror", tmp_path)
            assert (tmp_path / "file").read_bytes() == data


def test_an_etag_of_the_content_is_a_version(tmp_path):
    (tmp_path / "file").write_bytes(b"data")
    with rclone_webdav(tmp_path, "--etag-hash", "md5") as address, connect(address) as fs:
        assert fs.stat("webdav:///file").version is not None


@pytest.mark.parametrize("fault", ["cut_request", "lost_reply", "503"])
def test_a_large_upload_is_sent_again(address, served, tmp_path, fault):
    (tmp_path / "large").write_bytes(data := os.urandom(9 * 2**20))
    with FaultProxy(address) as proxy, connect(proxy.address) as fs:
        for skip in range(20):
            proxy.inject(fault, skip=skip)
            fs.copy(tmp_path / "large", f"webdav:///{fault}{skip}")
            assert (served / f"{fault}{skip}").read_bytes() == data
            if "PUT" in (proxy.spoiled or ""):
                break
        assert "PUT" in proxy.spoiled
    assert list(served.glob(".modfs*")) == []


@contextlib.contextmanager
def answering(status, body):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PROPFIND(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status if self.path.endswith("/") else 301)  # As Apache does.
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with connect(f"127.0.0.1:{server.server_port}/dav") as fs:
            yield fs
        server.shutdown()


def response(href, properties):
    found = f"<prop>{properties}</prop><status>HTTP/1.1 200 OK</status>"
    absent = "<prop><getetag/></prop><status>HTTP/1.1 404 Not Found</status>"
    groups = f"<propstat>{found}</propstat><propstat>{absent}</propstat>"
    return f"<response><href>{href}</href>{groups}</response>"


def listing(*children):
    top = response("https://host/dav/d/", "<resourcetype><collection/></resourcetype>")
    return f'<multistatus xmlns="DAV:">{"".join(children)}{top}</multistatus>'


def test_a_listing_may_give_whole_urls_in_any_order():
    child = response("https://host/dav/d/a%20%23b", "<getcontentlength>7</getcontentlength>")
    with answering(207, listing(child)) as fs:
        assert [(it.name, it.size) for it in fs.scandir("webdav:///d")] == [("a #b", 7)]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, "<html>Log in</html>"),
        (207, listing()[:-5]),
        (207, '<multistatus xmlns="DAV:"/>'),
        (207, listing(response("/dav/d/no-size", ""))),
        (207, listing("<response><href>/dav/d/x</href><status>HTTP/1.1 404</status></response>")),
    ],
    ids=["login page", "cut", "empty", "no size", "failed child"],
)
def test_a_doubtful_listing_is_an_error(status, body):
    with answering(status, body) as fs, pytest.raises(OSError, match=r"reply|answered") as caught:
        fs.listdir("webdav:///d")
    assert caught.value.errno == errno.EIO
