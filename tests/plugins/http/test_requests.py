import base64
import logging
import traceback

import pytest

import modfs
from tests.support.http_servers import File, ScriptedServer, answer, in_turn, redirect
from tests.support.programs import free_port

BASIC = "Basic " + base64.b64encode(b"me:p@ss/word").decode()


@pytest.mark.parametrize(
    "target",
    [
        "/a/../b/./c",
        "//a//b/",
        "/a%2fb%2Fc%41%7e",
        "/100%",
        "/a?X-Amz-Signature=a%2Bb%2f&x=1+2&y=/../",
        "/a[1]{2}*|^\\;,'\"",
        "/a?",
        "/a::b",
        "/",
    ],
)
def test_the_url_goes_out_as_typed(fs, server, target):
    url = server.serve(File(b"content"), target)
    assert fs.read_bytes(url) == b"content"
    assert fs.stat(url).size == 7
    assert {request.target for request in server.requests} == {target}


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("/a b?c d", "/a%20b?c%20d"),
        ("/é", "/%C3%A9"),
        ("/a#b", "/a%23b"),
        ("/a\r\nX: y", "/a%0D%0AX:%20y"),
        ("?x=1", "/?x=1"),
        ("", "/"),
    ],
)
def test_only_what_a_request_line_cannot_hold_is_escaped(fs, server, typed, sent):
    server.serve(File(b"content"), sent)
    assert fs.read_bytes(server.url + typed) == b"content"


def test_a_fragment_that_is_not_found_is_explained(fs, server):
    with pytest.raises(FileNotFoundError, match="remove any fragment"):
        fs.read_bytes(server.serve(File(b"")) + "#sha256=00")


@pytest.mark.parametrize("address", ["", "127.0.0.1:port", "127.0.0.1:99999", "a b", "[::1"])
def test_a_malformed_authority_is_refused(fs, address):
    with pytest.raises(modfs.InvalidURIError):
        fs.stat(f"http://{address}/file")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_redirects_are_followed(fs, server, elsewhere, status):
    server.serve(redirect("../c d?e#part", status), "/a/b")
    server.serve(redirect("/x//../y?", status), "/c%20d?e")
    server.serve(redirect(elsewhere.serve(File(b"content")), status), "/x//../y?")
    assert fs.read_bytes(server.url + "/a/b") == b"content"


def test_a_loop_of_redirects_ends(fs, server):
    with pytest.raises(OSError, match="redirects more than 20"):
        fs.read_bytes(server.serve(redirect("/file")))


def test_a_redirect_cannot_reach_a_local_file(fs, server, tmp_path):
    (tmp_path / "private").write_text("private")
    with pytest.raises(OSError, match="not an HTTP URL"):
        fs.read_bytes(server.serve(redirect((tmp_path / "private").as_uri())))


def test_a_redirect_out_of_tls_needs_consent(configured, secure, server):
    url = secure.serve(redirect(server.serve(File(b"content"))))
    with pytest.raises(OSError, match="allow_downgrade"):
        configured().read_bytes(url)
    assert not server.requests
    assert configured(allow_downgrade=True).read_bytes(url) == b"content"


def test_a_cookie_lasts_for_one_chain_of_redirects(fs, server):
    server.serve(File(b"content"))
    url = server.serve(answer(302, Location="/file", **{"Set-Cookie": "pass=1"}), "/door")
    assert fs.read_bytes(url) == fs.read_bytes(server.url + "/file") == b"content"
    assert [request.headers.get("cookie") for request in server.requests] == [None, "pass=1", None]


def test_a_reader_stays_with_a_redirects_target_until_that_expires(fs, server, elsewhere):
    file = File(b"0123456789")
    first = elsewhere.serve(in_turn(file, file, answer(403)), "/file?signature=1")
    second = elsewhere.serve(file, "/file?signature=2")
    with fs.open_random(server.serve(in_turn(redirect(first), redirect(second)))) as reader:
        assert reader.read_at(0, 3) == b"012"
        assert len(server.requests) == 1
        assert reader.read_at(3, 3) + reader.read_at(6, 3) == b"345678"
        assert len(server.requests) == 2


@pytest.mark.parametrize("means", ["url", "token", "header", "netrc"])
def test_credentials_reach_their_own_server_and_no_other(
    configured, server, elsewhere, means, tmp_path, monkeypatch
):
    (tmp_path / ".netrc").write_text("default login me password p@ss/word\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    login, options, header, value = {
        "url": ("me:p%40ss%2Fword@", {}, "authorization", BASIC),
        "token": ("", {"tokens": {server.address: "t0\n"}}, "authorization", "Bearer t0"),
        "header": ("", {"headers": {server.address: {"X-Key": "k"}}}, "x-key", "k"),
        "netrc": ("", {"netrc": True}, "authorization", BASIC),
    }[means]
    server.serve(redirect("/next"))
    server.serve(redirect(elsewhere.serve(File(b"content"))), "/next")
    with configured(**options).open_random(f"http://{login}{server.address}/file") as file:
        assert file.read_at(0, 7) == b"content"
    assert [request.headers.get(header) for request in server.requests] == [value, value]
    assert [request.headers.get(header) for request in elsewhere.requests] == [None, None]


def test_a_token_is_not_sent_to_a_host_that_it_was_not_given_for(configured, server, elsewhere):
    configured(tokens={server.address: "t0"}).read_bytes(elsewhere.serve(File(b"")))
    assert "authorization" not in elsewhere.requests[0].headers


def test_a_header_cannot_smuggle_another(configured, server):
    fs = configured(headers={server.address: {"X-Key": "hunter2\r\nX-Other: 1"}})
    with pytest.raises(modfs.ConfigError, match="HTTP forbids") as caught:
        fs.read_bytes(server.serve(File(b"")))
    assert "hunter2" not in str(caught.value)
    assert not server.requests


@pytest.mark.parametrize("trouble", ["absent", "denied", "cut", "redirect", "down", "port"])
def test_no_secret_reaches_an_error_or_the_log(impatient, server, trouble, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    secret = "hunter" + str(2)
    routes = {
        "denied": answer(403),
        "cut": File(b"content", ranges=False, cuts=[3] * 20),
        "redirect": redirect(f"nonsense://127.0.0.1/?signature={secret}"),
    }
    server.serve(routes.get(trouble, answer(404)), f"/file?signature={secret}")
    addresses = {"down": f"127.0.0.1:{free_port()}", "port": "127.0.0.1:port"}
    url = f"http://me:{secret}@{addresses.get(trouble, server.address)}/file?signature={secret}"
    for call in (impatient.read_bytes, lambda url: impatient.copy(url, tmp_path / "copy")):
        with pytest.raises((OSError, modfs.InvalidURIError)) as caught:
            call(url)
        shown = "".join(traceback.format_exception(caught.value)) + repr(caught.value)
        assert secret not in shown + caplog.text


def test_a_certificate_is_checked_by_default(secure):
    with modfs.ModularFileSystem() as fs, pytest.raises(OSError, match="not trusted"):
        fs.read_bytes(secure.serve(File(b"content")))
    assert not secure.requests


def test_a_certificate_for_another_name_is_refused(fs, authority):
    server = ScriptedServer(authority.context("other.invalid"))
    with server, pytest.raises(OSError, match="not trusted"):
        fs.read_bytes(server.serve(File(b"content")))


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_the_environment_can_name_the_ca(secure, authority, variable, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(authority.bundle))
    with modfs.ModularFileSystem() as fs:
        assert fs.read_bytes(secure.serve(File(b"content"))) == b"content"


def test_the_environment_can_name_a_proxy(fs, server, elsewhere, monkeypatch):
    monkeypatch.setenv("http_proxy", elsewhere.url)
    elsewhere.serve(File(b"by proxy"), f"{server.url}/file?x=1")
    assert fs.read_bytes(f"{server.url}/file?x=1") == b"by proxy"
