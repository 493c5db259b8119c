"""What is particular to `mem://`."""

import secrets

import pytest

import modfs
from tests.library.helpers import forked, in_threads


@pytest.fixture
def volume():
    return f"mem://{secrets.token_hex(6)}"


def test_a_volume_exists_from_the_start_and_outlasts_a_filesystem(volume):
    with modfs.ModularFileSystem() as fs:
        assert fs.listdir(volume) == []
        fs.write_bytes(f"{volume}/a", b"x")
    assert modfs.read_bytes(f"{volume}/a") == b"x"
    assert modfs.listdir(f"{volume}-other") == []


def test_rmtree_empties_a_volume(volume):
    modfs.write_bytes(f"{volume}/a/b", b"x")
    modfs.rmtree(volume)
    assert modfs.listdir(volume) == []


def test_a_forked_child_gets_a_copy_of_its_own(volume):
    def change(send):
        seen = modfs.read_bytes(f"{volume}/a")
        modfs.write_bytes(f"{volume}/a", b"child")
        send((seen, modfs.stat(f"{volume}/a").version))

    modfs.write_bytes(f"{volume}/a", b"parent")
    with forked(change) as receive:
        seen, version = receive()
    assert seen == modfs.read_bytes(f"{volume}/a") == b"parent"
    modfs.write_bytes(f"{volume}/a", b"again")
    assert modfs.stat(f"{volume}/a").version != version


def test_appends_from_many_threads_all_arrive(volume):
    def append(number):
        for turn in range(50):
            with modfs.open(f"{volume}/log", "a") as file:
                file.write(f"{number}-{turn}\n")

    in_threads(8, append)
    assert len(set(modfs.read_text(f"{volume}/log").split())) == 400


def test_an_append_changes_neither_a_reader_nor_a_copy(volume):
    def append(name, data):
        with modfs.open(f"{volume}/{name}", "ab") as file:
            file.write(data)

    append("a", b"1")
    append("a", b"2")
    modfs.copy(f"{volume}/a", f"{volume}/b")
    with modfs.open_random(f"{volume}/a") as reader:
        append("a", b"3")
        append("b", b"4")
        assert reader.read_at(0, 10) == b"12"
    assert [modfs.read_bytes(f"{volume}/{name}") for name in "ab"] == [b"123", b"124"]


@pytest.mark.parametrize("name", ["a//b", "a/../b", "./b", ".."])
def test_a_name_that_a_disk_would_fold_is_refused(volume, name):
    with pytest.raises(OSError, match="cannot be empty"):
        modfs.write_bytes(f"{volume}/{name}", b"x")
    assert modfs.listdir(volume) == []
