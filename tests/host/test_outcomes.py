"""The host looks at what a write has stored, and clears up after one that failed."""

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from modfs.plugin import Backend, Checksum, Entry, Part, Upload, WriteOptions, temporary_name


class Careless(Backend):
    """Says that all is well, whatever `damage` has done to the bytes."""

    api = (1, 0)

    def __init__(self, authority):
        self.files, self.looks, self.damage = {"a": b"old"}, 0, lambda data: data

    def stat(self, path):
        self.looks += 1
        if path not in self.files:
            raise FileNotFoundError(path)
        md5 = Checksum("md5", hashlib.md5(self.files[path]).hexdigest())
        return Entry(path, len(self.files[path]), checksums=(md5,))

    def read(self, path, offset, length):
        return self.files[path][offset:][:length]

    def write(self, path, source, options):
        self.files[path] = self.damage(source.read())

    def delete(self, path):
        self.files.pop(path, None)


class Replying(Careless):
    def write(self, path, source, options):
        super().write(path, source, options)
        return Entry(path, len(self.files[path]))


class Renaming(Careless):
    def rename(self, source, target):
        self.files[target] = self.files.pop(source)


class Staging(Renaming):
    features = frozenset({"atomic_write"})

    def begin_upload(self, path, options):
        self.files[temporary_name(write_id := options.write_id or "0" * 16)] = b""
        return write_id

    def upload_part(self, upload, part, source):
        self.write_chunk(upload, source.read())
        return part

    def open_writer(self, path, options):
        return Upload(path, self.begin_upload(path, options), options)

    def write_chunk(self, writer, data):
        self.files[temporary_name(writer.id)] += self.damage(bytes(data))

    def prepare_writer(self, writer):
        pass

    def commit_writer(self, writer):
        self.rename(temporary_name(writer.id), writer.path)

    def abort_writer(self, writer):
        self.delete(temporary_name(writer.id))

    def complete_upload(self, upload, parts):
        self.commit_writer(upload)

    def abort_upload(self, upload):
        self.abort_writer(upload)


@pytest.fixture
def fs():
    with modfs.ModularFileSystem() as fs:
        yield fs


def mounted(fs, plugin, damage=None):
    fs.register("toy", plugin)
    mount = fs.host.locate("toy://store/a").mount
    mount.backend.damage = damage or mount.backend.damage
    return mount


def shortened(data):
    return data[:-1]


@pytest.mark.parametrize("damage", [shortened, bytes.upper])
def test_a_plugin_that_stores_other_bytes_never_reports_success(fs, damage):
    mounted(fs, Careless, damage)
    with pytest.raises(OSError, match="The store holds"):
        fs.write_bytes("toy://store/a", b"new bytes")


@pytest.mark.parametrize("damage", [shortened, bytes.upper])
def test_a_write_that_the_host_stages_is_checked_before_the_rename(fs, damage):
    store = mounted(fs, Renaming, damage).backend
    with pytest.raises(OSError, match="The store holds"):
        fs.write_bytes("toy://store/a", b"new bytes")
    assert store.files == {"a": b"old"}


def test_a_stream_that_the_plugin_stages_is_checked_before_the_rename(fs):
    store = mounted(fs, Staging, shortened).backend
    with pytest.raises(OSError, match="holds 8 bytes"), fs.open("toy://store/a", "wb") as file:
        file.write(b"new bytes")
    assert store.files == {"a": b"old"}


def test_an_upload_that_the_plugin_stages_is_checked_before_the_rename(fs):
    mount = mounted(fs, Staging, shortened)
    upload = Upload("a", mount.writable.begin_upload("a", WriteOptions()), WriteOptions())
    part = mount.writable.upload_part(upload, Part(1, 0, 9), io.BytesIO(b"new bytes"))
    with pytest.raises(OSError, match="holds 8 bytes"):
        mount.writable.complete_upload(upload, [part])
    assert mount.backend.files["a"] == b"old"


def test_a_reply_that_proves_the_length_spares_the_look(fs):
    store = mounted(fs, Replying).backend
    fs.write_bytes("toy://store/a", b"new bytes")
    assert (store.files, store.looks) == ({"a": b"new bytes"}, 0)


def test_another_writer_between_the_write_and_the_look_is_no_failure(fs):
    outcomes = [b"new bytes", b"theirs"]
    store = mounted(fs, Careless, lambda _: outcomes.pop()).backend
    fs.write_bytes("toy://store/a", b"new bytes")
    assert store.files == {"a": b"new bytes"}


@pytest.fixture(params=["file", "mem"])
def root(request, fs, tmp_path):
    root = str(tmp_path) if request.param == "file" else f"mem://{tmp_path.name}/root"
    fs.makedirs(f"{root}/old")
    return root


def test_a_failed_write_removes_the_parents_that_it_made_and_no_others(fs, root):
    fs.open_writable(f"{root}/old/p/q/a").abort()
    where = fs.host.locate(f"{root}/old/r/s/a")
    with pytest.raises(OSError, match="bytes"):
        where.mount.writable.write(where.path, io.BytesIO(b"short"), WriteOptions(9, crc32=1))
    assert fs.listdir(f"{root}/old") == []


def test_an_aborted_upload_removes_its_parents(fs, tmp_path):
    where = fs.host.locate(tmp_path / "p/q/a")
    writable, options = where.mount.writable, WriteOptions()
    writable.abort_upload(Upload(where.path, writable.begin_upload(where.path, options), options))
    assert list(tmp_path.iterdir()) == []


def test_the_last_of_several_failed_writers_removes_their_parents(fs, root):
    for file in [fs.open_writable(f"{root}/old/p/{name}") for name in "ab"]:
        file.abort()
    assert fs.listdir(f"{root}/old") == []


def test_a_directory_that_was_asked_for_meanwhile_stays(fs, root):
    file = fs.open_writable(f"{root}/old/p/a")
    fs.makedirs(f"{root}/old/p")
    file.abort()
    assert fs.listdir(f"{root}/old") == ["p"]


@pytest.mark.parametrize("append", [False, True])
def test_a_failure_does_not_break_an_unrelated_writer_in_the_new_directory(fs, root, append):
    failing = fs.open_writable(f"{root}/p/q/a")
    with (
        modfs.ModularFileSystem() as other,
        other.open_writable(f"{root}/p/q/b", append=append) as file,
    ):
        failing.abort()
        file.write(b"kept")
    assert fs.read_bytes(f"{root}/p/q/b") == b"kept"


def test_writes_succeed_while_others_keep_failing_in_their_new_directories(fs, root):
    def work(number):
        folder = f"{root}/{number // 4}/deeper"
        if number % 4 == 2:
            fs.write_bytes(f"{folder}/kept", b"x")
        else:
            fs.open_writable(f"{folder}/{number}").abort()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(400)))
    assert len(fs.glob(f"{root}/*/deeper/kept")) == 100
