import pathlib

import pytest

import modfs
from modfs.host import uri
from modfs.redaction import redact


def split(text):
    return uri.split(text, {"s3", "file", "data"}.__contains__, {"s3", "file"}.__contains__)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("S3://Bucket/Key", ("s3", "Bucket", "Key")),
        ("s3://b", ("s3", "b", "")),
        ("s3://b//a/../%20 #?x::y\n", ("s3", "b", "/a/../%20 #?x::y\n")),
        ("https://host?x=/1", ("https", "host", "?x=/1")),
        ("my_backup://b/k", ("my_backup", "b", "k")),
        ("file:///a%20b/c#d", ("file", "", "a b/c#d")),
        ("/a%20b//./c/../d/", ("file", "", "a%20b/c/../d/")),
        ("/a/s3://b", ("file", "", "a/s3:/b")),
        ("/", ("file", "", "")),
        ("/.hidden/.", ("file", "", ".hidden/")),
    ],
)
def test_a_uri_splits_into_scheme_authority_and_a_literal_path(text, parts):
    assert split(text) == parts


@pytest.mark.parametrize("text", ["./s3:/b/k", "12:30.log", "note:/x", "data:x", "~x"])
def test_a_colon_does_not_make_a_local_name_a_uri(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert split(text) == ("file", "", f"{tmp_path}/{text.removeprefix('./')}"[1:])


@pytest.mark.parametrize(
    "text", ["s3:/b/k", "S3:", "://b", " s3://b/k", "simplecache::s3://b", "", "a\0b", "file://"]
)
def test_a_malformed_uri_is_refused(text):
    with pytest.raises(modfs.InvalidURIError):
        split(text)


def test_a_uri_that_went_through_pathlib_creates_no_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(modfs.InvalidURIError, match="pathlib"):
        modfs.write_bytes(pathlib.Path("s3://bucket/key"), b"x")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("folder", ["s3:bucket", "backup:bucket", "~"])
def test_another_tools_spelling_of_a_place_creates_no_local_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fs = modfs.ModularFileSystem({"backup": {"plugin": "mem"}})
    with pytest.raises(modfs.InvalidURIError, match=r"put \./ before"):
        fs.write_bytes(f"{folder}/key", b"x")
    assert list(tmp_path.iterdir()) == []
    fs.write_bytes(f"./{folder}/key", b"local")
    assert [fs.read_bytes(f"{name}/key") for name in fs.listdir()] == [b"local"]


def test_as_uri_of_an_awkward_name_reopens_and_lists_alike(tmp_path):
    file = tmp_path / "a b%20#?é\udcff"
    file.write_bytes(b"x")
    assert modfs.read_bytes(file.as_uri()) == b"x"
    assert [(e.path, e.name) for e in modfs.scandir(tmp_path.as_uri())] == [
        (file.as_uri(), file.name)
    ]


@pytest.mark.parametrize(
    ("base", "joined"),
    [("s3://b", "s3://b/x"), ("s3://b/a//", "s3://b/a//x"), ("mem://", "mem:///x"), (".", "./x")],
)
def test_join_adds_one_slash_where_there_is_none(base, joined):
    assert modfs.join(base, "x") == joined


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ftp://me:p@ss@host/a@b", "ftp://me:***@host/a@b"),
        (
            "https://h/a?X-Amz-Signature=f00&n=1&e=&b64==",
            "https://h/a?X-Amz-Signature=***&n=***&e=&***",
        ),
        ("see https://h/a?hunter2: it failed", "see https://h/a?***: it failed"),
        ("https://h/a?x=1#id_token=hunter2", "https://h/a?x=***#id_token=***"),
        ("https://hunter2@h/a", "https://***@h/a"),
        ("https://hunter2:@h/a", "https://***:@h/a"),
        ("https://hunter2:x-oauth-basic@h/a", "https://***:***@h/a"),
        ("htps://ghp_Hunter2@h/a?code=1", "htps://***@h/a?code=***"),
        ("http:/me:hunter2@h/a", "http:/me:***@h/a"),
        ("http//me:hunter2@h/a?code=1", "http//me:***@h/a?code=***"),
        ("zip://https://h/a.zip?code=1", "zip://https://h/a.zip?code=***"),
        ("modfs://https/me:hunter2@h/a?code=1", "modfs://https/me:***@h/a?code=***"),
        ("/data/12:30@home/a?b=c", "/data/12:30@home/a?b=c"),
        ("s3://b/me@example.com/a?b=c&d", "s3://b/me@example.com/a?b=c&d"),
        ("sftp://me@host:22/a:b@c", "sftp://me@host:22/a:b@c"),
        ("s3://KEY:se/cr+et@bucket/a@b", "s3://KEY:***@bucket/a@b"),
        ("s3://KEY:/secret@bucket/a", "s3://KEY:***@bucket/a"),
        ("s3://KEY:12/secret@bucket/a", "s3://KEY:***@bucket/a"),
        ("http://host:8080/@scope/a", "http://host:8080/@scope/a"),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        ("s3://b/a?versionId=1", "s3://b/a?versionId=1"),
    ],
)
def test_only_secrets_are_masked_in_a_shown_uri(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize("start", ["http:/", "http:", "ht tp://", "://", "htps://"])
@pytest.mark.parametrize("rest", ["me:hunter2@h/a", "Hunter2@h/a", "h/a?code=x hunter2"])
def test_a_mistyped_uri_is_refused_without_its_secret(start, rest):
    with pytest.raises((modfs.InvalidURIError, modfs.UnknownSchemeError)) as caught:
        modfs.stat(start + rest)
    assert "hunter2" not in str(caught.value).lower()


def test_a_name_on_a_scheme_that_lists_has_no_query(tmp_path):
    fs = modfs.ModularFileSystem({"named": {"plugin": "mem"}})
    with pytest.raises(FileNotFoundError) as caught:
        fs.stat("named://volume/a?b=c")
    assert caught.value.filename == "named://volume/a?b=c"
