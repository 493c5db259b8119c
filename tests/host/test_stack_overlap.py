"""A wrapper and its base are one place, and two views of it."""

import os
import zipfile

import pytest

from modfs import ModularFileSystem, TransferError, transfer
from modfs.storage.remove import refuse_machine_root
from tests.host.backends import DictBackend
from tests.host.wrappers import CONFIG


@pytest.fixture
def fs():
    with ModularFileSystem(CONFIG) as fs:
        yield fs


def tree(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


CALLS = {
    "sync": lambda fs, a, b: fs.sync(a, b),
    "sync inside": lambda fs, a, b: fs.sync(a, f"{b}/inner"),
    "mirror from inside": lambda fs, a, b: fs.sync(f"{a}/d", b, delete=True),
    "copy a file": lambda fs, a, b: fs.copy(f"{a}/d/a", f"{b}/d/a"),
    "move a file": lambda fs, a, b: transfer.move(fs.host, f"{a}/d/a", f"{b}/d/a"),
    "rename a file": lambda fs, a, b: fs.rename(f"{a}/d/a", f"{b}/d/a"),
    "move a tree": lambda fs, a, b: transfer.move(fs.host, f"{a}/d", f"{b}/d/inner"),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_wrapper_and_its_own_base_folder_overlap(fs, tmp_path, call, direction):
    wrapped = f"sealed+clear+file://{tmp_path}/vault"
    fs.write_bytes(f"{wrapped}/d/a", b"text")
    (tmp_path / "alias").symlink_to("vault")
    before = tree(tmp_path)
    with pytest.raises(OSError, match=r"overlap|are the same"):
        CALLS[call](fs, *[wrapped, f"{tmp_path}/alias"][::direction])
    assert tree(tmp_path) == before


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("other", ["s3", "alias"])
def test_overlap_in_a_bucket_is_seen_even_under_another_address(minio, call, direction, other):
    bucket = minio.new_bucket()
    address = minio.options["endpoint_url"].replace("127.0.0.1", "127.1")
    alias = {**minio.options, "plugin": "s3", "endpoint_url": address}
    with ModularFileSystem(CONFIG | {"s3": minio.options, "alias": alias}) as fs:
        fs.write_bytes(f"sealed+s3://{bucket}/x/d/a", b"text")
        before = minio.get(bucket, "x/d/a")
        with pytest.raises(OSError, match=r"overlap|are the same"):
            CALLS[call](fs, *[f"sealed+s3://{bucket}/x", f"{other}://{bucket}/x"][::direction])
    assert (list(minio.keys(bucket)), minio.get(bucket, "x/d/a")) == (["x/d/a"], before)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_wrapper_with_names_of_its_own_overlaps_where_it_stores_them(fs, tmp_path, direction):
    wrapped = f"suffixed+file://{tmp_path}"
    fs.write_bytes(f"{wrapped}/d/a", b"text")
    for call, pair in [
        (fs.rename, [f"{wrapped}/d/a", f"{tmp_path}/d/a.x"]),
        (fs.sync, [f"{wrapped}/d", f"{tmp_path}/d"]),
        (fs.sync, [f"{wrapped}/d", f"{tmp_path}"]),
    ]:
        with pytest.raises(OSError, match="overlap"):
            call(*pair[::direction])
    fs.sync(f"{wrapped}/d", tmp_path / "out")
    assert tree(tmp_path) == {"d/a.x": b"text", "out/a": b"text"}


def test_a_link_does_not_replace_the_stored_file_that_it_leads_to(fs, tmp_path):
    fs.write_bytes(f"sealed+file://{tmp_path}/vault/a", b"text")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a").symlink_to(tmp_path / "vault/a")
    with pytest.raises(TransferError):
        fs.sync(tmp_path / "source", f"sealed+file://{tmp_path}/vault")
    assert fs.read_bytes(f"sealed+file://{tmp_path}/vault/a") == b"text"


def test_a_move_between_two_views_carries_the_bytes(fs, tmp_path):
    fs.write_bytes(tmp_path / "plain/a", b"text")
    transfer.move(fs.host, tmp_path / "plain", f"sealed+file://{tmp_path}/vault")
    assert fs.read_bytes(f"sealed+file://{tmp_path}/vault/a") == b"text"
    assert b"text" not in tree(tmp_path)["vault/a"]


def test_the_journal_does_not_take_a_file_for_its_wrapped_view(fs, tmp_path):
    from tests.host.wrappers import Clear

    class Upper(Clear):
        """As close to the disk as a wrapper can seem: the same sizes, versions and features."""

        keeps = frozenset({"names"})
        features = frozenset({"no_network"})

        def size_of(self, stored):
            return stored.size

        def read(self, path, offset, length):
            return self.base.read(path, offset, length).upper()

    fs.register("upper", Upper)
    fs.write_bytes(tmp_path / "source/a", b"text")
    os.utime(tmp_path / "source/a", (1000, 1000))
    for _ in range(2):
        fs.sync(tmp_path / "source", tmp_path / "copy")
    fs.sync(f"upper+file://{tmp_path}/source", tmp_path / "copy")
    assert tree(tmp_path / "copy") == {"a": b"TEXT"}


@pytest.mark.parametrize("wrapper", ["sealed", "suffixed", "clear+suffixed"])
def test_a_machines_root_is_guarded_through_a_wrapper(fs, wrapper):
    class Machine(DictBackend):
        features = DictBackend.features | {"machine_root"}

    fs.register("demo", Machine)
    fs.write_bytes(f"{wrapper}+demo://host/d/a", b"text")
    with pytest.raises(OSError, match="root directory"):
        fs.rmtree(f"{wrapper}+demo://host/")
    refuse_machine_root(fs.host.locate(f"{wrapper}+demo://host/d"))
    assert fs.exists(f"{wrapper}+demo://host/d/a")


@pytest.mark.parametrize("scheme", ["zip", "zip+file", "clear+zip+clear+file"])
def test_an_archive_is_unpacked_beside_itself_but_never_over_itself(fs, tmp_path, scheme):
    (tmp_path / "d").mkdir()
    with zipfile.ZipFile(tmp_path / "d/a.zip", "w") as archive:
        archive.writestr("a.zip", b"member")
        archive.writestr("sub/d/a.zip", b"member")
    uri, before = f"{scheme}://{tmp_path}/d/a.zip", tree(tmp_path)
    for call in [
        lambda: fs.sync(uri, tmp_path / "d"),
        lambda: fs.sync(f"{uri}/sub", tmp_path),
        lambda: fs.sync(f"{uri}/sub", tmp_path / "d", delete=True),
        lambda: fs.copy(f"{uri}/a.zip", f"{tmp_path}/d/"),
    ]:
        with pytest.raises(TransferError, match="overlap"):
            call()
    assert tree(tmp_path) == before
    fs.sync(f"{uri}/sub", tmp_path / "d")
    fs.sync(f"{uri}/sub", tmp_path / "d/out", delete=True)
    assert tree(tmp_path) == before | {"d/d/a.zip": b"member", "d/out/d/a.zip": b"member"}
