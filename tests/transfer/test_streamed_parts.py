"""A large download whose parts go from the socket to the file, piece by piece."""

import errno
import os

import pytest

import modfs
from modfs.plugin import hookimpl
from tests.transfer.world import MIB, noise

DATA = noise(3 * MIB) + bytes(2 * MIB) + noise(6 * MIB + 7)


@pytest.fixture
def trees(world, proxy, short_pauses):
    source, target = world.tree("s3"), world.tree("disk", {"f": b"old"})
    world.fs.write_bytes(source / "f", DATA)
    world.configure("s3", **proxy.options)
    return source, target


@pytest.mark.parametrize("fault", ["cut_body", "500", "flip_download"])
def test_a_spoilt_part_comes_again(world, proxy, trees, fault):
    proxy.inject(fault, "GetObject")
    world.sync(*trees)
    assert trees[1].files() == {"f": DATA}
    assert proxy.faults() == [fault]


def test_a_disk_s_error_is_not_retried_at_the_store(world, proxy, trees, monkeypatch):
    def pwrite(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", pwrite)
        with pytest.raises(modfs.TransferError, match="No space"):
            world.sync(*trees)
    assert proxy.operations().count("GetObject") <= 2
    assert trees[1].files() == {"f": b"old"}


@pytest.mark.parametrize("guarded", ["read_into", "upload_part"])
def test_a_layer_over_the_older_operation_sees_every_part(proxy, trees, guarded):
    seen = []

    class Layer:
        @hookimpl
        def modfs_wrap_backend(self, table, context):
            def watching(*args):
                seen.append(context.scheme)
                return table[guarded](*args)

            return {**table, guarded: watching}

    with modfs.ModularFileSystem({"s3": proxy.options}) as fs:
        fs.add_hooks(Layer())
        fs.copy(trees[0] / "f", trees[1] / "f")
    assert seen == ["s3" if guarded == "read_into" else "file"] * 2
    assert trees[1].files() == {"f": DATA}
