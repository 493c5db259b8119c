"""rm and mkdir."""

import os

import pytest

from tests.cli.running import TREE, contents, fill


def test_rm_takes_names_literally(cli, root):
    fill(root, {"a[1].txt": b"literal", "a1.txt": b"other"})
    assert cli("rm", f"{root}/a[1].txt") == (0, b"", "")
    assert "--glob" in cli("rm", f"{root}/*").only_message()
    assert contents(root) == {"a1.txt": b"other"}


def test_rm_needs_r_for_a_directory(cli, root):
    fill(root)
    assert "Add -r" in cli("rm", f"{root}/sub").only_message()
    assert contents(root) == TREE
    assert cli("rm", "-r", f"{root}/sub").status == 0
    assert cli("ls", root).lines == ["a.txt", "b.bin"]


def test_rm_expands_a_pattern_when_asked(cli, root):
    fill(root)
    removed = cli("rm", "-v", "--glob", f"{root}/**/*.txt")
    assert removed.lines == [f"delete {root}/a.txt", f"delete {root}/sub/c.txt"]
    assert sorted(contents(root)) == ["b.bin", "sub/deep/d"]
    assert cli("rm", "-r", "--glob", f"{root}/**") == (0, b"", "")
    assert cli("ls", root) == (0, b"", "")


def test_rm_of_what_is_absent_fails_unless_forced(cli, root):
    assert "No such file" in cli("rm", f"{root}/absent").only_message()
    assert "Nothing matches" in cli("rm", "--glob", f"{root}/*").only_message()
    assert cli("rm", "-rf", f"{root}/absent") == (0, b"", "")
    assert cli("rm", "-f", "--glob", f"{root}/*") == (0, b"", "")


def test_rm_goes_on_after_a_failure(cli):
    fill("d", {"a": b""})
    assert cli("rm", "absent", "d/a").status == 1
    assert contents("d") == {}


def test_a_dry_run_of_rm_names_everything_and_removes_nothing(cli):
    fill("d")
    records = cli("rm", "-rn", "--json", "d/sub").records
    assert sorted(r["target"] for r in records) == [
        "d/sub",
        "d/sub/c.txt",
        "d/sub/deep",
        "d/sub/deep/d",
    ]
    assert {record["size"] for record in records} == {None}
    assert cli("rm", "-n", "d/a.txt").lines == ["would delete d/a.txt"]
    assert contents("d") == TREE


@pytest.mark.parametrize("name", [".", "./", "sub/.", "sub/.."])
def test_rm_refuses_dot_and_dot_dot(cli, name):
    fill(".")
    assert "Refusing" in cli("rm", "-rf", name).only_message()
    assert contents(".") == TREE


def test_an_empty_argument_stops_rm_before_it_starts(cli):
    fill("d")
    assert "empty" in cli("rm", "-r", "d", "").only_message(status=2)
    assert contents("d") == TREE


def test_rm_removes_a_link_and_not_what_it_leads_to(cli):
    fill("d")
    os.symlink("d", "link")
    assert cli("rm", "-r", "link/").status == 1
    assert cli("rm", "-r", "link").status == 0
    assert (os.listdir(), contents("d")) == (["d"], TREE)


def test_rm_empties_a_bucket_and_keeps_it(cli, bucket, minio):
    fill(bucket)
    assert cli("rm", "-r", bucket).status == 0
    assert minio.keys(bucket[5:]) == []


def test_mkdir_needs_p_for_parents_and_for_what_exists(cli, root):
    assert "Add -p" in cli("mkdir", f"{root}/a/b").only_message()
    assert cli("mkdir", "-p", f"{root}/a/b") == (0, b"", "")
    assert "Add -p" in cli("mkdir", f"{root}/a/b").only_message()
    assert cli("mkdir", "-p", f"{root}/a/b").status == 0
    assert cli("mkdir", f"{root}/c").status == 0
    assert cli("ls", "-r", root).lines == ["a/", "a/b/", "c/"]
