"""Credentials, TLS, proxies, regions, clocks and endpoints that are down."""

import contextlib
import datetime
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import types

import pytest

import modfs_s3.bucket
import modfs_s3.direct
from modfs import ConfigError, InvalidURIError
from modfs.plugin import WriteOptions
from modfs.toolkit.curl import Pool, Response
from modfs_s3 import S3Backend
from tests.support.fault_proxy import FaultProxy, Reply
from tests.support.s3_servers import ACCESS_KEY_ID, SECRET_ACCESS_KEY

NO_KEYS = {"access_key_id": None, "secret_access_key": None}


def every_call(fs, root):
    return [
        lambda: fs.stat(f"{root}/a"),
        lambda: fs.read_bytes(f"{root}/a"),
        lambda: fs.write_bytes(f"{root}/a", b"content"),
        lambda: fs.listdir(root),
        lambda: list(fs.scandir(f"{root}/folder", recursive=True)),
    ]


def assert_all_fail(calls, kind, words):
    for call in calls:
        with pytest.raises(kind, match=words) as raised:
            call()
        assert str(raised.value).isprintable()
        assert SECRET_ACCESS_KEY not in str(raised.value)


def run_python(code, env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def aws_config(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.fixture
def secure_root(secure_minio):
    bucket = secure_minio.new_bucket()
    secure_minio.put(bucket, "a", b"content")
    return f"s3://{bucket}"


@pytest.mark.parametrize("server", ["minio", "moto"])
def test_a_missing_bucket_is_named(connect, request, server):
    fs = connect(request.getfixturevalue(server).options)
    calls = [*every_call(fs, "s3://no-such-bucket"), lambda: fs.glob("s3://no-such-bucket/*")]
    assert_all_fail(calls, FileNotFoundError, "bucket no-such-bucket does not exist; check")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"access_key_id": "unknown-key"}, "does not know the access key; check"),
        ({"secret_access_key": SECRET_ACCESS_KEY + "x"}, "secret access key is wrong; check"),
        ({"session_token": "stale"}, "token has expired or is wrong; renew"),
        (NO_KEYS, "No AWS credentials were found; set"),
        ({"anonymous": True}, "Permission denied.*; use credentials"),
    ],
    ids=["key", "secret", "token", "absent", "anonymous"],
)
def test_bad_credentials_are_named_with_the_cure(connect, minio, root, options, words):
    fs = connect(minio.options, **options)
    assert_all_fail([*every_call(fs, root), lambda: fs.exists(f"{root}/a")], PermissionError, words)


def test_a_refused_head_is_explained_by_a_get(backend, proxy):
    proxy.inject("403", times=3)
    with pytest.raises(PermissionError, match="AccessDenied"):
        backend.stat("a")
    assert proxy.operations() == ["HeadObject", "HeadObject", "GetObject"]


def test_a_public_bucket_needs_no_keys(connect, proxy, minio, bucket, root):
    minio.put(bucket, "a", b"content")
    grant = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    statement = {**grant, "Resource": f"arn:aws:s3:::{bucket}/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    minio.client.put_bucket_policy(Bucket=bucket, Policy=policy)
    assert connect(proxy.options, anonymous=True).read_bytes(f"{root}/a") == b"content"
    assert "authorization" not in proxy.requests[0].headers


def test_a_profile_assumes_a_role_and_sends_its_token(
    connect, proxy, minio, root, aws_config, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", minio.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", proxy.endpoint)
    aws_config.write_text(
        f"[profile base]\naws_access_key_id = {ACCESS_KEY_ID}\n"
        f"aws_secret_access_key = {SECRET_ACCESS_KEY}\n"
        "[profile role]\nregion = us-east-1\nsource_profile = base\n"
        "role_arn = arn:aws:iam::123456789012:role/test\n"
    )
    fs = connect({"profile": "role"})
    fs.write_bytes(f"{root}/a", b"content")
    assert fs.read_bytes(f"{root}/a") == b"content"
    assert all("x-amz-security-token" in seen.headers for seen in proxy.requests)


def test_keys_are_renewed_before_they_expire(connect, minio, root, aws_config, tmp_path):
    def issue(secret, minutes):
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=minutes)
        keys = {"AccessKeyId": ACCESS_KEY_ID, "SecretAccessKey": secret}
        (tmp_path / "keys").write_text(
            json.dumps({"Version": 1, **keys, "Expiration": expiry.isoformat()})
        )

    aws_config.write_text(f"[default]\ncredential_process = cat {tmp_path / 'keys'}\n")
    fs = connect(minio.options, **NO_KEYS)
    issue("about-to-expire", minutes=1)
    assert_all_fail([lambda: fs.listdir(root)], PermissionError, "secret access key is wrong")
    issue(SECRET_ACCESS_KEY, minutes=60)
    assert fs.listdir(root) == []


def test_a_missing_credential_program_is_not_a_missing_object(
    connect, minio, root, aws_config, tmp_path
):
    aws_config.write_text(f"[default]\ncredential_process = {tmp_path / 'absent'}\n")
    fs = connect(minio.options, **NO_KEYS)
    assert_all_fail([lambda: fs.exists(f"{root}/a")], PermissionError, "Cannot get AWS credentials")


def test_keys_in_the_environment_cost_no_heavy_import(minio, root, aws_config):
    code = f"""
import sys, modfs
modfs.write_bytes("{root}/a", b"content")
assert modfs.listdir("{root}") == ["a"]
print(*sys.modules)
"""
    heavy = {"s3fs", "fsspec", "aiohttp", "asyncio", "botocore.session", "urllib.request"}
    assert not (heavy | {"botocore"}) & set(run_python(code, minio.env).split())
    aws_config.write_text("[default]\nregion = eu-west-1\n")
    assert not heavy & set(run_python(code, minio.env).split())


def test_pasted_keys_may_end_in_a_line_break(connect, minio, root):
    fs = connect(minio.options, secret_access_key=f"{SECRET_ACCESS_KEY}\r\n")
    assert fs.listdir(root) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"endpoint_url": "127.0.0.1:9000"}, "must look like https://host"),
        ({"endpoint_url": "http://me:hunter2@127.0.0.1"}, "no user, password"),
        ({"region": "eu west/1"}, "is not a region"),
        ({"profile": "absent"}, "no AWS profile 'absent'"),
        ({"secret_access_key": "hunter2"}, "come in pairs"),
        ({"access_key_id": "a\nb", "secret_access_key": "hunter2"}, "holds a character"),
        ({"ca_bundle": "absent.pem"}, "is not a file"),
        ({"storage_class": "a\r\nb: c"}, "one line of ASCII"),
        ({"sse_customer_key": "hunter2"}, "32 bytes in base64"),
        ({"sse_customer_key": "A" * 43 + "="}, "needs https"),
        ({"part_size": 8}, "is in bytes"),
        ({"timeout": 0}, "above zero"),
    ],
)
def test_a_bad_option_is_named_without_its_secret(options, words):
    with pytest.raises(ConfigError, match=words) as raised:
        S3Backend("bucket", **options)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["endpoint_url", "profile", "access_key_id", "secret_access_key"])
def test_an_empty_option_does_not_fall_back_to_another_account(name):
    with pytest.raises(ConfigError, match=f"{name} is empty"):
        S3Backend("bucket", **{name: ""})


def test_an_unreadable_aws_config_is_named_without_its_content(aws_config):
    aws_config.write_text("aws_secret_access_key = hunter2\n")
    with pytest.raises(ConfigError, match=r"Cannot parse .*config") as raised:
        S3Backend("bucket")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("bucket_name", ["", "..", "a b", "a?acl", "key:hunter2@b", "host:9000"])
def test_a_name_that_no_bucket_has_is_refused(bucket_name):
    with pytest.raises(InvalidURIError, match=r"bucket|keys") as raised:
        S3Backend(bucket_name)
    assert "hunter2" not in str(raised.value)


def test_one_store_has_one_identity_however_it_is_spelt(monkeypatch):
    def identity(endpoint_url=None, **options):
        return S3Backend("bucket", endpoint_url=endpoint_url, **options).locate("a")

    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9000")
    assert identity() == identity("HTTP://LocalHost:9000/", region="auto")
    assert identity() != identity("http://127.0.0.1:9001")
    assert identity("https://store.test:443") == identity("http://store.test")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert identity() == identity("https://s3.eu-west-1.amazonaws.com") == ("s3:aws", "bucket/a")
    assert identity() != identity(region="cn-north-1")


def test_a_certificate_is_trusted_only_through_a_bundle(
    connect, secure_minio, secure_root, monkeypatch
):
    fs = connect(secure_minio.options, ca_bundle=None)
    assert_all_fail(every_call(fs, secure_root)[:2], OSError, "Cannot verify.*AWS_CA_BUNDLE")
    monkeypatch.setenv("AWS_CA_BUNDLE", secure_minio.ca_bundle)
    fs = connect(secure_minio.options, ca_bundle=None)
    assert fs.read_bytes(f"{secure_root}/a") == b"content"


def test_a_forked_child_leaves_the_parents_tls_connection_alone(
    secure_minio, secure_root, transport
):
    code = f"""
import os, sys, warnings, modfs
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
modfs.read_bytes("{secure_root}/a")
if os.fork() == 0:
    sys.exit(modfs.read_bytes("{secure_root}/a") != b"content")
assert os.wait()[1] == 0
assert modfs.read_bytes("{secure_root}/a") == b"content"
"""
    with FaultProxy(secure_minio) as proxy:
        env = {"HTTPS_PROXY": proxy.endpoint, "MODFS_S3_TRANSPORT": transport}
        run_python(code, secure_minio.env | env)
    assert proxy.tunnels == [secure_minio.endpoint.removeprefix("https://")] * 2


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_the_environments_proxy_is_used_unless_excepted(
    connect, minio, proxy, root, monkeypatch, variable
):
    monkeypatch.setenv(variable, proxy.endpoint)
    connect(minio.options).write_bytes(f"{root}/a", b"content")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert connect(minio.options).read_bytes(f"{root}/a") == b"content"
    assert proxy.operations() == ["PutObject"]


def test_virtual_addressing_puts_the_bucket_in_the_host(connect, moto, monkeypatch):
    bucket = moto.new_bucket()
    with FaultProxy(moto) as proxy:
        monkeypatch.setenv("http_proxy", proxy.endpoint)
        endpoint = moto.endpoint.replace("127.0.0.1", "localhost")
        fs = connect(moto.options, endpoint_url=endpoint, addressing_style="virtual")
        fs.write_bytes(f"s3://{bucket}/a", b"content")
    [seen] = proxy.requests
    assert (seen.headers["host"], seen.path) == (endpoint.replace("http://", f"{bucket}."), "/a")


@pytest.mark.parametrize("first_call", range(4), ids=["head", "get", "put", "list"])
def test_a_wrong_region_is_corrected(connect, secure_minio, secure_root, first_call):
    fs = connect(secure_minio.options, region="ap-south-1")
    every_call(fs, secure_root)[first_call]()
    assert fs.read_bytes(f"{secure_root}/a") == b"content"


def test_a_large_upload_hears_an_early_refusal(connect, secure_minio, secure_root, minio):
    data = bytes(2**25)
    fs = connect(secure_minio.options, region="ap-south-1", part_size=len(data), retries=0)
    fs.write_bytes(f"{secure_root}/a", data)
    assert fs.stat(f"{secure_root}/a").size == len(data)
    fs = connect(minio.options, access_key_id="unknown-key", part_size=len(data), retries=0)
    assert_all_fail([lambda: fs.write_bytes("s3://bucket/a", data)], PermissionError, "access key")


@pytest.mark.parametrize(
    ("name", "host", "service"),
    [
        ("arn:aws:s3:us-east-1:123456789012:accesspoint:mine", "mine-123456789012", "s3"),
        ("mine--use1-az4--x-s3", "mine--use1-az4--x-s3", "s3express"),
    ],
    ids=["access-point", "directory-bucket"],
)
@pytest.mark.parametrize("transport", ["direct"])
def test_special_buckets_go_through_botocore(connect, proxy, monkeypatch, name, host, service):
    def answer(seen):
        keys = "<AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>"
        keys += "<SessionToken>c</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>"
        session = f"<CreateSessionResult><Credentials>{keys}</Credentials></CreateSessionResult>"
        return Reply(
            200, {"etag": "e"}, session.encode() if "session" in seen.query else b"content"
        )

    monkeypatch.setenv("http_proxy", proxy.endpoint)
    proxy.inject(answer, times=2)
    fs = connect(proxy.options, endpoint_url=proxy.endpoint.replace("127.0.0.1", "localhost"))
    assert fs.read_bytes(f"s3://{name}/a") == b"content"
    assert proxy.requests[-1].headers["host"].startswith(f"{host}.localhost:")
    assert f"/{service}/aws4_request" in proxy.requests[-1].headers["authorization"]


def test_a_redirect_by_aws_changes_the_host_once_and_only_to_a_region(monkeypatch):
    urls, regions = [], ["eu-west-1", None, None, "evil.test/"]

    def send(_pool, request, _patience):
        urls.append(request.url)
        region = regions.pop(0)
        return (
            Response(301, {"x-amz-bucket-region": region}, b"")
            if region
            else Response(204, {}, b"")
        )

    monkeypatch.setattr(Pool, "send", send)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    backend = S3Backend("bucket", anonymous=True)
    backend.delete("a")
    backend.delete("a")
    with pytest.raises(OSError, match="HTTP 301"):
        backend.delete("a")
    assert (
        urls
        == ["https://bucket.s3.amazonaws.com/a"]
        + ["https://bucket.s3.eu-west-1.amazonaws.com/a"] * 3
    )


@pytest.mark.parametrize("transport", ["direct"])
@pytest.mark.parametrize("hours", [-30, 1])
def test_a_wrong_clock_is_corrected_once(fs, root, proxy, minio, bucket, monkeypatch, hours):
    minio.put(bucket, "a", b"content")
    clock = types.SimpleNamespace(time=lambda: time.time() + hours * 3600)
    monkeypatch.setattr(modfs_s3.direct, "time", clock)
    assert fs.stat(f"{root}/a").size == 7
    assert fs.read_bytes(f"{root}/a") == b"content"
    assert [seen.status for seen in proxy.requests] == [403, 200, 200]


@contextlib.contextmanager
def dead_endpoint(*, listening):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen(16)
        yield f"http://127.0.0.1:{dead.getsockname()[1]}"


def test_a_closed_port_is_named(connect, minio):
    with dead_endpoint(listening=False) as endpoint:
        fs = connect(minio.options, endpoint_url=endpoint, retries=1)
        words = f"Cannot reach {endpoint.removeprefix('http://')}.*check endpoint_url"
        assert_all_fail(every_call(fs, "s3://bucket")[:3], ConnectionRefusedError, words)


def test_a_silent_endpoint_gets_one_request_and_one_probe(fs, root, proxy, monkeypatch):
    monkeypatch.setattr(modfs_s3.bucket, "FIRST_ANSWER_SECONDS", 1)
    proxy.inject("stall", times=9)
    assert_all_fail([lambda: fs.listdir(root)], TimeoutError, "no answer in time")
    assert proxy.operations() == ["ListObjectsV2", "HeadObject"]


def test_a_silent_endpoint_is_not_sent_a_large_upload(fs, root, proxy, monkeypatch):
    monkeypatch.setattr(modfs_s3.bucket, "FIRST_ANSWER_SECONDS", 0.5)
    proxy.inject("stall", times=9)
    with pytest.raises(TimeoutError, match="no answer in time"):
        fs.write_bytes(f"{root}/a", bytes(2**21))
    assert proxy.operations() == ["HeadObject", "HeadObject"]


def test_an_upload_that_nobody_takes_times_out(minio, transport, tmp_path):
    (tmp_path / "large").write_bytes(bytes(2**25))
    with dead_endpoint(listening=True) as endpoint, open(tmp_path / "large", "rb") as source:
        options = {**minio.options, "endpoint_url": endpoint, "timeout": 0.5}
        backend = S3Backend("bucket", **options, transport=transport)
        backend._bucket._answered = True  # It was alive a moment ago.
        with pytest.raises(TimeoutError, match="no answer in time"):
            backend.write("a", source, WriteOptions(size=2**25))


def test_a_store_that_is_slow_to_list_is_not_taken_for_dead(fs, root, proxy, monkeypatch):
    monkeypatch.setattr(modfs_s3.bucket, "FIRST_ANSWER_SECONDS", 1)
    proxy.inject("stall")
    assert fs.listdir(root) == []
    assert proxy.operations()[:3] == ["ListObjectsV2", "HeadObject", "ListObjectsV2"]


def test_large_files_are_written_after_the_main_thread_has_ended(minio, root, transport, fs):
    options = {**minio.options, "transport": transport}
    code = f"""
import atexit, threading, warnings
atexit.register(lambda: fs.write_bytes("{root}/handler", b"h" * 2**21))
import modfs
fs = modfs.ModularFileSystem({{"s3": {options!r}}})
fs.listdir("{root}")
def save_late():
    threading.main_thread().join()
    fs.write_bytes("{root}/thread", b"t" * 2**21)
threading.Thread(target=save_late).start()
warnings.simplefilter("ignore", modfs.UnclosedWriterWarning)
forgotten = fs.open("{root}/forgotten", "wb")
forgotten.write(bytes(2**23 + 1))
"""
    run_python(code, {})
    assert fs.read_bytes(f"{root}/handler") == b"h" * 2**21
    assert fs.read_bytes(f"{root}/thread") == b"t" * 2**21


def test_a_writer_left_open_at_exit_leaves_no_parts(minio, root, transport, fs):
    options = {**minio.options, "transport": transport}
    code = f"""
import atexit, warnings
atexit.register(lambda: closed_late.close())
import modfs
warnings.simplefilter("ignore", modfs.UnclosedWriterWarning)
fs = modfs.ModularFileSystem({{"s3": {options!r}}})
forgotten, closed_late = fs.open("{root}/forgotten", "wb"), fs.open("{root}/late", "wb")
for file in (forgotten, closed_late):
    file.write(bytes(2**24 + 1))
"""
    run_python(code, {})
    assert fs.listdir(root) == ["late"]
    assert fs.stat(f"{root}/late").size == 2**24 + 1
    bucket, _, key = f"{root}/forgotten".removeprefix("s3://").partition("/")
    assert minio.unfinished_uploads(bucket, key) == []


def test_ctrl_c_ends_a_stalled_request(fs, root, proxy):
    fs.listdir(root)
    left = threading.Event()

    def interrupt(_seen):
        os.kill(os.getpid(), signal.SIGINT)
        left.wait(20)
        proxy.reset()

    proxy.inject(interrupt)
    with pytest.raises(KeyboardInterrupt):
        fs.listdir(root)
    assert proxy.faults() == [interrupt]
    left.set()
