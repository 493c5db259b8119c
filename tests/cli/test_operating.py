"""check, undo, find and watch, and the options that choose files, at the shell."""

import os
import signal

import pytest

from modfs import transfer
from tests.cli.running import MODFS, TREE, contents, fill, started, wait_until


def test_check_tells_by_its_status_and_names_each_difference(cli, root):
    fill("data")
    fill(root)
    equal = cli("check", "data", root)
    assert (equal.status, equal.out, equal.err) == (0, b"", "Equal: 4 files compared\n")
    fill(root, {"a.txt": b"ALPHA", "more": b""})
    fill("data", {"new": b""})
    found = cli("check", "data", root)
    assert sorted(found.lines) == [
        f"different  {root}/a.txt  (content differs)",
        f"extra      {root}/more",
        f"missing    {root}/new",
    ]
    assert (found.status, found.err) == (
        1,
        "Not equal: 3 the same, 1 different, 1 missing, 1 extra\n",
    )
    assert cli("check", "-q", "data", root) == (1, b"", "")
    assert cli("check", "--json", "data", root).records[-1]["equal"] is False


def test_undo_lists_previews_and_takes_back(cli):
    fill("data", {"a.txt": b"new"})
    fill("mirror")
    done = cli("sync", "data", "mirror", "--delete", "--backup-dir", "my backups", "--json")
    run = done.records[-1]["backup_run"]
    assert f"modfs undo 'my backups' --run {run}" in done.err
    (line,) = cli("undo", "my backups", "--list").lines
    assert line.startswith(run)
    assert line.endswith("(1 replaced, 3 deleted)")
    assert cli("undo", "my backups", "--list", "--json").records[0]["id"] == run
    assert "would copy" in cli("undo", "my backups", "-n").out.decode()
    assert contents("mirror") == {"a.txt": b"new"}
    assert "4 files restored" in cli("undo", "my backups").err
    assert contents("mirror") == TREE
    assert "No run is recorded here" in cli("undo", "data").only_message()
    assert "undo --list" in cli("undo", "my backups", "--run", "1999").only_message()


def test_rm_takes_filters_and_a_backup_folder(cli):
    fill("data")
    os.utime("data/sub/c.txt", (0, 1000))
    assert cli("rm", "-r", "data", "--older", "30d").err.startswith("1 file deleted")
    assert "Add -r" in cli("rm", "data", "--backup-dir", "b").only_message()
    assert cli("rm", "-rf", "data", "absent", "--backup-dir", "b").status == 0
    assert not os.path.exists("data")
    assert cli("undo", "b").status == 0
    assert sorted(contents("data")) == ["a.txt", "b.bin", "sub/deep/d"]


def test_find_streams_whole_uris(cli, root):
    fill(root)
    assert sorted(cli("find", root, "--name", "*.txt").lines) == [
        f"{root}/a.txt",
        f"{root}/sub/c.txt",
    ]
    assert cli("find", root, "--larger", "6", "-0").out == f"{root}/b.bin\0".encode()
    assert sorted(cli("find", root, "--type", "d").lines) == [f"{root}/sub", f"{root}/sub/deep"]
    assert len(cli("find", root, "--newer", "1h", "--json").records) == 4
    assert cli("find", f"{root}/a.txt", "--larger", "0").lines == [f"{root}/a.txt"]
    assert cli("find", root, "--older", "yesterday") == (0, b"", "")
    assert "Braces are literal" in cli("find", root, "--name", "*.{txt,bin}").err
    assert "has no unit" in cli("find", root, "--older", "30").only_message(2)
    assert "No such file" in cli("find", f"{root}/none").only_message()


def test_names_come_from_a_file_or_from_standard_input(cli, root):
    fill("data")
    fill(".", {"list.csv": "a.txt\r\n".encode("utf-8-sig")})
    assert cli("cp", "--files-from", "list.csv", "data", f"{root}/").status == 0
    outcome = cli("sync", "--files-from", "-", "data", root, stdin=b"sub/c.txt\0lost\0")
    assert outcome.status == 1
    assert "data/lost: No such file" in outcome.err
    assert sorted(contents(root)) == ["a.txt", "sub/c.txt"]
    assert "whole source" in cli("sync", "--files-from=-", "--delete", "data", root).only_message(2)


@pytest.mark.parametrize("flag", ["--no-clobber", "--backup-dir=b", "--larger=0"])
def test_a_stream_refuses_what_it_cannot_honour(cli, flag):
    assert "does not go with standard" in cli("cp", flag, "-", "f", stdin=b"1").only_message(2)


def test_no_only_copy_goes_into_memory_that_ends_with_the_command(cli, volume):
    fill("data")
    for command in (["mv", "data", volume], ["rm", "-r", "data", "--backup-dir", volume]):
        assert "lost when this command ends" in cli(*command).only_message()
    assert contents("data") == TREE


def test_a_quiet_dry_run_still_says_that_it_was_one(cli):
    fill("data")
    assert cli("cp", "-nq", "data/a.txt", "b") == (0, b"", "Dry run, nothing was changed\n")


def test_a_watch_makes_a_last_pass_on_sigterm():
    fill("data")
    with started([*MODFS, "sync", "--watch", "--delete", "data", "mirror"]) as child:
        wait_until(lambda: os.path.exists("mirror/sub/deep/d"), child)
        fill("data", {"last": b"minute"})
        os.remove("data/a.txt")
        child.send_signal(signal.SIGTERM)
        assert child.wait(60) == 0
    assert contents("mirror") == contents("data")


def test_braces_are_said_to_be_literal_in_a_name_and_in_a_filter(cli):
    fill("data")
    assert "Braces are literal" in cli("cp", "data/{a,b}.txt", "out/").only_message()
    for option in ("--include", "--exclude"):
        assert "Braces are literal" in cli("sync", "data", "out", option, "*.{txt,bin}").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [(b"a.txt ", "a space"), (b"d\\b", "Write /"), (b"\xe9", "UTF-8"), (b"a.txt,12", "column")],
)
def test_a_listed_name_that_is_missing_gets_its_likely_cause(cli, line, cause):
    fill("data")
    fill(".", {"list": line})
    outcome = cli("cp", "--files-from", "list", "data", "out")
    assert (outcome.status, cause in outcome.err) == (1, True)


def test_a_watch_does_not_offer_one_pass_as_the_way_to_take_all_back(cli, monkeypatch):
    def watch(host, src, dst, delete, stop, on_pass, **options):
        on_pass(report := transfer.sync(host, src, dst, delete, **options))
        return report

    monkeypatch.setattr(transfer, "watch", watch)
    fill("data")
    said = cli("sync", "data", "mirror", "--watch", "--backup-dir", "b").err
    assert ("modfs undo b --list" in said, "--run" in said) == (True, False)
