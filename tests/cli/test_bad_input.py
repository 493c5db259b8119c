"""Bad input gets one clear line and loses nothing."""

import errno
import os
import resource
import shlex
from pathlib import Path

import pytest

from modfs import ModularFileSystem
from modfs.cli.app import COMMANDS, modfs
from modfs.cli.session import Session
from tests.cli.running import TREE, contents, fill, process
from tests.support.programs import free_port


def test_an_unknown_scheme_says_which_exist(cli):
    message = cli("ls", "s4://bucket/key").only_message()
    assert message.startswith("modfs: s4://bucket/key: ")
    assert {"file,", "mem,", "s3,"} <= set(message.split())


@pytest.mark.parametrize("uri", ["s3:/bucket/key", "://bucket", "s3://", " s3://bucket/key"])
def test_a_malformed_uri_is_not_taken_for_a_local_path(cli, uri):
    fill("src")
    assert "Unexpected" not in cli("sync", "src", uri).only_message()
    assert os.listdir() == ["src"]


@pytest.mark.parametrize(
    "command",
    ["ls {}", "cat {}/k", "du {}", "rm {}/k", "mv src/a.txt {}/k", "sync {} src --delete"],
)
def test_a_missing_bucket_is_named(cli, bucket, command):
    fill("src")
    message = cli(*command.format("s3://no-such-bucket").split()).only_message()
    assert "no-such-bucket does not exist" in message
    assert contents("src") == TREE


def test_wrong_credentials_are_named_and_not_shown(cli, bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret-4711")
    fill("src")
    for command in (["ls", bucket], ["sync", bucket, "src", "--delete"]):
        message = cli(*command).only_message()
        assert bucket in message
        assert "secret" in message.lower() or "credentials" in message.lower()
        assert "4711" not in cli("--debug", *command).err
    assert contents("src") == TREE


def test_absent_credentials_say_how_to_give_them(cli, bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "AWS_ACCESS_KEY_ID" in cli("ls", bucket).only_message()


def test_an_endpoint_that_is_down_is_named(cli, bucket, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("MODFS_S3_RETRIES", "1")
    fill("src")
    assert address in cli("ls", bucket).only_message()
    assert address in cli("sync", "src", bucket).only_message()


def test_a_full_disk_says_so_and_keeps_the_old_file(cli, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill(".", {"new": b"new", "old": b"old"})
    monkeypatch.setattr(os, "fsync", fail)
    monkeypatch.setattr(os, "fdatasync", fail, raising=False)
    message = cli("cp", "new", "old").only_message()
    assert "No space left on device. Free some space" in message
    assert contents(".") == {"new": b"new", "old": b"old"}


def test_a_write_that_the_kernel_cuts_short_keeps_the_old_file():
    files = {"new": bytes(2**21), "old": b"old"}
    fill(".", files)
    limit = (2**20, 2**20)
    outcome = process(
        "cp", "new", "old", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "File too large" in outcome.only_message()
    assert contents(".") == files


def test_a_wrong_key_in_the_configuration_gets_a_suggestion(cli, configure):
    configure('[s3]\nendpoint_ulr = "http://127.0.0.1:9"\n')
    message = cli("ls", "s3://bucket").only_message()
    assert all(word in message for word in ("endpoint_ulr", "endpoint_url", "config.toml"))


def test_bad_toml_gives_the_line_and_not_its_secret(cli, configure):
    configure("[s3]\n\nsecret_access_key = hunter2\n")
    message = cli("ls", "s3://bucket").only_message()
    assert "config.toml" in message
    assert "line 3" in message
    assert "hunter2" not in cli("ls", "--debug", "s3://bucket").err


@pytest.mark.parametrize(
    "command",
    ["ls {}", "cat {}", "cp {} x", "--debug stat {}", "sync a b {}", "{}", "cp --bwlimit {} a b"],
)
def test_a_password_in_a_uri_is_never_shown(cli, command):
    outcome = cli(*command.format("nosuch://me:hunter2@host/f?token=hunter2").split())
    assert outcome.status in (1, 2)
    assert "me:***@host" in outcome.err
    assert "hunter2" not in outcome.err


def test_a_message_shows_escape_codes_as_text(cli):
    assert r"\x1b[2J\n\xff: No such file" in cli("cat", "\x1b[2J\n\udcff").only_message()


def test_only_debug_shows_a_traceback_even_of_a_bug(cli, monkeypatch):
    monkeypatch.setattr(ModularFileSystem, "stat", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in cli("stat", "x").only_message()
    for command in (["--debug", "stat", "x"], ["stat", "x", "--debug"]):
        assert "Traceback (most recent call last)" in cli(*command).err


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("snyc a b", "Did you mean sync?"),
        ("sync a b --delte", "--delete"),
        ("sync a", "DST"),
        ("cp a", "destination"),
        ("rm", "URI"),
        ("sync a b --jobs 0", "--jobs"),
        ("sync a b --jobs", "modfs sync --help"),
        ("sync a b --max-delete -1", "--max-delete"),
        ("sync a b --bwlimit fast", "20M"),
        ("sync a b --bwlimit 0", "at least"),
        ("sync a b --links copy", "follow"),
        ("sync a b -q -v", "--quiet"),
        ("sync a b --processes 2 --dask x", "one of"),
        ("sync - b", "Use cp"),
        ("mv a -", "Use cp"),
        ("cp - a b/", "only source"),
        ("cp a - --json", "--json"),
        ("cp - a --exclude x", "--exclude"),
        ("cp a b --size-hint 1G", "standard input"),
        ("ls -0 -l", "--null"),
        ("sync . b --exclude [", "can match nothing"),
        ("sync . b --exclude !", "can match nothing"),
        ("sync . b --exclude a\\", "can match nothing"),
        ("sync . b --exclude [z-a]", "can match nothing"),
        ("sync . b --exclude /", "write * for everything"),
        ("sync . b --include=", "empty"),
    ],
)
def test_wrong_usage_exits_2_with_one_line(cli, command, hint):
    assert hint in cli(*command.split()).only_message(status=2)
    assert os.listdir() == []


def test_no_arguments_show_the_help_and_exit_2(cli):
    outcome = cli()
    assert (outcome.status, outcome.err.startswith("Usage: modfs")) == (2, True)


def test_version_is_the_distributions(cli):
    from importlib.metadata import version

    assert cli("--version") == (0, f"modfs {version('modfs')}\n".encode(), "")


def parse(line):
    """Check an example's options against its command, without running it."""
    words = shlex.shlex(line[line.index("modfs ") :], posix=True, punctuation_chars="|>)")
    words.whitespace_split = True
    _, name, *rest = words
    ends = [index for index, word in enumerate(rest) if word in ("|", ">", ")")]
    context = modfs.make_context("modfs", [name], obj=Session())
    arguments = [word for word in rest[: min(ends, default=None)] if word != "--help"]
    if "--help" not in rest:
        modfs.get_command(context, name).make_context(name, arguments, parent=context)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_examples_that_parse(cli, command):
    outcome = cli(command, "--help")
    examples = outcome.lines[outcome.lines.index("Examples:") + 1 :]
    assert (outcome.status, bool(examples)) == (0, True)
    for example in examples:
        parse(example.replace(')"', " )"))


def test_the_manual_names_every_option():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    context = modfs.make_context("modfs", ["ls"], obj=Session())
    commands = [modfs, *(modfs.get_command(context, name) for name in COMMANDS)]
    flags = {flag for c in commands for p in c.params for flag in p.opts if flag.startswith("--")}
    assert {flag for flag in flags if flag not in manual} == set()
