"""cp, mv and sync: that each option reaches the engine, and what is printed."""

import os
import re
import sys
from pathlib import Path

import pytest

from modfs import TransferError, TransferEvent, transfer
from modfs.cli import progress
from tests.cli.running import TREE, contents, fill


def counts(**nonzero):
    return (
        dict.fromkeys(
            ("copied", "updated", "skipped", "deleted", "failed", "bytes", "bytes_reused"), 0
        )
        | nonzero
    )


@pytest.fixture(autouse=True)
def source(working_directory):
    fill("src")


def test_cp_copies_to_a_name_or_into_a_directory(cli, root):
    assert cli("cp", "src/a.txt", f"{root}/named").status == 0
    assert cli("cp", "src/a.txt", "src/sub/c.txt", f"{root}/into/").status == 0
    assert cli("cp", "src/b.bin", f"{root}/into").status == 0
    assert contents(root) == {
        "named": TREE["a.txt"],
        "into/a.txt": TREE["a.txt"],
        "into/b.bin": TREE["b.bin"],
        "into/c.txt": TREE["sub/c.txt"],
    }


def test_cp_needs_r_for_a_directory_and_a_repeat_never_nests(cli):
    assert "Add -r" in cli("cp", "src", "copy").only_message()
    assert [cli("cp", "-r", "src", "copy").status for _ in range(2)] == [0, 0]
    assert contents("copy") == TREE


def test_cp_expands_a_pattern(cli):
    assert cli("cp", "src/**/*.txt", "out/").status == 0
    assert sorted(contents("out")) == ["a.txt", "c.txt"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["src/a.txt", "src/b.bin", "out"],
        ["src/a.txt", "src/*.csv", "out/"],
        ["src/a.txt", "other/a.txt", "out/"],
    ],
)
def test_cp_refuses_doubtful_sources_before_writing(cli, arguments):
    fill("other", {"a.txt": b"other"})
    cli("cp", *arguments).only_message()
    assert not os.path.exists("out")


def test_a_dash_is_standard_input_or_output(cli, root):
    assert cli("cp", "-", f"{root}/f", "--size-hint", "1K", stdin=TREE["b.bin"]).status == 0
    outcome = cli("cp", f"{root}/f", "src/a.txt", "-")
    assert (outcome.status, outcome.out) == (0, TREE["b.bin"] + TREE["a.txt"])


def test_a_dry_run_to_standard_output_prints_no_content(cli):
    outcome = cli("cp", "-n", "src/a.txt", "-")
    assert (outcome.status, TREE["a.txt"] in outcome.out) == (0, False)


@pytest.mark.parametrize("root", ["file", "s3"], indirect=True)
def test_mv_moves_files_and_directories(cli, root):
    assert "1 file moved" in cli("mv", "src/a.txt", f"{root}/tree/").err
    assert cli("mv", "src/b.bin", "src/sub", f"{root}/tree/").status == 0
    assert (contents(f"{root}/tree"), os.listdir("src")) == (TREE, [])


def test_mv_counts_a_large_renamed_directory_as_one_folder(cli, monkeypatch):
    monkeypatch.setattr("modfs.transfer.work.renaming.MOST_COUNTED", 2)
    outcome = cli("mv", "src", "dst")
    assert re.fullmatch(r"0 files moved \(0 B\), 1 folder moved whole in \S+\n", outcome.err)
    assert (contents("dst"), os.listdir()) == (TREE, ["dst"])


def test_mv_does_not_call_moved_what_is_still_at_the_source(cli, bucket, monkeypatch):
    def interrupt(_job):
        raise KeyboardInterrupt

    assert "4 files moved" in cli("mv", "-n", "src", bucket).err
    with monkeypatch.context() as patch:
        patch.setattr("modfs.transfer.finish.retire_files", interrupt)
        stopped = cli("mv", "src", bucket)
    assert "4 files copied (267 B), 4 of them still at the source" in stopped.err
    assert contents("src") == TREE
    os.symlink("src", "link")
    assert "4 files moved (267 B) in" in cli("mv", "link", f"{bucket}/linked").err
    assert "4 files moved (267 B) in" in cli("mv", "src", bucket).err


def test_a_stream_does_not_take_the_name_of_a_directory(cli, root):
    fill(f"{root}/tree")
    assert "Is a directory" in cli("cp", "-", f"{root}/tree", stdin=b"x").only_message()
    assert contents(f"{root}/tree") == TREE


@pytest.mark.parametrize("uri", ["s3:/bucket/key", "://key", "~/key"])
def test_a_malformed_uri_is_printed_once(cli, uri):
    for command in (["sync", "src", uri], ["ls", uri]):
        assert cli(*command).only_message().count(uri) == 1


def test_mv_expands_a_pattern_only_when_asked(cli):
    assert "--glob" in cli("mv", "src/*.txt", "out/").only_message()
    assert cli("mv", "--glob", "src/*.txt", "out/").status == 0
    assert contents("out") == {"a.txt": TREE["a.txt"]}


def test_sync_sums_up_on_standard_error(cli, root):
    first, second = (cli("sync", "src", root) for _ in range(2))
    assert (first.status, first.out, contents(root)) == (0, b"", TREE)
    assert re.fullmatch(r"4 files copied \(267 B\) in \S+\n", first.err)
    assert re.fullmatch(r"0 files copied \(0 B\), 4 skipped in \S+\n", second.err)


def test_json_gives_a_line_for_each_action_and_then_the_counts(cli):
    fill("dst", {"a.txt": TREE["a.txt"], "extra": b"x"})
    *actions, last = cli("sync", "src", "dst", "--delete", "--json").records
    assert last == counts(copied=3, updated=1, deleted=1, bytes=262)
    assert {(a["action"], a["target"], a["size"]) for a in actions if a["action"] == "copy"} == {
        ("copy", f"dst/{name}", len(data)) for name, data in TREE.items() if name != "a.txt"
    }
    assert [a["target"] for a in actions if a["action"] == "delete"] == ["dst/extra"]


def test_json_ends_with_the_counts_even_if_nothing_could_start(cli):
    outcome = cli("sync", "absent", "dst", "--json")
    assert (outcome.status, outcome.records) == (1, [counts(failed=1)])


def test_a_dry_run_says_why_and_changes_nothing(cli):
    before = {"a.txt": b"ALPHA", "b.bin": b"short", "extra": b"x"}
    fill("dst", before)
    outcome = cli("sync", "src", "dst", "--delete", "--dry-run")
    reasons = dict(re.findall(r"would copy src/(\S+) -> \S+  \((.+)\)", outcome.out.decode()))
    assert reasons.keys() == TREE.keys()
    assert len({reasons["a.txt"], reasons["b.bin"], reasons["sub/c.txt"]}) == 3
    assert any(line.startswith("would delete dst/extra") for line in outcome.lines)
    assert "nothing was changed" in outcome.err
    assert contents("dst") == before


def test_quiet_says_nothing_and_verbose_names_even_what_is_skipped(cli):
    assert cli("sync", "-q", "src", "dst") == (0, b"", "")
    lines = cli("sync", "-v", "src", "dst").lines
    assert sorted(line.split()[1] for line in lines if line.startswith("skip ")) == [
        f"src/{name}" for name in TREE
    ]


def test_one_bad_file_fails_alone_and_the_summary_names_it(cli, volume):
    os.symlink("nowhere", "src/\x1b[2Jbroken")
    outcome = cli("sync", "src", volume)
    failure, summary = outcome.err.splitlines()
    assert (outcome.status, contents(volume)) == (1, TREE)
    assert failure.startswith(r"modfs: src/\x1b[2Jbroken: ")
    assert re.fullmatch(r"4 files copied .*1 failed in .*Failed: src/\\x1b\[2Jbroken", summary)
    assert cli("sync", "-q", "src", volume).only_message() == failure


def test_a_name_that_is_not_utf8_fails_by_name_toward_s3(cli, bucket):
    fill("src", {"caf\udce9": b"x"})
    outcome = cli("sync", "src", bucket)
    assert (outcome.status, contents(bucket)) == (1, TREE)
    assert r"caf\xe9" in outcome.err.splitlines()[0]


def test_links_can_be_skipped_or_followed(cli, volume):
    Path("outside").write_bytes(b"far")
    os.symlink("../outside", "src/link")
    assert (cli("sync", "src", volume, "--links", "skip").status, contents(volume)) == (0, TREE)
    assert cli("sync", "src", volume, "--links", "follow").status == 0
    assert contents(volume) == {**TREE, "link": b"far"}


def test_filters_combine(cli):
    Path("ignore").write_bytes(b"\xef\xbb\xbfdeep/\r\n\r\n")
    filters = ["--exclude", "*.txt", "--exclude", "*.bin", "--include", "c.txt"]
    assert cli("sync", "src", "dst", *filters, "--exclude-from", "ignore").status == 0
    assert list(contents("dst")) == ["sub/c.txt"]
    assert "absent" in cli("sync", "src", "dst", "--exclude-from", "absent").only_message()


def test_an_empty_source_needs_allow_empty(cli):
    os.mkdir("empty")
    assert "--allow-empty" in cli("sync", "empty", "src", "--delete").only_message()
    assert contents("src") == TREE
    assert cli("sync", "empty", "src", "--delete", "--allow-empty").status == 0
    assert contents("src") == {}


@pytest.mark.parametrize("limit", [0, 1])
def test_max_delete_stops_all_deletion(cli, limit):
    fill("dst", {"x": b"", "y": b""})
    outcome = cli("sync", "src", "dst", "--delete", "--max-delete", limit)
    assert (outcome.status, "--max-delete" in outcome.err) == (1, True)
    assert {"x", "y"} <= contents("dst").keys()


def test_a_refusal_after_a_failed_file_is_shown_too(cli, monkeypatch):
    def fail_then_refuse(*_, on_failure, **__):
        on_failure(TransferEvent("fail", "src/a.txt", "dst/a.txt", reason="Unreadable"))
        raise TransferError("A guard refused", transfer.Report(failed=1))

    monkeypatch.setattr(transfer, "sync", fail_then_refuse)
    lines = cli("sync", "src", "dst").err.splitlines()
    assert lines == ["modfs: src/a.txt: Unreadable", "modfs: A guard refused"]


def test_only_quick_trusts_size_and_time(cli):
    fill("dst", {**TREE, "a.txt": b"ALPHA"})
    for folder in ("src", "dst"):
        os.utime(f"{folder}/a.txt", (1000, 1000))
    cli("sync", "src", "dst", "--quick")
    assert Path("dst/a.txt").read_bytes() == b"ALPHA"
    cli("sync", "src", "dst")
    assert contents("dst") == TREE


@pytest.mark.parametrize(
    ("rate", "expected"),
    [("800", 800), ("2k", 2048), ("1.5M", 1_572_864), ("20MB/s", 20_000_000), ("1 GiB", 2**30)],
)
def test_jobs_and_bwlimit_reach_the_engine(cli, monkeypatch, rate, expected):
    given = {}
    monkeypatch.setattr(transfer, "sync", lambda *_, **o: given.update(o) or transfer.Report())
    assert cli("sync", "src", "dst", "--jobs", 3, "--bwlimit", rate).status == 0
    assert (given["jobs"], given["bwlimit"]) == (3, expected)


def test_a_log_gets_plain_lines_of_progress(cli, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LOG_LINE_SECONDS", 0)
    lines = cli("sync", "src", "dst").err.splitlines()
    assert lines[0].startswith("Progress: ")
    assert all(line.isprintable() for line in lines)


def test_stats_count_calls_and_bytes(cli, volume):
    table = [line.split() for line in cli("sync", "-q", "src", volume, "--stats").err.splitlines()]
    assert table[0][:3] == ["SCHEME", "OPERATION", "CALLS"]
    assert {row[0] for row in table[1:]} == {"file", "mem"}
    assert any(row[0] == "mem" and row[4:6] == ["267", "B"] for row in table)


def test_dask_without_its_extra_gives_the_line_that_installs_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    message = cli("sync", "src", "dst", "--dask", "tcp://127.0.0.1:9").only_message()
    assert "pip install 'modfs[dask]'" in message
    assert not os.path.exists("dst")
