"""Each script runs in its real shell."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from modfs.cli import completing
from tests.cli.running import fill, on_terminal
from tests.support.programs import require

NASTY = "odd $(touch pwned) `x` 'q' \"d\" a:b=c!*"
FILES = {"folder/inner.txt": b"", NASTY: b"", "pair (1)": b"", "pair&2": b"", "esc\x1b[2J": b""}
SET_UP = {
    "bash": (["--norc", "--noprofile", "-i"], 'eval "$(modfs completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload compinit; compinit -uD; eval "$(modfs completion zsh)"'),
}


@pytest.fixture
def offers(cli, monkeypatch):
    def complete(line):
        monkeypatch.setenv("_MODFS_COMPLETE", "zsh")
        monkeypatch.setenv("COMP_LINE", line)
        outcome = cli()
        assert (outcome.status, outcome.err) == (0, "")
        return [line.split("\t")[1] or "<local>" for line in outcome.lines]

    return complete


@pytest.fixture
def shell_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    fill(".", {"local-file": b""})


def test_commands_options_choices_and_schemes_complete(offers):
    assert offers("modfs s") == ["sync", "stat"]
    assert offers("modfs sync --del") == ["--delete"]
    assert offers("modfs sync --links f") == offers("modfs sync --links=f") == ["follow"]
    assert offers("modfs plugins me")[0] == "mem"
    assert "sftp://" in offers("modfs ls sf")


def test_a_local_name_comes_before_a_scheme(offers):
    fill(".", {"sftp-notes": b""})
    assert offers("modfs ls sf") == offers("modfs ls ") == offers("modfs ls ./x") == ["<local>"]


def test_remote_paths_complete_in_any_argument(offers, volume):
    fill(volume, FILES)
    assert offers(f"modfs cp -r x {volume}/fo") == [f"{volume}/folder/"]
    assert offers(f"modfs ls {volume}/pair\\ ") == [f"{volume}/pair (1)"]
    assert offers(f"modfs ls '{volume}/odd $(") == [f"{volume}/{NASTY}"]
    assert offers(f"modfs ls {volume}/esc") == []
    assert offers(f"modfs ls {volume}/absent/") == offers("modfs ls nosuch://a/") == []


def test_a_silent_server_gives_no_offer_and_half_a_host_no_request(offers, monkeypatch):
    monkeypatch.setattr(completing, "PATIENCE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MODFS_S3_RETRIES", "0")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        for scheme in ("http", "sftp", "ftp"):
            assert offers(f"modfs ls {scheme}://127.0.0.1:{silent.getsockname()[1]}") == []
        with pytest.raises(BlockingIOError):
            silent.accept()
        assert offers("modfs ls s3://bucket/") == offers("modfs ls s3://buck") == []


def test_half_a_buckets_name_is_completed(offers, bucket):
    (offer,) = offers(f"modfs rb {bucket[:-1]}")
    assert f"{bucket}/" in offer


@pytest.mark.parametrize("shell", SET_UP)
def test_tab_completes_in_a_real_shell(shell, bucket, shell_environment):
    fill(bucket, FILES)
    expected = {
        f"ls {bucket}/fo\t\t": ["ls", f"{bucket}/folder/inner.txt"],
        f"cat {bucket}/od\tnext": ["cat", f"{bucket}/{NASTY}", "next"],
        f"cat '{bucket}/od\t": ["cat", f"{bucket}/{NASTY}"],
        f'cat "{bucket}/od\t': ["cat", f"{bucket}/{NASTY}"],
        "sy\tloc\t--links=f\t": ["sync", "local-file", "--links=follow"],
    }
    options, set_up = SET_UP[shell]
    with on_terminal([require(shell), *options]) as terminal:
        # Completion asks the program, and Enter then runs this function.
        record = "modfs() { printf '%s\\0' \"$@\" > words; echo ran-$((++runs)); }"
        terminal.type(f"bindkey -e; {set_up}; {record}; modfs\n")
        terminal.wait_for("ran-1")
        for run, (keys, words) in enumerate(expected.items(), start=2):
            terminal.type(f"modfs {keys}\n")
            terminal.wait_for(f"ran-{run}")
            assert Path("words").read_text().split("\0")[:-1] == words
    assert not os.path.exists("pwned")


def test_fish_completes(bucket, shell_environment):
    fill(bucket, FILES)
    lines = [f"modfs ls {bucket}/fo", f"modfs ls {bucket}/od", "modfs cp loc", "modfs cp --links=f"]
    asks = "; ".join(f"complete -C {shlex.quote(line)}" for line in lines)
    command = [require("fish"), "--no-config", "-c", f"modfs completion fish | source; {asks}"]
    answers = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [line.split("\t")[0] for line in answers.splitlines()] == [
        f"{bucket}/folder/",
        f"{bucket}/{NASTY}",
        "local-file",
        "--links=follow",
    ]
