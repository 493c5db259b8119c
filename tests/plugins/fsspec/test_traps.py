"""fsspec's traps are closed for a protocol that the bridge has never heard of."""

import gc
import importlib
import io

import pytest
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

import modfs
from modfs import ConfigError, SourceChangedError, UnsupportedOperationError
from tests.support.ftp_server import running_ftp

registry = importlib.import_module("fsspec.registry")


class BucketFile(AbstractBufferedFile):
    def _initiate_upload(self):
        self.received = b""

    def _upload_chunk(self, final=False):
        if not final and self.fs.failing_uploads:
            raise OSError("The upload broke")
        self.received += self.buffer.getvalue()
        if final:
            self.fs.objects[self.path] = self.received

    def _fetch_range(self, start, end):
        return self.fs.serve(self.fs.objects[self.path], start, end)


@pytest.fixture
def store(monkeypatch):
    """An object store as fsspec's guide has authors write one, with a cache of listings."""

    class Buckets(AbstractFileSystem):
        protocol = "buckets"
        objects = {"b/seed": b""}  # noqa: RUF012
        errors = {}  # noqa: RUF012
        failing_uploads = False
        serve = staticmethod(lambda data, start, end: data[start:end])

        def __init__(self, anon=True, port=0, **options):
            super().__init__(**options)
            Buckets.given = {"anon": anon, "port": port, **options}

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path).partition("#")[0]

        def ls(self, path, detail=True, **options):
            if path in self.errors:
                raise self.errors[path]
            if path not in self.dircache:
                prefix = f"{path}/" if path else ""
                found = {}
                for key, data in self.objects.items():
                    if key.startswith(prefix):
                        name, slash, _ = key.removeprefix(prefix).partition("/")
                        kind = "directory" if slash else "file"
                        found[name] = {"name": prefix + name, "type": kind, "size": len(data)}
                self.dircache[path] = list(found.values())
            return self.dircache[path]

        def _open(self, path, mode="rb", **options):
            return BucketFile(self, path, mode, block_size=2**20)

        def rm_file(self, path):
            del self.objects[path]

    monkeypatch.setitem(registry._registry, "buckets", Buckets)
    return Buckets


@pytest.fixture
def fs(store):
    with modfs.ModularFileSystem({"buckets": {"retries": 0}}) as fs:
        yield fs


def test_a_failure_is_not_absence(fs, store):
    store.objects["b/private/a"] = b"a"
    store.errors["b/private"] = PermissionError("no")
    with pytest.raises(PermissionError):
        fs.exists("buckets://b/private/a")
    with pytest.raises(PermissionError):
        list(fs.walk("buckets://b"))


def test_a_failure_that_the_package_calls_not_found_is_unmasked(fs, store):
    store.errors["b"] = FileNotFoundError("b")
    store.errors["b"].__cause__ = ConnectionResetError("reset")
    with pytest.raises(ConnectionResetError):
        fs.exists("buckets://b/seed")


def test_a_foreign_exception_is_an_os_error_without_the_secret(store):
    store.errors["b"] = RuntimeError("token hunter2222 has expired")
    with pytest.raises(OSError, match=r"token \*\*\* has expired"):
        modfs.ModularFileSystem({"buckets": {"token": "hunter2222"}}).listdir("buckets://b")


def test_patterns_are_not_expanded(fs, store):
    store.objects.update({"b/a[1]": b"brackets", "b/a1": b"plain", "b/*": b"star"})
    assert fs.read_bytes("buckets://b/a[1]") == b"brackets"
    fs.rename("buckets://b/a[1]", "buckets://b/moved")
    fs.remove("buckets://b/*")
    assert store.objects == {"b/seed": b"", "b/a1": b"plain", "b/moved": b"brackets"}


def test_a_name_that_the_package_would_cut_is_refused(fs, store):
    store.objects["b/a"] = b"old"
    with pytest.raises(OSError, match="take this name for another"):
        fs.write_bytes("buckets://b/a#1", b"new")
    assert store.objects == {"b/seed": b"", "b/a": b"old"}


def test_another_client_s_file_shows_at_once(fs, store):
    assert not fs.exists("buckets://b/late")
    store.objects["b/late"] = b"x"
    assert sorted(fs.listdir("buckets://b")) == ["late", "seed"]


def test_no_instance_is_shared_with_fsspec_s_own_users(fs, store):
    fs.stat("buckets://b/seed")
    assert not store._cache


def test_an_ignored_range_gives_the_right_bytes(fs, store):
    store.objects["b/a"] = b"0123456789"
    store.serve = staticmethod(lambda data, start, end: data)
    with fs.open_random("buckets://b/a") as file:
        assert [file.read_at(4, 3), file.read_at(0, 2)] == [b"456", b"01"]


@pytest.mark.parametrize("serve", [lambda data, start, end: data[start:], lambda *_: b""])
def test_a_range_of_the_wrong_length_is_an_error(fs, store, serve):
    store.objects["b/a"] = b"0123456789"
    store.serve = staticmethod(serve)
    with fs.open_random("buckets://b/a") as file, pytest.raises(OSError, match="range of 3"):
        file.read_at(4, 3)


def test_a_reader_notices_a_replaced_file(fs, store):
    store.objects["b/a"] = b"old old"
    with fs.open_random("buckets://b/a") as file:
        assert file.read_at(0, 3) == b"old"
        store.objects["b/a"] = b"new new new"
        with pytest.raises(SourceChangedError):
            file.read_at(4, 3)


def test_a_failed_upload_is_not_published_by_closing_or_collecting(fs, store):
    store.objects["b/a"] = b"old"
    store.failing_uploads = True
    with pytest.raises(OSError, match="The upload broke"):
        fs.write_bytes("buckets://b/a", bytes(3 * 2**20))
    gc.collect()
    assert store.objects == {"b/seed": b"", "b/a": b"old"}


def test_no_guarantee_is_claimed(fs):
    with pytest.raises(UnsupportedOperationError):
        fs.open("buckets://b/a", "xb")
    with fs.open_writable("buckets://b/a") as file, pytest.raises(io.UnsupportedOperation):
        file.sync()
    with pytest.raises(UnsupportedOperationError, match="no empty directories"):
        fs.mkdir("buckets://b/empty")


def test_options_from_the_environment_get_their_types(store, monkeypatch):
    for name, value in {"ANON": "False", "PORT": "8020", "USER": "007"}.items():
        monkeypatch.setenv(f"MODFS_BUCKETS_{name}", value)
    modfs.ModularFileSystem().stat("buckets://b/seed")
    assert store.given == {"anon": False, "port": 8020, "user": "007"}
    monkeypatch.setenv("MODFS_BUCKETS_PORT", "many")
    with pytest.raises(ConfigError, match="port must be a number"):
        modfs.ModularFileSystem().stat("buckets://b/seed")


def test_a_tree_goes_through_fsspec_s_own_ftp_class_and_back(tmp_path, monkeypatch):
    monkeypatch.setitem(registry._registry, "stockftp", FTPFileSystem)
    files = {"a[1].txt": b"one", "empty": b"", "big": bytes(range(256)) * 1000}
    for folder in ("served", "source"):
        (tmp_path / folder).mkdir()
    for name, data in files.items():
        (tmp_path / "source" / name).write_bytes(data)
    with (
        running_ftp(tmp_path / "served") as server,
        modfs.ModularFileSystem({"stockftp": server.options}) as fs,
    ):
        fs.sync(tmp_path / "source", f"stock{server.uri}/")
        fs.sync(f"stock{server.uri}/", tmp_path / "back")
    assert {path.name: path.read_bytes() for path in (tmp_path / "back").iterdir()} == files


def test_fsspec_s_memory_store_works_without_configuration():
    with modfs.ModularFileSystem() as fs:
        fs.write_bytes("memory://bridge/d/a", b"abc")
        assert fs.listdir("memory://bridge/d") == ["a"]
        assert fs.read_bytes("memory://bridge/d/a") == b"abc"
        fs.rmtree("memory://bridge/d")
        assert not fs.exists("memory://bridge/d")


def test_a_directory_that_cannot_be_listed_is_not_empty(fs, store):
    store.objects["b/private/a"] = b"a"
    store.errors["b/private"] = FileNotFoundError("b/private")
    with pytest.raises(OSError, match="cannot be listed"):
        fs.listdir("buckets://b/private")


def test_a_directory_described_as_an_empty_file_does_not_read_as_one(fs, store):
    def refuse(self, path, **options):
        raise IsADirectoryError(path)

    store._open = refuse
    with pytest.raises(IsADirectoryError):
        fs.read_bytes("buckets://b/seed")


def test_a_name_that_the_store_alters_fails_and_replaces_nothing(fs, store):
    store.objects["b/a_b"] = b"old"
    store.info = lambda self, path: AbstractFileSystem.info(self, path.replace(":", "_"))
    with pytest.raises(OSError, match="takes this name for b/a_b"):
        fs.write_bytes("buckets://b/a:b", b"new")
    assert store.objects == {"b/seed": b"", "b/a_b": b"old"}
