"""The direct transport must address and sign exactly as botocore does. Nothing here is sent."""

import calendar
import functools
import io
import time

import botocore.session
import pytest
from botocore.config import Config
from hypothesis import given, settings
from hypothesis import strategies as st

from modfs_s3.addressing import address_of, is_ordinary
from modfs_s3.direct import DirectTransport
from modfs_s3.payloads import Payload
from modfs_s3.settings import Keys, Settings, resolve
from modfs_s3.transport import Request, query_string

SESSION = botocore.session.Session()
REGIONS = [None, "us-east-1", "eu-west-3", "cn-north-1", "us-gov-west-1", "ap-southeast-7"]
ENDPOINTS = [
    None,
    "http://127.0.0.1:9000",
    "http://[::1]:9000",
    "http://store.test",
    "https://store.test:8443/base/path",
]
STYLES = [None, "path", "virtual"]
BUCKETS = [
    "bucket",
    "with.dots",
    "Old_Style",
    "ab",
    "a" * 63,
    "a" * 64,
    "1.2.3.4",
    "x-1.y2z",
    "a--b",
]
KEYS = Keys("made-up-key", "made/up+secret")

keys = st.text(min_size=1, max_size=40) | st.lists(
    st.sampled_from([*"/+ %?#&=~*é\n", "..", ".", "a", "%2F"]), min_size=1
).map("".join)
values = st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=20).map(str.strip)


class NotSentError(Exception):
    pass


def refuse_to_send(request, **_):
    raise NotSentError(request)


def new_client(session, **arguments):
    client = session.create_client("s3", **arguments)
    client.meta.events.register("before-send", refuse_to_send)
    return client


@functools.cache
def client_for(given_settings):
    style = given_settings.addressing_style
    return new_client(
        SESSION,
        endpoint_url=given_settings.endpoint_url,
        region_name=given_settings.region,
        aws_access_key_id=given_settings.keys.access_key,
        aws_secret_access_key=given_settings.keys.secret_key,
        aws_session_token=given_settings.keys.token,
        config=Config(
            s3={"addressing_style": style} if style else None,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            ignore_configured_endpoint_urls=True,
            retries={"total_max_attempts": 1},
        ),
    )


def prepared_by(method, **parameters):
    with pytest.raises(NotSentError) as stopped:
        method(**parameters)
    return stopped.value.args[0]


def assert_alike(theirs, request, bucket, chosen):
    moment = time.strptime(theirs.headers["X-Amz-Date"].decode(), "%Y%m%dT%H%M%SZ")
    url, headers = DirectTransport(bucket, chosen).prepare(
        request, address_of(bucket, chosen), calendar.timegm(moment)
    )
    their_base, _, their_query = theirs.url.partition("?")
    base, _, query = url.partition("?")
    assert base == their_base
    assert sorted(query.split("&")) == sorted(their_query.split("&"))
    assert headers["authorization"] == theirs.headers["Authorization"].decode()


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@pytest.mark.parametrize("style", STYLES)
def test_every_kind_of_bucket_has_botocores_address(endpoint, style):
    for region in REGIONS if endpoint is None else [None, "auto"]:
        chosen = Settings(endpoint, region, style, keys=KEYS)
        client = client_for(chosen)
        for bucket in BUCKETS:
            assert is_ordinary(bucket, chosen)
            if (
                bucket in ("with.dots", "x-1.y2z")
                and style == "virtual"
                and endpoint in ENDPOINTS[1:3]
            ):
                # botocore puts this name before the IP address, which gives no host at all.
                assert address_of(bucket, chosen).origin == endpoint
                continue
            theirs = prepared_by(client.head_object, Bucket=bucket, Key="k")
            assert_alike(theirs, Request("HeadObject", "k", {}), bucket, chosen)
            theirs = prepared_by(client.list_objects_v2, Bucket=bucket)
            query = query_string({"list-type": 2, "encoding-type": "url"})
            assert_alike(theirs, Request("ListObjectsV2", None, {}, query), bucket, chosen)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    chosen=st.builds(
        Settings,
        st.sampled_from([None, "http://127.0.0.1:9000"]),
        st.sampled_from(REGIONS[:3]),
        st.sampled_from(STYLES[:2]),
        keys=st.sampled_from([KEYS, KEYS._replace(token="made+up/token==")]),
    ),
    key=keys,
    cursor=keys,
    value=values,
    data=st.binary(max_size=50),
)
def test_generated_requests_have_botocores_url_and_signature(chosen, key, cursor, value, data):
    client = client_for(chosen)
    theirs = prepared_by(client.get_object, Bucket="bucket", Key=key, Range="bytes=1-2")
    assert_alike(theirs, Request("GetObject", key, {"range": "bytes=1-2"}), "bucket", chosen)

    theirs = prepared_by(
        client.list_objects_v2, Bucket="bucket", Prefix=key, ContinuationToken=cursor
    )
    query = {"list-type": 2, "encoding-type": "url", "prefix": key, "continuation-token": cursor}
    assert_alike(theirs, Request("ListObjectsV2", None, {}, query_string(query)), "bucket", chosen)

    payload = Payload(io.BytesIO(data), len(data), None, signed=False)
    headers = payload.checksum_headers(["md5"])
    common = {"Bucket": "bucket", "Key": key, "Body": data, "ContentMD5": headers["content-md5"]}
    theirs = prepared_by(client.put_object, **common, Metadata={"note": value})
    ours = Request("PutObject", key, {**headers, "x-amz-meta-note": value}, "", data)
    assert_alike(theirs, ours, "bucket", chosen)

    theirs = prepared_by(client.upload_part, **common, UploadId=cursor, PartNumber=7)
    query = query_string({"uploadId": cursor, "partNumber": 7})
    assert_alike(theirs, Request("UploadPart", key, headers, query, data), "bucket", chosen)


CONFIG = """
[default]
region = eu-west-1
[profile work]
region = ap-south-1
s3 =
  addressing_style = path
[profile local]
endpoint_url = http://profile.test:9000
[profile by-service]
endpoint_url = http://profile.test:9000
services = mine
[profile ignoring]
endpoint_url = http://profile.test:9000
ignore_configured_endpoint_urls = true
[profile accelerated]
s3 =
  use_accelerate_endpoint = true
[profile dual]
use_dualstack_endpoint = true
[services mine]
s3 =
  endpoint_url = http://service.test
"""
CREDENTIALS = "".join(
    f"[{name}]\naws_access_key_id = {name}-key\naws_secret_access_key = {name}-secret\n"
    for name in ["default", "work", "local", "by-service", "ignoring"]
)
ENVIRONMENT_KEYS = {"AWS_ACCESS_KEY_ID": "env-key", "AWS_SECRET_ACCESS_KEY": "env-secret"}


@pytest.fixture(params=["\n", "\r\n"], ids=["lf", "crlf"])
def aws_files(request, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    for variable, text in {
        "AWS_CONFIG_FILE": CONFIG,
        "AWS_SHARED_CREDENTIALS_FILE": CREDENTIALS,
    }.items():
        (tmp_path / variable).write_text(text, newline=request.param)
        monkeypatch.setenv(variable, str(tmp_path / variable))


@pytest.mark.usefixtures("aws_files")
@pytest.mark.parametrize(
    ("profile", "variables"),
    [
        (None, {}),
        (None, {**ENVIRONMENT_KEYS, "AWS_SESSION_TOKEN": "token"}),
        (None, {**ENVIRONMENT_KEYS, "AWS_PROFILE": "work"}),
        (None, {"AWS_PROFILE": "work", "AWS_DEFAULT_REGION": "sa-east-1"}),
        ("work", ENVIRONMENT_KEYS),
        ("local", {}),
        ("local", {"AWS_ENDPOINT_URL": "http://env.test/"}),
        ("local", {"AWS_ENDPOINT_URL": "http://env.test", "AWS_ENDPOINT_URL_S3": "http://s3.test"}),
        ("local", {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}),
        ("by-service", {}),
        ("ignoring", {}),
    ],
)
def test_the_environment_and_files_resolve_as_in_botocore(profile, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    session = botocore.session.Session(profile=profile)
    session.register_component("data_loader", SESSION.get_component("data_loader"))
    theirs = prepared_by(new_client(session).head_object, Bucket="bucket", Key="k")
    chosen = resolve(Settings(profile=profile))
    assert is_ordinary("bucket", chosen)
    assert_alike(theirs, Request("HeadObject", "k", {}), "bucket", chosen)


@pytest.mark.usefixtures("aws_files")
@pytest.mark.parametrize(
    ("bucket", "options", "variables"),
    [
        ("bucket", {"profile": "accelerated"}, {}),
        ("bucket", {"profile": "dual"}, {}),
        ("bucket", {}, {"AWS_USE_FIPS_ENDPOINT": "true"}),
        ("bucket", {"region": "us-iso-east-1"}, {}),
        ("bucket", {"region": "eusc-de-east-1"}, {}),
        ("bucket", {"region": "fips-us-east-1"}, {}),
        ("bucket--usw2-az1--x-s3", {}, {}),
        ("arn:aws:s3:us-west-2:123456789012:accesspoint:mine", {}, {}),
    ],
)
def test_what_only_botocore_can_address_is_left_to_it(bucket, options, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert not is_ordinary(bucket, resolve(Settings(**options)))
