"""Options for one run, rclone's remotes, and mistakes in the configuration file."""

import tomllib

import pytest

from tests.cli.running import TREE, contents, fill
from tests.support.programs import free_port


@pytest.fixture
def keys(minio, monkeypatch):
    """Keys in the environment, and an endpoint at which nothing listens."""
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MODFS_S3_RETRIES", "0")
    return f"s3://{minio.new_bucket()}"


def test_flags_go_before_or_after_the_command(cli, minio, keys):
    fill("data")
    assert cli("--endpoint-url", minio.endpoint, "sync", "data", keys).status == 0
    assert len(cli("ls", "-r", keys, f"--endpoint-url={minio.endpoint}").lines) >= 4
    assert cli("cat", "-o", f"S3.endpoint-url={minio.endpoint}", f"{keys}/a.txt").out == b"alpha"
    refused = cli("ls", keys, "--endpoint-url", minio.endpoint, "--no-sign-request")
    assert "denied" in refused.only_message().lower()


def test_a_failed_connection_names_the_endpoint_in_force(cli, keys, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    assert address in cli("ls", keys, "--endpoint-url", f"http://{address}").only_message()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    (row,) = (line for line in cli("plugins", "s3").lines if "endpoint_url" in line)
    assert row.split()[1:3] == [f"http://{address}", "AWS_ENDPOINT_URL"]


def test_a_profile_beats_configured_keys(cli, minio, bucket, configure, tmp_path, monkeypatch):
    key, secret = minio.env["AWS_ACCESS_KEY_ID"], minio.env["AWS_SECRET_ACCESS_KEY"]
    (tmp_path / "aws").write_text(
        f"[work]\naws_access_key_id={key}\naws_secret_access_key={secret}"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
    configure('[s3]\naccess_key_id = "wrong"\nsecret_access_key = "also wrong"')
    assert cli("ls", bucket).status == 1
    assert cli("ls", bucket, "--profile", "work").status == 0


def test_a_storage_class_goes_to_the_destination(cli, minio, bucket, configure):
    configure('[cold]\nplugin = "s3"')
    fill(bucket, {"a": b"1"})
    name = bucket.removeprefix("s3://")
    arguments = f"{bucket}/a", f"cold://{name}/b", "--storage-class", "reduced_redundancy"
    assert cli("cp", *arguments).status == 0
    assert minio.client.head_object(Bucket=name, Key="b")["StorageClass"] == "REDUCED_REDUNDANCY"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "hunter2", "."], "write SCHEME.OPTION=VALUE"),
        (["-o", "s3.profil=a", "."], "the command line: s3 has no option 'profil'"),
        (["-o", "s4.profile=a", "."], "s4"),
        (["--profile", "", "."], "is empty"),
        (["--region", "eu-west-1", "mem://a"], "--region does not apply to mem://"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(cli, arguments, cause):
    message = cli("ls", *arguments).only_message(2)
    assert cause in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("span", "expected"),
    [("0-1", b"al"), ("3-", b"ha"), ("-2", b"ha"), ("bytes=4-1K", b"a"), ("-1M", b"alpha")],
)
def test_cat_takes_a_range(cli, root, span, expected):
    fill(root)
    assert cli("cat", "--range", span, f"{root}/a.txt") == (0, expected, "")


def test_a_range_that_holds_nothing_is_an_error(cli):
    fill(".")
    assert "past the file's 5 bytes" in cli("cat", "--range=5-", "a.txt").only_message()
    assert "ends before" in cli("cat", "--range=3-2", "a.txt").only_message(2)


@pytest.mark.parametrize(
    ("line", "shown", "cause"),
    [
        ("profile = “work”", "profile = “work”", "curly"),
        (r'ca_bundle = "C:\Users\me"', r'ca_bundle = "C:\Users\me"', "single quotes"),
        ("secret_access_key = hunter2", "secret_access_key = ***", "needs quotes"),
        ('passphrase = "hunter2', "passphrase = ***", "closing quote"),
        ("endpoint_url = https://me:hunter2@host", "https://me:***@host", "needs quotes"),
        ("hunter2+hunter2=", ": ***", ""),
        ("anonymous = True", "anonymous = True", "lower case"),
        ("region: eu", "region: eu", "Write ="),
        ("[s3]", "[s3]", "twice"),
    ],
)
def test_a_mistake_in_the_file_shows_its_line_and_cause(cli, configure, line, shown, cause):
    configure(f"[s3]\n{line}\n")
    message = cli("ls", ".").only_message()
    assert all(text in message for text in ("line 2", shown, cause))
    assert "hunter2" not in message


def test_rclones_remotes_become_schemes_that_work(cli, minio, configure, tmp_path, monkeypatch):
    (tmp_path / "rclone.conf").write_text(
        f"""
        [My Store]
        type = s3
        provider = Minio
        access_key_id = {minio.env["AWS_ACCESS_KEY_ID"]}
        secret_access_key = {minio.env["AWS_SECRET_ACCESS_KEY"]}
        endpoint = {minio.endpoint}
        chunk_size = 64M

        [sftp]
        type = sftp
        host = example.invalid
        user = me
        pass = obscured%value

        [vault]
        type = crypt
        password = obscured%value

        [wasabi]
        type = s3
        provider = Wasabi
        """.replace("\n", "\r\n"),
        encoding="utf-8-sig",
    )
    monkeypatch.setenv("RCLONE_CONFIG", str(tmp_path / "rclone.conf"))
    imported = cli("config", "import", "rclone")
    assert list(tomllib.loads(imported.out.decode())) == ["my-store", "sftp-remote"]
    for named in ("chunk_size has no", "pass is obscured", "vault: left out", "wasabi: left out"):
        assert named in imported.err
    assert "obscured%value" not in imported.err + imported.out.decode()
    configure(imported.out.decode())
    fill("data")
    assert cli("sync", "data", root := f"my-store://{minio.new_bucket()}").status == 0
    assert contents(root) == TREE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"RCLONE_ENCRYPT_V0:\nabc", "rclone config show"),
        (b"key = hunter2", "Line 1"),
        (b"", "no remote"),
    ],
)
def test_what_is_no_rclone_configuration_says_so(cli, text, cause):
    message = cli("config", "import", "rclone", "-", stdin=text).only_message()
    assert cause in message
    assert "hunter2" not in message
