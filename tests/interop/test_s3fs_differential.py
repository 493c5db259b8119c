"""The same calls on s3fs and on its stand-in must give the same results and the same bucket."""

import asyncio
import collections
import datetime
import pickle
import urllib.request
from pathlib import Path

import fsspec
import pytest
import s3fs
from botocore import UNSIGNED

import modfs
from modfs.s3fs import S3FileSystem
from tests.support.fault_proxy import FaultProxy

FILES = {"top.csv": b"a,b\n1,2\n", "d/one": b"1", "d/two": b"22", "d/e/deep": b"333", "dd": b""}
DESCRIBED = ("name", "type", "size", "ETag", "StorageClass")


@pytest.fixture(params=["minio", "moto"], scope="module")
def server(request):
    return request.getfixturevalue(request.param)


def connect(kind, server, **options):
    keys = {"key": server.access_key_id, "secret": server.secret_access_key}
    options = {"endpoint_url": server.endpoint, "use_listings_cache": False, **keys, **options}
    return kind(**options, skip_instance_cache=True)


@pytest.fixture(scope="module")
def pair(server):
    return [
        connect(kind, server, version_aware=False) for kind in (s3fs.S3FileSystem, S3FileSystem)
    ]


def filled(server):
    bucket = server.new_bucket()
    for key, data in FILES.items():
        server.put(bucket, key, data, ContentType="text/x", Metadata={"who": "me"})
    return bucket


@pytest.fixture(scope="module")
def shared(server):
    return filled(server)


def outcome(call, fs, bucket, tmp=None):
    names = {"fs": fs, "b": bucket, "tmp": tmp, "cut": cut, "write": write, "within": within}
    try:
        return repr(eval(call, names)).replace(bucket, "B")
    except (OSError, ValueError) as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def cut(info, *more):
    return [info[name] for name in (*DESCRIBED, *more) if name in info]


def write(file, data):
    with file:
        file.write(data)


def within(manager, call):
    with manager:
        call()


QUESTIONS = """
fs.ls(b)
fs.ls(f"s3://{b}/d/")
fs.ls(f"s3a://{b}/d/one")
fs.ls(f"{b}/absent")
fs.ls("no-such-bucket")
b in fs.ls("")
[cut(it, "Key", "Size") for it in fs.ls(b, detail=True)]
cut(fs.info(f"{b}/d/one"), "ContentType", "VersionId")
fs.info(f"{b}/d/one")["LastModified"].timestamp()
cut(fs.info(f"{b}/d/"))
cut(fs.info(b))
fs.info(f"{b}/d/on")
fs.info(f"{b}/dd", version_id="1")
[(fs.exists(n), fs.isdir(n), fs.isfile(n)) for n in ("", b, f"{b}/d", f"/{b}/dd", f"{b}/x", "no-b")]
fs.find(b)
fs.find(f"{b}/d", withdirs=True), fs.find(b, withdirs=True), fs.glob(f"{b}/**")
fs.open(f"{b}/top.csv", size=3).read()
fs.find(f"{b}/d", maxdepth=1)
fs.find(f"{b}/dd")
fs.find(b, prefix="d")
fs.find(b, prefix="d/t")
fs.find(b, prefix="d", maxdepth=1, withdirs=True)
fs.find(b, prefix="zzz")
fs.find("")
list(fs.walk(b))
fs.glob(f"s3://{b}/*")
fs.glob(f"{b}/d*/t?o")
fs.glob(f"{b}/**/deep")
fs.glob(f"{b}/d/**")
fs.glob(f"{b}/[dt]*/")
fs.glob("*")
fs.expand_path(f"{b}/d", recursive=True)
fs.du(b), fs.du(f"{b}/d", total=False), fs.sizes([f"{b}/dd", f"{b}/d/two"])
fs.checksum(f"{b}/d/one")
fs.modified(f"{b}/d")
fs.cat(f"{b}/d/two"), fs.cat([f"{b}/d/two", f"{b}/dd"]), fs.cat(f"{b}/d/t*")
fs.cat([f"{b}/dd", f"{b}/x"])
fs.cat([f"{b}/dd", f"{b}/x"], on_error="omit")
fs.cat_file(f"{b}/top.csv", start=-3), fs.cat_file(f"{b}/top.csv", start=1, end=-1)
fs.cat_ranges([f"{b}/top.csv"] * 2, [0, 4], [2, 6])
fs.head(f"{b}/top.csv", 2), fs.tail(f"{b}/top.csv", 2), fs.read_text(f"{b}/top.csv")
fs.read_block(f"{b}/top.csv", 1, 4, b"\\n"), fs.read_block(f"{b}/top.csv", 500, 5)
fs.open(f"{b}/x")
fs.open(b)
list(fs.open(f"{b}/top.csv", "r"))
[(f.size, f.blocksize, f.key, f.version_id, cut(f.details)) for f in [fs.open(f"{b}/d/two")]]
[fs.open(f"{b}/top.csv", block_size=3, cache_type=it).read(5) for it in ("none", "bytes", "all")]
fs.open(f"{b}/top.csv").readuntil(b",")
fs.metadata(f"{b}/dd"), fs.getxattr(f"{b}/dd", "who"), fs.getxattr(f"{b}/dd", "x")
[fs.split_path(n) for n in (b, f"s3://{b}/a/b/", f"{b}/a?versionId=1")]
fs.split_path("arn:aws:s3:us-west-2:123456789012:accesspoint/name/a/b")
dict(fs.get_mapper(f"{b}/d"))
fs.unstrip_protocol(b), fs._parent(f"s3://{b}/d/one")
"""

CHANGES = """
fs.pipe({f"{b}/n": b"1", f"{b}/d/one": b"2"})
write(fs.open(f"{b}/d/one", "ab"), b"+"), write(fs.open(f"{b}/n", "w"), "text")
fs.touch(f"{b}/d/one")
fs.touch(f"{b}/d/one", truncate=False)
fs.touch(f"{b}/m/")
fs.makedirs(f"{b}/n/m"), fs.mkdir(f"{b}/d"), fs.makedirs(b, exist_ok=True)
fs.mkdir(b)
fs.mkdir("no-such-bucket/a", create_parents=False)
fs.rmdir(f"{b}/d")
fs.rm([f"{b}/dd", f"{b}/d/one", f"{b}/absent"]), fs.rm_file(f"{b}/absent")
fs.rm(f"{b}/d", recursive=True)
fs.rm(f"{b}/x", recursive=True)
fs.rm(f"{b}/d/t?o")
fs.rm([f"{b}/x", f"{b}/d"], recursive=True), fs.rm([f"{b}/y*", f"{b}/dd"])
fs.rm([f"{b}/x", f"{b}/d", f"{b}/y*"], recursive=True)
fs.rm([f"{b}/x", f"{b}/y"], recursive=True)
fs.mv(f"{b}/d/t?o", f"{b}/n/")
within(fs.transaction, lambda: (fs.pipe(f"{b}/dd", b"new"), fs.mv(f"{b}/dd", f"{b}/n")))
within(fs.transaction, lambda: (fs.put(f"{tmp}/in/a", f"{b}/dd"), fs.cp(f"{b}/dd", f"{b}/n")))
within(fs.transaction, lambda: (fs.pipe(f"{b}/n", b"1", mode="create"), fs.rm(f"{b}/n")))
fs.cp(f"{b}/dd", f"{b}/d"), fs.cp(f"{b}/d/e", f"{b}/n", recursive=True)
fs.cp([f"{b}/d/one", f"{b}/d/two"], f"{b}/n/"), fs.cp(f"{b}/d/*e", f"{b}/m/")
fs.cp(f"{b}/x", f"{b}/n")
fs.mv(f"{b}/d/t*", f"{b}/n/"), fs.mv(f"{b}/dd", f"{b}/m")
fs.get(f"{b}/d", f"{tmp}/out", recursive=True), fs.get(f"{b}/dd", f"{tmp}/in/")
fs.get([f"{b}/dd", f"{b}/d/one"], [f"{tmp}/x", f"{tmp}/y/z"])
fs.get([f"{b}/x", f"{b}/y"], [f"{tmp}/x", f"{tmp}/y"])
fs.put(f"{tmp}/in/", b, recursive=True), fs.put(f"{tmp}/in", f"{b}/d", recursive=True)
fs.put([f"{tmp}/in/a", f"{tmp}/in/s/b"], [f"{b}/x", f"{b}/y"])
fs.put_tags(f"{b}/dd", {"k": "v"}), fs.get_tags(f"{b}/dd")
fs.setxattr(f"{b}/dd", who=None, a_b="c"), fs.metadata(f"{b}/dd")
fs.merge(f"{b}/n", [f"{b}/d/two"])
"""


def test_questions_get_the_same_answers(pair, shared):
    answers = [{q: outcome(q, fs, shared) for q in QUESTIONS.strip().splitlines()} for fs in pair]
    assert answers[1] == answers[0]


@pytest.mark.parametrize("call", CHANGES.strip().splitlines())
def test_changes_leave_the_same_files(server, pair, call, tmp_path):
    results = []
    for number, fs in enumerate(pair):
        bucket, folder = filled(server), tmp_path / str(number)
        for name in ("in/a", "in/s/b"):
            modfs.write_text(folder / name, name)
        result = outcome(call, fs, bucket, folder)
        if isinstance(result, str) and not call.endswith('/dd")'):
            result = None  # What s3fs returns from a change is boto's reply, or a list of them.
        stored = {key: server.get(bucket, key) for key in server.keys(bucket)}
        local = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        results.append((result, stored, local))
    assert results[1] == results[0]


@pytest.mark.parametrize("way", ["open", "pipe", "put", "filesystem"])
def test_a_write_carries_its_keywords(moto, way, tmp_path):
    keywords = {
        "ContentType": "text/css",
        "CacheControl": "no-cache",
        "StorageClass": "STANDARD_IA",
        "ServerSideEncryption": "aws:kms",
        "Metadata": {"who": "me"},
        "Expires": datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC),
    }
    bucket, source = moto.new_bucket(), tmp_path / "a"
    source.write_bytes(b"x")
    fs = connect(S3FileSystem, moto, s3_additional_kwargs=keywords if way == "filesystem" else {})
    name = f"{bucket}/a"
    {
        "open": lambda: write(fs.open(name, "wb", **keywords), b"x"),
        "pipe": lambda: fs.pipe(name, b"x", **keywords),
        "put": lambda: fs.put(source, name, **keywords),
        "filesystem": lambda: fs.pipe(name, b"x"),
    }[way]()
    fs.setxattr(name, more="kept")  # s3fs's own resets the type, class and encryption.
    head = moto.client.head_object(Bucket=bucket, Key="a") | {"Metadata": fs.metadata(name)}
    assert {it: head[it] for it in keywords} == keywords | {
        "Metadata": {"who": "me", "more": "kept"}
    }
    assert fs.info(name)["StorageClass"] == fs.ls(bucket, True)[0]["StorageClass"] == "STANDARD_IA"


def test_stored_versions_are_read_as_s3fs_reads_them(server, tmp_path):
    bucket = server.new_bucket()
    real, fs = (connect(k, server, version_aware=True) for k in (s3fs.S3FileSystem, S3FileSystem))
    fs.make_bucket_versioned(bucket)
    name, ids = f"{bucket}/a", []
    for data in (b"one", b"second"):
        write(file := fs.open(name, "wb"), data)
        ids.append(file.version_id)
    assert ids == [it["VersionId"] for it in reversed(real.object_version_info(name))]
    old = f"{name}?versionId={ids[0]}"
    for each in (real, fs):
        assert each.open(name, version_id=ids[0]).read() == each.cat_file(old) == b"one"
        assert each.open(name).version_id == each.ls(bucket, True)[0]["VersionId"] == ids[1]
        assert (each.info(old)["size"], each.exists(old)) == (3, True)
    fs.get(old, tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == fs.cat(old) == b"one"
    with pytest.raises(ValueError, match="only be read"):
        fs.rm(old)  # s3fs removes the newest.
    fs.rm(bucket, recursive=True)
    assert not real.exists(bucket)


def test_a_file_without_autocommit_waits_for_commit(pair, server):
    for fs in pair:
        bucket = server.new_bucket()
        kept, dropped = (fs.open(f"{bucket}/{name}", "wb", autocommit=False) for name in "ab")
        write(kept, b"1"), write(dropped, b"2")
        assert server.keys(bucket) == []
        kept.commit(), dropped.discard()
        assert server.keys(bucket) == ["a"]


def test_links_pickles_and_coroutines_reach_the_same_file(pair, shared, server):
    name = f"{shared}/d/two"
    assert urllib.request.urlopen(pair[1].sign(name)).read() == b"22"
    assert pickle.loads(pickle.dumps(pair[1].open(name))).read() == b"22"

    async def read():
        fs = connect(S3FileSystem, server, asynchronous=True)
        async with await fs.open_async(name) as file:
            first = await file.read(1)
        return first, await fs._cat([name]), [level async for level in fs._walk(f"{shared}/d/e")]

    assert asyncio.run(read()) == (b"2", {name: b"22"}, [(f"{shared}/d/e", [], ["deep"])])


def test_lists_cost_a_request_a_file_and_one_to_remove(minio, tmp_path):
    bucket = minio.new_bucket()
    names, local = [f"{bucket}/{n}" for n in range(20)], [tmp_path / f"x{n}" for n in range(20)]
    with FaultProxy(minio) as proxy:
        fs = connect(S3FileSystem, minio, endpoint_url=proxy.endpoint)
        fs.pipe(dict.fromkeys(names, b"x"))
        fs.cat(names), fs.get(names, local), fs.put(local, names), fs.rm(names)
        counts = collections.Counter(proxy.operations())
    assert counts.pop("HeadObject", 0) <= 2  # Each batch read first asks whether files are small.
    assert counts == {"PutObject": 40, "GetObject": 40, "DeleteObjects": 1}
    assert ({Path(path).read_bytes() for path in local}, minio.keys(bucket)) == ({b"x"}, [])


@pytest.mark.parametrize(
    "options", [{"anon": True}, {"config_kwargs": {"signature_version": UNSIGNED}}]
)
def test_anonymous_requests_are_not_signed(minio, options):
    with pytest.raises(PermissionError):
        connect(S3FileSystem, minio, **options).cat_file(f"{filled(minio)}/dd")


@pytest.mark.parametrize(
    "options",
    [
        {"session": object()},
        {"client_kwargs": {"verify": False}},
        {"config_kwargs": {"proxies": {"http": "http://127.0.0.1:9"}}},
        {"s3_additional_kwargs": {"ObjectLockMode": "COMPLIANCE"}},
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(options):
    with pytest.raises(modfs.ConfigError, match="cannot"):
        S3FileSystem(**options)


class TestTheAdapterBeneath:
    def test_an_unknown_keyword_is_refused_before_anything_is_written(self, fs, name):
        for call in (fs.pipe_file, lambda path, data, **more: fs.open(path, "wb", **more)):
            with pytest.raises(TypeError, match="ObjectLockMode"):
                call(f"{name}/a", b"x", ObjectLockMode="COMPLIANCE")
        assert fs.ls(name) == []

    def test_anon_is_honoured(self, default, on_s3):
        modfs.write_bytes(f"{on_s3}/a", b"x")
        with pytest.raises(PermissionError):
            fsspec.filesystem("modfs", anon=True, skip_instance_cache=True).cat_file(f"{on_s3}/a")

    @pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
    def test_text_gets_one_byte_order_mark(self, url, root, encoding):
        for mode in "wa":
            write_to = fsspec.open(f"{url}/a", mode, encoding=encoding)
            with write_to as file:
                file.write("é")
        assert modfs.read_bytes(f"{root}/a") == "éé".encode(encoding)

    @pytest.mark.parametrize("cache", ["blockcache", "filecache", "simplecache"])
    def test_fsspecs_caches_stand_on_it(self, url, root, cache, tmp_path):
        modfs.write_bytes(f"{root}/a", b"abc" * 1000)
        for _ in range(2):
            options = {cache: {"cache_storage": str(tmp_path / "cache")}}
            with fsspec.open(f"{cache}::{url}/a", **options) as file:
                assert file.read(4) == b"abca"

    def test_a_file_and_the_tree_of_its_name_are_both_removed(self, moto):
        bucket = moto.new_bucket()
        moto.put(bucket, "a", b""), moto.put(bucket, "a/b", b"")
        fsspec.filesystem("modfs", config={"s3": moto.options}).rm(f"s3/{bucket}/a", True)
        assert moto.keys(bucket) == []
