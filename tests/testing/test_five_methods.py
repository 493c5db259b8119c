"""Five methods serve every library call and command, short of a guarantee that is not declared."""

import json
import pickle
import threading

import pytest

from modfs import ModularFileSystem, UnsupportedOperationError
from modfs.cli import app
from modfs.plugin import OPERATIONS
from tests.testing.toys import VOLUMES, FiveMethods, new_uri


class Durable(FiveMethods):
    features = frozenset({"durable_write"})


def stored(uri):
    return {path: data for path, (_, data) in VOLUMES[uri.removeprefix("toy://")].items()}


def local(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    (tmp_path / "tree/a").write_bytes(b"one")
    (tmp_path / "tree/sub/b").write_bytes(b"two!")
    return tmp_path / "tree"


class Noting:
    """Notes which of a filesystem's calls are used."""

    def __init__(self, fs):
        self._fs, self.used = fs, set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self._fs, name)


def test_the_plugin_has_five_methods_and_no_guarantee():
    defined = {name for name in OPERATIONS if hasattr(FiveMethods, name)}
    assert defined == {"stat", "read", "list_tree", "write", "delete"}
    assert not FiveMethods.features


def test_every_library_call_works(tree, tmp_path):
    fs, uri = Noting(ModularFileSystem()), new_uri()
    fs.register("toy", FiveMethods)
    assert "toy" in fs.schemes()
    assert fs.capabilities(uri).operations["rename"] == "derived"

    fs.write_bytes(f"{uri}/d/bytes", b"0123456789")
    fs.write_text(fs.join(uri, "d", "text"), "\u00e9")
    with fs.open(f"{uri}/d/text", "a") as file:
        file.write("!")
    with fs.open_writable(f"{uri}/stream") as file:
        file.write(b"stream")
    with fs.transaction() as transaction, transaction.open(f"{uri}/late", "wb") as file:
        file.write(b"late")
    assert fs.read_bytes(f"{uri}/late") == b"late"
    assert fs.read_text(f"{uri}/d/text") == "\u00e9!"
    with fs.open_random(f"{uri}/d/bytes") as file:
        assert file.read_ranges([(8, 5), (1, 2)]) == [b"89", b"12"]
    with fs.open_region(f"{uri}/stream") as region:
        assert bytes(region) == b"stream"

    assert dict(fs.read_many([f"{uri}/stream"])) == {f"{uri}/stream": b"stream"}
    with fs.local_path(f"{uri}/stream") as path:
        assert path.read_bytes() == b"stream"

    fs.mkdir(f"{uri}/empty")
    fs.makedirs(f"{uri}/d/e/f")
    assert fs.stat(f"{uri}/d/bytes").size == 10
    assert (fs.exists(f"{uri}/d"), fs.isdir(f"{uri}/d/e"), fs.isfile(f"{uri}/d")) == (1, 1, 0)
    assert fs.listdir(uri) == ["d", "empty", "late", "stream"]
    assert sorted(entry.name for entry in fs.scandir(f"{uri}/d")) == ["bytes", "e", "text"]
    assert [top for top, _, _ in fs.walk(f"{uri}/d/e")] == [f"{uri}/d/e", f"{uri}/d/e/f"]
    assert fs.glob(f"{uri}/*/t*") == [f"{uri}/d/text"]
    fs.rmdir(f"{uri}/empty")
    fs.remove(f"{uri}/late")
    fs.rename(f"{uri}/d", f"{uri}/renamed")
    assert stored(uri)["renamed/bytes"] == b"0123456789"
    fs.rmtree(f"{uri}/renamed")
    fs.rename(f"{uri}/stream", tmp_path / "stream")
    assert (stored(uri), (tmp_path / "stream").read_bytes()) == ({}, b"stream")

    fs.copy(tree, f"{uri}/copy", recursive=True)
    assert fs.sync(tree, f"{uri}/copy").copied == 0
    (tree / "a").write_bytes(b"ONE")
    assert fs.sync(tree, f"{uri}/copy").copied == 1
    fs.copy(f"{uri}/copy", tmp_path / "copied", recursive=True)
    fs.sync(f"{uri}/copy", tmp_path / "synced")
    assert local(tmp_path / "copied") == local(tmp_path / "synced") == local(tree)
    assert fs.check(tree, f"{uri}/copy")
    assert [entry.name for entry in fs.find(f"{uri}/copy", name="b")] == ["b"]
    fs.delete(f"{uri}/copy/a", backup_dir=tmp_path / "backup")
    assert ("copy/a" in stored(uri), len(fs.backup_runs(tmp_path / "backup"))) == (False, 1)
    fs.undo(tmp_path / "backup")
    assert stored(uri)["copy/a"] == b"ONE"
    (stop := threading.Event()).set()
    fs.watch(tree, f"{uri}/watched", stop=stop)
    assert stored(uri)["watched/sub/b"] == b"two!"
    for name in ("history", "scan_history", "presign", "make_bucket", "remove_bucket"):
        with pytest.raises(UnsupportedOperationError):
            getattr(fs, name)(f"{uri}/copy/a")
    with pytest.raises(UnsupportedOperationError):
        fs.at(0).listdir(uri)
    fs.flush_caches()
    fs.close()

    public = {name for name in vars(ModularFileSystem) if not name.startswith("_")}
    assert public - fs.used == {"add_hooks", "record_calls"}  # Neither reaches a plugin.


def test_a_pickled_filesystem_reaches_the_same_files():
    with ModularFileSystem() as fs:
        fs.register("toy", FiveMethods)
        fs.write_bytes(uri := f"{new_uri()}/a", b"a")
        with pickle.loads(pickle.dumps(fs)) as twin:
            assert twin.read_bytes(uri) == b"a"


def test_a_move_into_the_store_needs_durable_write(tree):
    uri = new_uri()
    with ModularFileSystem() as fs:
        fs.register("toy", FiveMethods)
        with pytest.raises(UnsupportedOperationError, match="stable storage"):
            fs.rename(tree / "a", f"{uri}/a")
        assert ((tree / "a").read_bytes(), stored(uri)) == (b"one", {})
        fs.register("toy", Durable)
        fs.rename(tree / "a", f"{uri}/a")
        assert ((tree / "a").exists(), stored(uri)) == (False, {"a": b"one"})


def test_every_command_works(tree, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("MODFS_TOY_PLUGIN", f"{FiveMethods.__module__}:FiveMethods")
    uri, used = new_uri(), set()

    def modfs(*arguments):
        used.add(arguments[0])
        status = app.run([str(argument) for argument in arguments])
        output = capfd.readouterr()
        assert status == 0, output.err
        return output.out

    modfs("cp", "-r", tree, f"{uri}/in")
    modfs("sync", f"{uri}/in", f"{uri}/mirror")
    modfs("sync", f"{uri}/mirror", tmp_path / "out")
    assert local(tmp_path / "out") == local(tree)
    (tree / "a").unlink()
    modfs("sync", "--delete", tree, f"{uri}/mirror")
    assert "mirror/a" not in stored(uri)
    modfs("cp", f"{uri}/in/a", tree)
    assert (tree / "a").read_bytes() == b"one"

    listed = [json.loads(line) for line in modfs("ls", "--json", f"{uri}/in").splitlines()]
    assert [entry["is_dir"] for entry in listed] == [False, True]
    assert modfs("cat", f"{uri}/in/a", f"{uri}/in/sub/*") == "onetwo!"
    assert json.loads(modfs("stat", "--json", f"{uri}/in/sub/b"))["size"] == 4
    assert modfs("du", f"{uri}/in").split()[0] == "7"
    assert json.loads(modfs("plugins", "toy", "--json"))["operations"]["list_dir"] == "derived"

    modfs("check", f"{uri}/in", tmp_path / "out")
    assert modfs("find", f"{uri}/in", "--name", "b").split() == [f"{uri}/in/sub/b"]
    modfs("rm", "--backup-dir", tmp_path / "backup", f"{uri}/in/a")
    modfs("undo", tmp_path / "backup")

    modfs("mkdir", f"{uri}/made")
    modfs("mv", f"{uri}/in/a", f"{uri}/made/")
    modfs("mv", f"{uri}/in/sub/b", tmp_path / "b")
    modfs("rm", "-r", f"{uri}/mirror")
    assert {path: data for path, data in stored(uri).items() if data} == {"made/a": b"one"}
    assert (tmp_path / "b").read_bytes() == b"two!"
    for command in ("mb", "rb", "presign"):
        used.add(command)
        assert app.run([command, uri]) == 1
        assert "plugin has no" in capfd.readouterr().err
    assert set(app.COMMANDS) - used == {"cache", "completion", "config"}  # None reaches a plugin.
