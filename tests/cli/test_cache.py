"""`modfs cache`, and `cat` of many files."""

import json

import pytest

import modfs


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MODFS_CACHE_DIR", str(tmp_path / "cache"))


def held(cli):
    return sorted(json.loads(line)["path"] for line in cli("cache", "--json")[1].splitlines())


def test_what_is_filled_is_listed_until_it_is_cleared(cli, volume):
    uris = [f"{volume}/d/a", f"{volume}/d/e/b", f"{volume}/d/empty"]
    for uri, size in zip(uris, (1024, 2048, 0), strict=True):
        modfs.write_bytes(uri, bytes(size))
    assert cli("cache", "fill", f"{volume}/d")[:2] == (0, b"Cached 3 files, 3.0 KiB\n")
    assert held(cli) == uris
    assert b"3 files" in cli("cache")[1]
    with modfs.ModularFileSystem() as fs, fs.local_path(uris[0]):
        assert b"kept 1 in use" in cli("cache", "clear")[1]
    assert held(cli) == uris[:1]
    assert (cli("cache", "clear")[0], held(cli)) == (0, [])


def test_a_fill_that_cannot_fit_fails(cli, volume, monkeypatch):
    monkeypatch.setenv("MODFS_CACHE_SIZE", "100K")
    modfs.write_bytes(f"{volume}/a", bytes(2**20))
    status, _, message = cli("cache", "fill", f"{volume}/a")
    assert (status, "Raise size" in message, held(cli)) == (1, True, [])


def test_cat_keeps_the_order_of_small_large_and_absent_files(cli, root):
    files = {"1": b"small", "2": bytes(2**21), "4": b"last"}
    with modfs.ModularFileSystem() as fs:
        for name, data in files.items():
            fs.write_bytes(f"{root}/{name}", data)
    status, output, message = cli("cat", *(f"{root}/{name}" for name in "1234"))
    assert (status, output, f"{root}/3" in message) == (1, b"".join(files.values()), True)
