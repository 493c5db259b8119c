"""Resumed uploads, copies inside the store, metadata, links and buckets on `gs` and `az`."""

import json
import urllib.error
import urllib.request
from urllib.parse import parse_qs, urlsplit

import pytest

import modfs
from modfs import TransferError, UnsupportedOperationError
from modfs.plugin import os_error, retryable
from tests.plugins.clouds.test_clouds import CHUNK, LARGE, digest, reach


@pytest.fixture(params=["gs", "az"])
def cloud(request):
    server = request.getfixturevalue({"gs": "gcs", "az": "azurite"}[request.param])
    yield from reach(server, request.param)


def only(scheme):
    return pytest.mark.parametrize("cloud", [scheme], indirect=True)


def calls_in(record):
    return {it.operation: it.calls for it in record.totals() if it.scheme != "file"}


def cut_short(cloud, source, monkeypatch):
    """Leave an upload of which only the first part is stored."""
    kind = type(cloud.fs.host.locate(cloud.uri).mount.backend)
    upload_part = kind.upload_part

    def failing(self, upload, part, source):
        if part.number > 1:
            raise retryable(os_error(5, "Made-up outage"))
        return upload_part(self, upload, part, source)

    options = {cloud.scheme: {**cloud.server.options, "retries": 0}}
    with monkeypatch.context() as patch, modfs.ModularFileSystem(options) as fs:
        patch.setattr(kind, "upload_part", failing)
        with pytest.raises(TransferError, match="outage"):
            fs.copy(source, f"{cloud.uri}/f", jobs=1)


@pytest.mark.parametrize("size", [2 * CHUNK, len(LARGE)])
def test_an_upload_that_was_cut_short_resumes(cloud, tmp_path, monkeypatch, size):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "f").write_bytes(LARGE[:size])
    cut_short(cloud, tmp_path / "f", monkeypatch)
    assert cloud.server.keys(cloud.bucket) == []
    for file in (tmp_path / "cache").rglob("*"):
        if file.is_file() and b"upload_id=" in file.read_bytes():
            assert (file.name, file.parent.stat().st_mode & 0o077) == ("session", 0)
    record = cloud.fs.record_calls()
    cloud.fs.copy(tmp_path / "f", f"{cloud.uri}/f")
    assert calls_in(record)["upload_part"] == -(-size // CHUNK) - 1
    assert digest(cloud.server.get(cloud.bucket, "f")) == digest(LARGE[:size])
    assert not list((tmp_path / "cache").rglob("session"))


@only("gs")
def test_gs_publishes_no_upload_in_parts_that_was_damaged(cloud, tmp_path):
    def damage(request):
        request.body = request.body.replace(b"precious", b"previous")

    (tmp_path / "f").write_bytes(b"precious" + LARGE)
    cloud.server.fault = damage
    with pytest.raises(TransferError, match="CRC32C"):
        cloud.fs.copy(tmp_path / "f", f"{cloud.uri}/f")
    assert cloud.server.keys(cloud.bucket) == []


def test_a_tree_is_copied_and_labelled_without_moving_its_bytes(cloud):
    files, other = {"large": LARGE, "a b#%é": b"x", "empty": b""}, cloud.server.new_bucket()
    for name, data in files.items():
        cloud.fs.write_bytes(f"{cloud.uri}/{name}", data, metadata={"owner": "ann"})
    record, target = cloud.fs.record_calls(), f"{cloud.scheme}://{other}"
    assert cloud.fs.sync(cloud.uri, target).copied == 3
    assert calls_in(record).keys().isdisjoint({"write", "read_at", "read_file", "upload_part"})
    labels = {"headers": {"cache-control": "no-cache"}}
    assert cloud.fs.sync(cloud.uri, target, **labels).updated == 3
    assert cloud.fs.sync(cloud.uri, target, **labels).skipped == 3
    for name, data in files.items():
        have = cloud.fs.stat(f"{target}/{name}").attributes
        assert (dict(have.headers)["cache-control"], have.metadata) == (
            "no-cache",
            (("owner", "ann"),),
        )
        assert digest(cloud.server.get(other, name)) == digest(data)


def test_only_an_empty_bucket_is_removed(cloud):
    uri, service = f"{cloud.uri}-new", f"{cloud.scheme}://"
    cloud.fs.make_bucket(uri)
    cloud.fs.write_bytes(f"{uri}/f", b"x")
    with pytest.raises(OSError, match="holds files"):
        cloud.fs.remove_bucket(uri)
    assert f"{cloud.bucket}-new" in cloud.fs.listdir(service)
    cloud.fs.remove(f"{uri}/f")
    cloud.fs.remove_bucket(uri)
    assert f"{cloud.bucket}-new" not in cloud.fs.listdir(service)


@only("az")
def test_az_refuses_metadata_that_it_would_leave_out(cloud):
    for metadata in ({"a-b": "c"}, {"a": "é"}, {"hdi_isfolder": "true"}):
        with pytest.raises(UnsupportedOperationError):
            cloud.fs.write_bytes(f"{cloud.uri}/f", b"", metadata=metadata)


@only("az")
def test_an_az_link_allows_its_method_alone(cloud):
    def put(link):
        request = urllib.request.Request(
            link, b"sent", {"x-ms-blob-type": "BlockBlob"}, method="PUT"
        )
        urllib.request.urlopen(request).close()

    uri = f"{cloud.uri}/a b+é"
    put(cloud.fs.presign(uri, method="PUT"))
    with urllib.request.urlopen(cloud.fs.presign(uri)) as reply:
        assert reply.read() == b"sent"
    with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
        put(cloud.fs.presign(uri))
    refusal.value.close()


@only("gs")
def test_a_gs_link_is_signed_by_a_service_account(cloud):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    with pytest.raises(UnsupportedOperationError, match="service account"):
        cloud.fs.presign(f"{cloud.uri}/f")
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    key = {"type": "service_account", "client_email": "a@made.up", "private_key": pem.decode()}
    token = json.dumps({**key, "token_uri": "http://127.0.0.1:9"})
    with modfs.ModularFileSystem({"gs": {**cloud.server.options, "token": token}}) as fs:
        link = fs.presign(f"{cloud.uri}/a b", 60)
    assert link.startswith(f"{cloud.server.endpoint}/{cloud.bucket}/a%20b?")
    query = parse_qs(urlsplit(link).query)
    assert (query["X-Goog-Expires"], query["X-Goog-Credential"][0][:9]) == (["60"], "a@made.up")
