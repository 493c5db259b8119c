"""What a plugin with few operations, or a layer, may count on."""

import os
import subprocess
import sys

import pytest

import modfs
from modfs import ConfigError, SourceChangedError, UnsupportedOperationError, transfer
from modfs.plugin import hookimpl, retryable, temporary_name
from modfs.testing.live import check_uri
from modfs.toolkit import retry
from modfs_mem import MemBackend
from tests.host.backends import DictBackend, backend_of, filesystem_with

LARGE = 9 * 2**20


class Streaming(DictBackend):
    """Loses its connection in each call that `faults` names, in turn."""

    write = None
    faults = ()

    def _fail(self, name):
        if self.faults[:1] == [name]:
            del self.faults[0]
            raise retryable(ConnectionResetError())

    def open_writer(self, path, options):
        return path, bytearray()

    def write_chunk(self, writer, data):
        writer[1].extend(data)
        self._fail("write_chunk")

    def commit_writer(self, writer):
        self._fail("commit_writer")
        self.files[writer[0]], self.versions[writer[0]] = bytes(writer[1]), "1"

    def abort_writer(self, writer):
        writer[1].clear()


def through_a_file(fs, data, tmp_path):
    with fs.open("demo://v/a", "wb") as file:
        file.write(data[:3])
        file.flush()
        file.write(data[3:])


def in_one_call(fs, data, tmp_path):
    fs.write_bytes("demo://v/a", data)


def by_copying(fs, data, tmp_path):
    (tmp_path / "a").write_bytes(data)
    fs.copy(tmp_path / "a", "demo://v/a")


@pytest.mark.parametrize(
    ("write", "size"),
    [(through_a_file, 9), *((it, size) for it in (in_one_call, by_copying) for size in (9, LARGE))],
)
def test_a_write_starts_again_while_its_bytes_can_be_had(pauses, tmp_path, write, size):
    fs, data = filesystem_with(Streaming), os.urandom(size)
    backend_of(fs).faults = ["write_chunk", "commit_writer", "commit_writer"]
    write(fs, data, tmp_path)
    assert (backend_of(fs).files, backend_of(fs).faults) == ({"a": data}, [])


@pytest.mark.parametrize("size", [9, LARGE])
def test_new_starts_are_counted_as_retries(pauses, tmp_path, size):
    fs = filesystem_with(Streaming, retries=2)
    backend_of(fs).faults = ["commit_writer"] * 10
    with pytest.raises(OSError, match="reset"):
        by_copying(fs, bytes(size), tmp_path)
    assert (backend_of(fs).files, len(backend_of(fs).faults)) == ({}, 7)


def test_a_large_open_file_whose_bytes_are_gone_fails_whole(pauses, tmp_path):
    fs = filesystem_with(Streaming)
    backend_of(fs).faults = ["commit_writer"]
    with pytest.raises(ConnectionError):
        through_a_file(fs, bytes(LARGE), tmp_path)
    assert backend_of(fs).files == {}


def test_a_file_that_keeps_changing_gets_a_few_attempts_and_no_blame_for_the_store(
    pauses, monkeypatch
):
    def change():
        raise retryable(SourceChangedError())

    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 120)
    patience = retry.Patience()
    patience.note_answer()
    with pytest.raises(SourceChangedError):
        patience.call(change)
    assert (len(pauses), patience.trouble) == (retry.RETRIES, None)


def test_delete_many_alone_removes_a_directory():
    class Batches(DictBackend):
        delete = None

        def delete_many(self, paths):
            for path in paths:
                self.files.pop(path, None)
            return {}

    fs = filesystem_with(Batches)
    fs.makedirs("demo://v/d")
    fs.rmdir("demo://v/d")
    assert backend_of(fs).files == {}


def test_a_move_removes_children_before_their_parent(tmp_path):
    class Strict(DictBackend):
        def delete(self, path):
            if path.endswith("/") and len(self.list_tree(path)) > 1:
                raise OSError("It is not empty")
            super().delete(path)

    fs = filesystem_with(Strict)
    for path in ("d", "d/e", "d/e/f"):
        fs.mkdir(f"demo://v/{path}")
        fs.write_bytes(f"demo://v/{path}/a", b"text")
    transfer.move(fs.host, "demo://v/d", tmp_path / "out")
    assert backend_of(fs).files == {}


def test_without_durable_writes_an_unchanged_sync_reads_nothing(tmp_path):
    class Volatile(DictBackend):
        features = frozenset({"atomic_write"})

    fs = filesystem_with(Volatile)
    (tmp_path / "a").write_bytes(b"text")
    record = fs.record_calls()
    fs.sync(tmp_path, "demo://v/d")
    record.clear()
    assert fs.sync(tmp_path, "demo://v/d").skipped == 1
    assert [it for it in record.totals() if it.bytes] == []


@pytest.mark.parametrize(("setting", "is_used"), [(None, True), (2, False)])
def test_only_the_users_own_limit_turns_batches_off(tmp_path, setting, is_used):
    batches = []

    class Batching(DictBackend):
        features = DictBackend.features | {"verified_write"}
        max_concurrency = 4

        def write_files(self, files):
            batches.append(files)
            return [None] * len(files)

    for number in range(100):
        (tmp_path / str(number)).write_bytes(b"text")
    assert (
        filesystem_with(Batching, max_concurrency=setting).sync(tmp_path, "demo://v").copied == 100
    )
    assert bool(batches) == is_used


@pytest.mark.parametrize("root", ["demo://v/d", "mem://temporary/d"])
def test_a_temporary_folder_is_neither_listed_nor_copied(root, tmp_path):
    fs = filesystem_with(DictBackend)
    fs.write_bytes(f"{root}/{temporary_name()}/deep/part", b"text")
    fs.write_bytes(f"{root}/a", b"text")
    assert fs.listdir(root) == ["a"]
    assert [it.name for it in fs.scandir(root, recursive=True)] == ["a"]
    assert fs.glob(f"{root}/**") in ([f"{root}/a"], [f"{root}/", f"{root}/a"], [root, f"{root}/a"])
    fs.sync(root, tmp_path)
    assert os.listdir(tmp_path) == ["a"]
    fs.rmtree(root)
    assert not fs.exists(root)


class Guard:
    name = "guard"

    @hookimpl
    def modfs_wrap_backend(self, table, context):
        return {name: it for name, it in table.items() if name != context.options.get("forbid")}


def test_a_layer_has_options_of_its_own_and_answers_for_its_refusals():
    fs = filesystem_with(DictBackend, layer_options={"guard": {"forbid": "delete"}})
    with pytest.raises(ConfigError, match="'guard', which is no layer in use"):
        fs.exists("demo://v/a")
    fs.add_hooks(Guard())
    fs.write_bytes("demo://v/a", b"text")
    with pytest.raises(UnsupportedOperationError, match="A layer on demo withholds delete"):
        fs.remove("demo://v/a")


def test_a_live_check_keeps_its_results_if_it_cannot_clean_up(monkeypatch):
    class Stubborn(MemBackend):
        def rmdir(self, path):
            raise PermissionError

    monkeypatch.setattr("modfs.testing.live.CASES", modfs.testing.live.CASES[:1])
    *cases, last = check_uri(filesystem_with(Stubborn), "demo://stubborn")
    assert cases
    assert last[:2] == ("clean-up", "failed")


def test_a_failed_rename_leaves_no_new_folders():
    class Refusing(MemBackend):
        def rename(self, source, target):
            self.stat(target.rpartition("/")[0])
            raise PermissionError

    fs = filesystem_with(Refusing)
    fs.write_bytes("demo://refusing/a", b"text")
    with pytest.raises(PermissionError):
        fs.rename("demo://refusing/a", "demo://refusing/new/er/a")
    assert fs.listdir("demo://refusing") == ["a"]


def test_join_takes_local_names_as_the_locale_spells_them(tmp_path):
    (tmp_path / "été").write_text("x")
    script = """if True:
        import modfs, os, sys
        for root in (sys.argv[1], "file://" + sys.argv[1]):
            for name in (*os.listdir(sys.argv[1]), *modfs.listdir(root)):
                assert modfs.read_text(modfs.join(root, name)) == "x"
    """
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=os.environ | locale, check=True)
