"""Azure's requests through libcurl give what the SDK's give, or leave the work to it."""

import contextlib
import datetime
import io
import os

import pytest

import modfs
from modfs.plugin import Attributes, Part, Upload, WriteOptions
from tests.support.cloud_emulators import ACCOUNT, ACCOUNT_KEY
from tests.support.ssh_server import Relay

NAMES = ["plain.txt", "a b/c+d%20#?&=.bin", "\u00e9\u6587/~x"]
OPTIONS = WriteOptions(4, attributes=Attributes(10**18, 0o640, (("cache-control", "no-cache"),)))


def with_sas(azurite):
    from azure.storage.blob import generate_account_sas

    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    token = generate_account_sas(ACCOUNT, ACCOUNT_KEY, "sco", "rwdlc", expiry)
    endpoint = f"http://127.0.0.1:{azurite.port}/{ACCOUNT}"
    return {"connection_string": f"BlobEndpoint={endpoint};SharedAccessSignature={token}"}


@pytest.fixture
def container(azurite):
    return azurite.new_bucket()


@pytest.fixture(params=["key", "sas"])
def backend(request, azurite, container):
    options = azurite.options if request.param == "key" else with_sas(azurite)
    with modfs.ModularFileSystem({"az": options}) as fs:
        yield fs.host.locate(f"az://{container}/").mount.backend


def test_batches_write_and_describe_blobs_as_the_sdk_does(backend, azurite, container):
    written = backend.write_files([(name, b"data", OPTIONS) for name in NAMES])
    described = [backend.stat(name) for name in NAMES]
    assert written == described
    assert described[0].attributes.mode == 0o640
    assert [azurite.get(container, name) for name in NAMES] == [b"data"] * len(NAMES)
    assert backend.read_files(NAMES) == [(entry, b"data") for entry in described]
    assert backend.read_file(NAMES[1]) == (described[1], b"data")


def test_an_empty_blob_goes_in_a_batch(backend):
    [entry] = backend.write_files([("empty", b"", WriteOptions(0))])
    assert backend.read_files(["empty"]) == [backend.read_file("empty")] == [(entry, b"")]


def test_batches_leave_what_is_not_plain_to_the_sdk(backend, azurite, container):
    azurite.put(container, "cased", b"x", metadata={"MyName": "1"})
    azurite.put(container, "folder", b"", metadata={"hdi_isfolder": "true"})
    assert backend.read_files(["cased", "folder", "absent", "dot."]) == [None] * 4
    assert backend.read_file("cased")[0].attributes.metadata == (("MyName", "1"),)
    files = [("damaged", b"x", WriteOptions(1, crc32=1)), ("dot.", b"x", WriteOptions(1))]
    assert backend.write_files(files) == [None] * 2
    assert azurite.keys(container) == ["cased", "folder"]


def test_a_streamed_range_is_of_the_opened_version(backend, azurite, container):
    data, pieces = os.urandom(5000), []
    azurite.put(container, "a", data)
    reader, buffer = backend.open_reader("a"), memoryview(bytearray(1000))
    backend.stream_range(reader, 1, 3000, buffer, lambda _, piece: pieces.append(bytes(piece)))
    assert pieces == [data[1:1001], data[1001:2001], data[2001:3001]]
    azurite.put(container, "a", bytes(5000))
    with pytest.raises(modfs.SourceChangedError):
        backend.stream_range(reader, 1, 3000, buffer, lambda *_: pytest.fail("another version"))


def test_both_ways_go_through_the_environment_s_proxy(azurite, container, monkeypatch):
    azurite.put(container, "a", b"x")
    relay = Relay(azurite.port)
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{relay.port}")
    with contextlib.closing(relay), modfs.ModularFileSystem({"az": azurite.options}) as fs:
        backend = fs.host.locate(f"az://{container}/").mount.backend
        backend.read_files(["a"])
        assert relay.connections == 1
        with contextlib.suppress(OSError):  # Azurite need not understand a proxy's request.
            backend.stat("a")
        assert relay.connections == 2


def test_a_block_goes_without_the_sdk_and_is_known_to_it(backend, azurite, container, monkeypatch):
    monkeypatch.setattr("azure.storage.blob.BlobClient.stage_block", None)
    data = os.urandom(3 * 2**20 + 1)
    upload = Upload(NAMES[1], backend.begin_upload(NAMES[1], WriteOptions()), WriteOptions())
    part = backend.upload_part(upload, Part(1, 0, len(data)), io.BytesIO(data))
    assert backend.confirm_parts(upload, [part]) == [part]
    backend.complete_upload(upload, [part])
    assert azurite.get(container, NAMES[1]) == data
