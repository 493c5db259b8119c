"""What `gs` and `az` promise beyond the kit, judged by what another client then finds."""

import gzip
import hashlib
import io
import json
import random
import subprocess
import sys
import types
from urllib.parse import unquote, urlsplit

import pytest

import modfs
from modfs import ConfigError, InvalidURIError, SourceChangedError, UnsupportedOperationError
from modfs.plugin import Attributes, Origin, WriteOptions
from modfs.toolkit.curl.handles import Handle
from tests.support.cloud_emulators import connection_string
from tests.support.programs import free_port

CHUNK = 8 * 2**20
LARGE = random.Random(0).randbytes(2 * CHUNK + 5)


def reach(server, scheme):
    bucket = server.new_bucket()
    with modfs.ModularFileSystem({scheme: server.options}) as fs:
        yield types.SimpleNamespace(
            fs=fs, server=server, scheme=scheme, bucket=bucket, uri=f"{scheme}://{bucket}"
        )
    server.fault = None


@pytest.fixture(params=["gcs", "plain_gcs", "azurite"])
def cloud(request):
    scheme = "az" if request.param == "azurite" else "gs"
    yield from reach(request.getfixturevalue(request.param), scheme)


@pytest.fixture
def gs(gcs):
    yield from reach(gcs, "gs")


@pytest.fixture
def az(azurite):
    yield from reach(azurite, "az")


def digest(data):
    return len(data), hashlib.sha256(data).hexdigest()


def once(outcome, when):
    """A fault for the first request that `when` picks."""
    remaining = [outcome]
    return lambda request: remaining.pop() if remaining and when(request) else None


@pytest.mark.parametrize("size", [10, len(LARGE)])
def test_a_failed_write_leaves_the_old_object_whole(cloud, size):
    cloud.server.put(cloud.bucket, "a", b"old")
    with pytest.raises(KeyError), cloud.fs.open(f"{cloud.uri}/a", "wb") as file:  # noqa: PT012
        file.write(LARGE[:size])
        file.flush()
        raise KeyError
    assert cloud.server.get(cloud.bucket, "a") == b"old"
    assert cloud.server.keys(cloud.bucket) == ["a"]


def test_a_reader_never_mixes_versions(cloud):
    cloud.server.put(cloud.bucket, "a", b"old old")
    with cloud.fs.open_random(f"{cloud.uri}/a") as file:
        assert file.read_at(0, 3) == b"old"
        cloud.server.put(cloud.bucket, "a", b"new new")
        with pytest.raises(SourceChangedError):
            file.read_at(4, 3)


def test_names_reach_the_store_as_typed(cloud):
    names = ["a", "a#1", "a?generation=1", "a?versionid=1", "a[1]", "a1", "a%2Fb", "a+b c", "d/*"]
    for name in names:
        cloud.fs.write_bytes(f"{cloud.uri}/{name}", name.encode())
    cloud.fs.remove(f"{cloud.uri}/{names.pop(4)}")
    assert cloud.server.keys(cloud.bucket) == sorted(names)
    assert [cloud.server.get(cloud.bucket, name).decode() for name in names] == names


def test_a_compressed_object_comes_back_as_stored(cloud):
    stored = gzip.compress(bytes(1000))
    cloud.server.put(cloud.bucket, "a", stored, encoding="gzip")
    assert cloud.fs.read_bytes(f"{cloud.uri}/a") == stored


def test_a_tree_comes_back_with_its_times_and_modes_and_is_not_sent_twice(cloud, tmp_path):
    source, back = tmp_path / "source", tmp_path / "back"
    (source / "empty").mkdir(parents=True)
    (source / "run").write_bytes(LARGE)
    (source / "run").chmod(0o751)
    cloud.fs.sync(source, f"{cloud.uri}/tree")
    assert cloud.fs.sync(source, f"{cloud.uri}/tree").copied == 0
    report = cloud.fs.sync(f"{cloud.uri}/tree", back)
    assert digest((back / "run").read_bytes()) == digest(LARGE)
    was, now = (source / "run").stat(), (back / "run").stat()
    assert (now.st_mtime_ns, now.st_mode, report.unverified) == (was.st_mtime_ns, was.st_mode, 0)
    assert (back / "empty").is_dir()


def test_a_missing_bucket_is_named_and_not_created(cloud):
    for call in (cloud.fs.listdir, lambda uri: cloud.fs.write_bytes(f"{uri}/a", b"")):
        with pytest.raises(FileNotFoundError, match="nonesuch does not exist"):
            call(f"{cloud.scheme}://nonesuch")


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_an_endpoint_that_is_down_is_an_error_and_not_absence(scheme):
    port = free_port()
    config = {
        "gs": {"endpoint_url": f"http://127.0.0.1:{port}", "token": "anon", "retries": 1},
        "az": {"connection_string": connection_string(port), "retries": 1},
    }
    with pytest.raises(ConnectionRefusedError, match=rf"127\.0\.0\.1:{port}"):
        modfs.ModularFileSystem(config).exists(f"{scheme}://bucket/a")


@pytest.mark.parametrize("scheme", ["gs", "az"])
@pytest.mark.parametrize(
    ("recursive", "expected"), [(True, "a b/1 b/2 c d/1 e"), (False, "a b/ c d/ e")]
)
def test_pages_of_a_listing_add_up(request, scheme, recursive, expected):
    cloud = request.getfixturevalue(scheme)
    for name in ("a", "b/1", "b/2", "c", "d/1", "e"):
        cloud.server.put(cloud.bucket, name, b"x")
    backend = cloud.fs.host.locate(cloud.uri).mount.backend
    pages = [backend.list_page("", recursive, None, 2)]
    while pages[-1].cursor:
        pages.append(backend.list_page("", recursive, pages[-1].cursor, 2))
    assert len(pages) >= 3
    assert sorted(entry.path for page in pages for entry in page.entries) == expected.split()


def test_a_forked_child_works_and_exits(gs, az):
    program = """
import json, os, sys, modfs
fs = modfs.ModularFileSystem(json.loads(sys.argv[1]))
for uri in sys.argv[2:]:
    fs.write_bytes(uri, b"parent")
if os.fork() == 0:
    for uri in sys.argv[2:]:
        fs.write_bytes(uri, fs.read_bytes(uri) + b" child")
    sys.exit()
assert os.wait()[1] == 0
print([fs.read_bytes(uri) for uri in sys.argv[2:]])
"""
    config = json.dumps({"gs": gs.server.options, "az": az.server.options})
    command = [sys.executable, "-c", program, config, f"{gs.uri}/a", f"{az.uri}/a"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[b'parent child', b'parent child']\n", "")


def test_gs_sends_a_stream_as_it_comes_in_chunks_of_bounded_size(gs):
    gs.server.requests.clear()
    with gs.fs.open(f"{gs.uri}/a", "wb") as file:
        file.write(LARGE)
        file.flush()
        assert [size for method, _, size in gs.server.requests if method == "PUT"] == [CHUNK] * 2
        assert gs.server.keys(gs.bucket) == []
    assert digest(gs.server.get(gs.bucket, "a")) == digest(LARGE)


@pytest.mark.parametrize("outcome", [503, "lose"])
@pytest.mark.parametrize("chunk", ["bytes 0-", f"bytes {2 * CHUNK}-"])
def test_gs_continues_a_stream_after_a_failed_chunk(gs, outcome, chunk):
    gs.server.fault = once(
        outcome, lambda request: chunk in request.headers.get("Content-Range", "")
    )
    with gs.fs.open(f"{gs.uri}/a", "xb") as file:
        file.write(LARGE)
    assert digest(gs.server.get(gs.bucket, "a")) == digest(LARGE)


def test_gs_knows_its_own_exclusive_write_after_a_lost_reply(gs):
    gs.server.fault = once("lose", lambda request: request.command == "POST")
    with gs.fs.open(f"{gs.uri}/a", "xb") as file:
        file.write(b"mine")
    assert gs.server.get(gs.bucket, "a") == b"mine"


@pytest.mark.parametrize("data", [b"precious", LARGE[:CHUNK] + b"precious"], ids=["small", "large"])
def test_gs_never_publishes_bytes_damaged_on_the_way(gs, data):
    def damage(request):
        request.body = request.body.replace(b"precious", b"previous")

    gs.server.put(gs.bucket, "a", b"old")
    gs.server.fault = damage
    fs = modfs.ModularFileSystem({"gs": {**gs.server.options, "retries": 1}})
    with pytest.raises(OSError, match="MD5"):
        fs.write_bytes(f"{gs.uri}/a", data)
    assert gs.server.get(gs.bucket, "a") == b"old"


def test_gs_copies_between_buckets_without_moving_the_bytes(gs):
    other = gs.server.new_bucket()
    gs.server.put(gs.bucket, "a", b"abc")
    gs.server.requests.clear()
    gs.fs.copy(f"{gs.uri}/a", f"gs://{other}/b")
    assert gs.server.get(other, "b") == b"abc"
    assert not [path for _, path, _ in gs.server.requests if "alt=media" in path]


def test_gs_reports_a_refusal_as_one(gs):
    gs.server.fault = lambda request: 403
    with pytest.raises(PermissionError, match="Made-up failure"):
        gs.fs.exists(f"{gs.uri}/a")


def test_gs_promises_no_exclusive_write_on_an_emulator_that_ignores_it(plain_gcs):
    fs = modfs.ModularFileSystem({"gs": {"endpoint_url": plain_gcs.endpoint, "token": "anon"}})
    with pytest.raises(UnsupportedOperationError):
        fs.open(f"gs://{plain_gcs.new_bucket()}/a", "xb")


def test_gs_sends_its_token_and_the_project_that_pays(gs):
    seen = []
    gs.server.fault = lambda request: seen.append((request.headers["Authorization"], request.query))
    options = {**gs.server.options, "token": "made-up", "requester_pays": True, "project": "p"}
    modfs.ModularFileSystem({"gs": options}).listdir(gs.uri)
    assert {(token, query["userProject"]) for token, query in seen} == {("Bearer made-up", "p")}


def test_gs_takes_a_mistyped_key_file_for_no_token(gs, tmp_path):
    fs = modfs.ModularFileSystem({"gs": {**gs.server.options, "token": f"{tmp_path}/key.json"}})
    with pytest.raises(ConfigError, match="does not exist"):
        fs.listdir(gs.uri)


def test_az_keeps_the_blocks_of_racing_writers_apart(az):
    first, second = (az.fs.open(f"{az.uri}/a", "wb") for _ in range(2))
    for file, data in ((first, LARGE), (second, LARGE[::-1])):
        file.write(data)
        file.flush()
    first.close()
    try:
        second.close()
        winner = LARGE[::-1]
    except SourceChangedError:
        winner = LARGE
    assert digest(az.server.get(az.bucket, "a")) == digest(winner)


@pytest.mark.parametrize("size", [10, len(LARGE)])
def test_az_never_publishes_bytes_damaged_on_the_way(az, monkeypatch, size):
    from requests.adapters import HTTPAdapter

    def damaging(adapter, request, **options):
        body = request.body.read() if isinstance(request.body, io.IOBase) else request.body
        request.body = body and bytes([body[0] ^ 1]) + body[1:]
        return send(adapter, request, **options)

    def damaging_directly(handle, request, *args, **options):
        body = request.body if isinstance(request.body, bytes) else request.body.read(size)
        spoilt = request._replace(body=bytes([body[0] ^ 1]) + body[1:])
        return begin(handle, spoilt, *args, **options)

    az.server.put(az.bucket, "a", b"old")
    send, begin = HTTPAdapter.send, Handle.begin
    monkeypatch.setattr(HTTPAdapter, "send", damaging)
    monkeypatch.setattr(Handle, "begin", damaging_directly)
    fs = modfs.ModularFileSystem({"az": {**az.server.options, "retries": 0}})
    with pytest.raises(OSError, match=r"damaged|HTTP 400"):
        fs.write_bytes(f"{az.uri}/a", LARGE[:size])
    backend = fs.host.locate(az.uri).mount.backend
    assert backend.write_files([("a", b"new", WriteOptions(3))]) == [None]
    assert az.server.get(az.bucket, "a") == b"old"
    assert az.server.service.get_blob_client(az.bucket, "a").get_block_list("uncommitted")[1] == []


def test_az_takes_a_flagged_blob_for_a_directory(az):
    for name in ("empty", "full"):
        az.server.put(az.bucket, name, b"", metadata={"hdi_isfolder": "true"})
    az.server.put(az.bucket, "full/a", b"a")
    listed = sorted((entry.name, entry.is_dir) for entry in az.fs.scandir(az.uri))
    assert listed == [("empty", True), ("full", True)]
    assert az.fs.listdir(f"{az.uri}/empty") == []
    az.fs.rmdir(f"{az.uri}/empty")
    az.fs.rmtree(f"{az.uri}/full")
    assert az.server.keys(az.bucket) == []


def test_az_reports_a_wrong_key_as_a_refusal(az):
    options = {"connection_string": connection_string(az.server.port, "d3Jvbmc=")}
    with pytest.raises(PermissionError, match="Check the key"):
        modfs.ModularFileSystem({"az": options}).exists(f"{az.uri}/a")


def test_az_says_what_it_needs_to_find_an_account():
    with pytest.raises(ConfigError, match="connection_string, or account_name"):
        modfs.ModularFileSystem({"az": {"anon": True}}).listdir("az://container")


def test_az_does_not_serve_one_account_under_another_s_name(az):
    with pytest.raises(InvalidURIError, match="another account"):
        az.fs.listdir(f"{az.uri}@other.dfs.core.windows.net")


def backend_of(cloud):
    return cloud.fs.host.locate(cloud.uri).mount.backend


@pytest.mark.parametrize("way", ["small", "large", "copy"])
def test_gs_keeps_all_that_is_attached_to_an_object_that_is_amended(gs, way):
    key = "projects/p/locations/l/keyRings/r/cryptoKeys/k"
    kept = {
        "storageClass": "NEARLINE",
        "acl": [{"entity": "allUsers", "role": "READER"}],
        "cacheControl": "no-cache",
        "contentType": "text/x-mine",
    }
    gs.server.put(gs.bucket, "a", b"old")
    gs.server.storage.objects[gs.bucket]["a"].update(
        kept, kmsKeyName=f"{key}/cryptoKeyVersions/3", metadata={"owner": "ada", "mode": "644"}
    )
    sent = []
    gs.server.fault = lambda request: sent.append((request.command, request.query, request.body))
    backend, data = backend_of(gs), LARGE if way == "large" else b"new"
    options = WriteOptions(len(data), attributes=Attributes(mode=0o755), amends=True)
    if way == "copy":
        backend.copy(Origin(gs.bucket, backend.stat("a")), "a", options)
    else:
        backend.write("a", io.BytesIO(data), options)
    query, body = next((query, body) for method, query, body in sent if method == "POST")
    resource = json.loads(body[body.index(b"{") : body.rindex(b"}") + 1])
    assert {field: resource[field] for field in kept} == kept
    assert resource["metadata"] == {"owner": "ada", "mode": "755"}
    assert query["destinationKmsKeyName" if way == "copy" else "kmsKeyName"] == key


@pytest.mark.parametrize("size", [10, len(LARGE)])
def test_az_keeps_all_that_is_attached_to_a_blob_that_is_amended(az, size):
    from azure.storage.blob import StandardBlobTier

    attached = {"metadata": {"owner": "ada"}, "tags": {"team": "a b"}}
    az.server.put(az.bucket, "a", b"old", standard_blob_tier=StandardBlobTier.COOL, **attached)
    backend_of(az).write("a", io.BytesIO(LARGE[:size]), WriteOptions(size, amends=True))
    blob = az.server.service.get_blob_client(az.bucket, "a")
    now = blob.get_blob_properties()
    assert (now.size, now.blob_tier, now.metadata["owner"]) == (size, "Cool", "ada")
    assert blob.get_blob_tags() == attached["tags"]


def test_a_delete_of_one_version_spares_a_newer(cloud):
    cloud.server.put(cloud.bucket, "a", b"old")
    old = backend_of(cloud).stat("a")
    cloud.server.put(cloud.bucket, "a", b"new")
    with pytest.raises(SourceChangedError):
        backend_of(cloud).delete_version("a", old.version)
    assert cloud.server.get(cloud.bucket, "a") == b"new"


def test_az_does_not_believe_the_md5_of_a_blob_that_is_edited_in_place(az, tmp_path):
    from azure.storage.blob import ContentSettings

    blob = az.server.service.get_blob_client(az.bucket, "disk")
    settings = ContentSettings(content_md5=hashlib.md5(bytes(512)).digest())
    blob.upload_blob(bytes(512), blob_type="PageBlob", content_settings=settings)
    az.fs.sync(az.uri, tmp_path / "out")
    blob.upload_page(b"x" * 512, 0, 512)
    az.fs.sync(az.uri, tmp_path / "out")
    assert (tmp_path / "out/disk").read_bytes() == b"x" * 512


def test_az_makes_and_removes_data_lake_s_folders(az, monkeypatch):
    from requests.adapters import HTTPAdapter
    from urllib3 import HTTPResponse

    def as_data_lake(adapter, request, **options):
        name = unquote(urlsplit(request.url).path).partition(f"{az.bucket}/")[2]
        if name.endswith("/"):
            status, code = 400, "InvalidUri"
        elif request.method == "DELETE" and f"\n{name}/" in "\n".join(
            ["", *az.server.keys(az.bucket)]
        ):
            status, code = 409, "DirectoryIsNotEmpty"
        else:
            return send(adapter, request, **options)
        reply = HTTPResponse(io.BytesIO(), {"x-ms-error-code": code}, status, preload_content=False)
        return adapter.build_response(request, reply)

    send = HTTPAdapter.send
    monkeypatch.setattr(HTTPAdapter, "send", as_data_lake)
    for folder in ("d", "d/e", "d/e/empty"):
        az.fs.mkdir(f"{az.uri}/{folder}")
    az.fs.write_bytes(f"{az.uri}/d/e/a", b"a")
    assert az.server.keys(az.bucket) == ["d", "d/e", "d/e/a", "d/e/empty"]
    az.fs.rmtree(f"{az.uri}/d")
    assert az.server.keys(az.bucket) == []
