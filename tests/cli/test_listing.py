"""ls, stat, du and cat."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from modfs.cli import sorting
from tests.cli.running import TREE, fill
from tests.support.programs import require

AWKWARD = [
    "\x1b[2Jwipe",
    "two\nlines",
    "\udcff\udcfe",
    "it's\\\t",
    "\u202egpj.exe",
    "\x9b1m",
    "$'a'",
]


def test_ls_gives_sorted_names_and_marks_directories(cli, root):
    fill(root)
    assert cli("ls", root) == (0, b"a.txt\nb.bin\nsub/\n", "")
    assert cli("ls", f"{root}/sub/").lines == ["c.txt", "deep/"]
    assert cli("ls", "-r", f"{root}/sub").lines == ["c.txt", "deep/", "deep/d"]
    assert sorted(cli("ls", "-U", root).lines) == ["a.txt", "b.bin", "sub/"]


def test_ls_names_a_file_or_several_sources_by_whole_uris(cli, root):
    fill(root)
    assert cli("ls", f"{root}/a.txt").lines == [f"{root}/a.txt"]
    assert cli("ls", f"{root}/sub/deep", f"{root}/a.txt").lines == [
        f"{root}/sub/deep/d",
        f"{root}/a.txt",
    ]


def test_ls_of_an_empty_directory_succeeds_and_of_an_absent_one_fails(cli, root):
    assert cli("ls", root) == (0, b"", "")
    assert f"{root}/absent: No such file" in cli("ls", f"{root}/absent").only_message()


def test_ls_goes_on_after_a_source_that_fails(cli):
    fill(".", {"a": b""})
    outcome = cli("ls", "absent", "a")
    assert (outcome.status, outcome.lines) == (1, ["a"])


def test_ls_lists_the_working_directory_by_default(cli):
    fill(".")
    assert cli("ls").lines == ["a.txt", "b.bin", "sub/"]


def test_ls_long_and_json_give_size_and_time(cli):
    fill("d", {"big": bytes(1536)})
    os.utime("d/big", ns=(0, 1_700_000_000_123_456_789))
    local = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(1_700_000_000)).split()
    assert cli("ls", "-l", "d").out.decode().split() == ["1536", *local, "big"]
    assert cli("ls", "-lh", "d").out.decode().split() == ["1.5", "KiB", *local, "big"]
    assert cli("ls", "--json", "d").records == [
        {"path": "d/big", "size": 1536, "mtime": "2023-11-14T22:13:20.123456789Z", "is_dir": False}
    ]


def test_ls_shows_where_a_link_leads_even_if_it_dangles(cli):
    os.symlink("nowhere", "link")
    assert cli("ls", "-l", "link").lines[0].endswith("link -> nowhere")


def test_ls_of_a_file_uri_gives_plain_names_and_encoded_paths(cli):
    fill("d", {"a b%": b""})
    uri = Path("d").absolute().as_uri()
    assert cli("ls", uri).lines == ["a b%"]
    assert cli("ls", "--json", uri).records[0]["path"] == f"{uri}/a%20b%25"


def test_a_source_with_a_star_is_a_pattern_only_if_it_names_nothing(cli, root):
    fill(root, {"a.txt": b"A", "b.txt": b"B", "c.bin": b"C"})
    assert cli("ls", f"{root}/*.txt").lines == [f"{root}/a.txt", f"{root}/b.txt"]
    assert cli("cat", f"{root}/*.txt").out == b"AB"
    assert "Nothing matches" in cli("ls", f"{root}/*.csv").only_message()
    assert "No such file" in cli("ls", f"{root}/?.txt").only_message()
    fill(root, {"*.txt": b"literal"})
    assert cli("cat", f"{root}/*.txt").out == b"literal"


def test_nested_matches_are_listed_and_counted_once(cli):
    fill("d")
    assert cli("ls", "-r", "d/**").lines == [f"d/{name}" for name in cli("ls", "-r", "d").lines]
    assert cli("du", "--json", "d/**").records == [{"path": "d/**", "size": 267, "files": 4}]


def test_awkward_names_print_as_text_that_a_shell_reads_back(cli):
    fill("d", dict.fromkeys(AWKWARD, b""))
    lines = cli("ls", "d").lines
    assert all(line.isprintable() for line in lines)
    script = "printf '%s\\0' " + " ".join(lines)
    echoed = subprocess.run([require("bash"), "-c", script], capture_output=True, check=True)
    assert os.fsdecode(echoed.stdout).split("\0")[:-1] == sorted(AWKWARD)


def test_json_and_null_give_awkward_names_exactly(cli):
    fill("d", dict.fromkeys(AWKWARD, b""))
    paths = [f"d/{name}" for name in sorted(AWKWARD)]
    assert [record["path"] for record in cli("ls", "--json", "d").records] == paths
    assert os.fsdecode(cli("ls", "-0", "d").out).split("\0")[:-1] == paths


@pytest.mark.parametrize("name", ["[bold]x[", "naïve 日本語", "10\u202fAM", "a\\b", "👩‍💻"])
def test_a_harmless_name_prints_unchanged(cli, name):
    fill("d", {name: b""})
    assert cli("ls", "d").lines == [name]


def test_a_key_that_looks_like_a_secret_is_listed_exactly(cli, volume):
    fill(volume, {"page?token=1": b""})
    assert cli("ls", "--json", volume).records[0]["path"] == f"{volume}/page?token=1"


def test_a_listing_too_long_for_memory_is_still_sorted(cli, monkeypatch):
    monkeypatch.setattr(sorting, "ROWS_IN_MEMORY", 7)
    monkeypatch.setattr(sorting, "_ROWS_PER_BLOCK", 3)
    names = [f"{number:02}" for number in range(35)]
    fill("d", dict.fromkeys([*names, "\udcff"], b""))
    assert cli("ls", "d").lines == [*names, r"$'\xff'"]


def test_stat_describes_files_and_directories(cli, root):
    fill(root)
    file, directory = cli("stat", "--json", f"{root}/a.txt", f"{root}/sub").records
    assert (file["path"], file["size"], file["is_dir"]) == (f"{root}/a.txt", 5, False)
    assert directory["is_dir"]
    fields = dict(line.split(None, 1) for line in cli("stat", f"{root}/a.txt").lines)
    assert (fields["type:"], fields["size:"], fields["version:"]) == ("file", "5", file["version"])


def test_stat_shows_an_objects_headers_and_metadata(cli, bucket, minio):
    minio.put(bucket[5:], "k", b"x", ContentType="text/csv", Metadata={"owner": "ml"})
    [record] = cli("stat", "--json", f"{bucket}/k").records
    assert (record["headers"]["content-type"], record["metadata"]) == ("text/csv", {"owner": "ml"})


def test_du_adds_up_bytes_and_files(cli, root):
    fill(root)
    assert cli("du", root).out.decode().split() == ["267", "4", "files", root]
    assert cli("du", "--json", "--depth", "2", root, f"{root}/a.txt").records == [
        {"path": f"{root}/sub/", "size": 6, "files": 2},
        {"path": f"{root}/sub/deep/", "size": 0, "files": 1},
        {"path": root, "size": 267, "files": 4},
        {"path": f"{root}/a.txt", "size": 5, "files": 1},
    ]


def test_du_does_not_count_what_a_link_leads_to(cli):
    fill("d")
    os.symlink("b.bin", "d/link")
    os.symlink("sub", "d/folder-link")
    assert cli("du", "--json", "d").records == [{"path": "d", "size": 267, "files": 6}]


def test_cat_joins_files_byte_for_byte_and_goes_on_after_a_failure(cli, root):
    fill(root)
    outcome = cli("cat", f"{root}/b.bin", f"{root}/sub", f"{root}/absent", f"{root}/a.txt")
    assert (outcome.status, outcome.out) == (1, TREE["b.bin"] + TREE["a.txt"])
    directory, absent = outcome.err.splitlines()
    assert f"{root}/sub: Is a directory" in directory
    assert f"{root}/absent: No such file" in absent
