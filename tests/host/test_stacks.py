"""Schemes that stack: how they are found, and what a wrapper gets from its base."""

import errno
import os
import pickle
import uuid

import pytest

import modfs
from modfs import (
    ConfigError,
    InvalidURIError,
    ModularFileSystem,
    PluginError,
    UnknownSchemeError,
    UnsupportedOperationError,
    transfer,
)
from modfs.host.inventory import describe_scheme
from modfs.plugin import OPERATIONS, Operation, Wrapper, hookimpl, retryable
from modfs.testing import Conformance, Store
from tests.host.backends import DictBackend
from tests.host.wrappers import CONFIG, KEY, Clear, Sealed
from tests.support.fault_proxy import FaultProxy


def stacked(**tables):
    return ModularFileSystem(CONFIG | tables)


@pytest.fixture
def volume():
    return f"mem://{uuid.uuid4().hex}"


class TestTheTutorialsWrapper(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls):
        config = {"sealed": {"key": KEY}, "demo": {"plugin": SharedDict}}
        return Store("sealed+demo://kit", config=config, backend=Sealed, page_size=20)


class SharedDict(DictBackend):
    state = None

    def __init__(self, authority):
        SharedDict.state = SharedDict.state or vars(DictBackend(authority))
        vars(self).update(SharedDict.state)


def test_wrappers_stack_to_any_depth_and_a_named_scheme_holds_a_stack(volume):
    with stacked(vault={"plugin": "sealed+clear+sealed+mem"}) as fs:
        fs.write_bytes(f"sealed+clear+sealed+{volume}/a", b"text")
        assert fs.read_bytes(volume.replace("mem", "vault", 1) + "/a") == b"text"
        sizes = [fs.stat(f"{'sealed+' * depth}{volume}/a").size for depth in range(3)]
        assert sizes == [60, 32, 4]


def test_a_scheme_with_a_plus_in_its_name_wins_and_can_be_a_base():
    with stacked() as fs:
        fs.register("clear+mem", DictBackend)
        fs.write_bytes("sealed+clear+mem://plus/a", b"text")
        assert fs.exists("clear+mem://plus/a")
        assert not fs.exists("mem://plus/a")


def test_a_stacks_own_settings_override_its_wrappers(volume, monkeypatch):
    with stacked() as fs:
        fs.write_bytes(f"sealed+{volume}/a", b"text")
    monkeypatch.setenv("MODFS_SEALED_MEM_KEY", "11" * 32)
    with ModularFileSystem({"sealed": {"plugin": Sealed}, "clear": {"plugin": Clear}}) as fs:
        monkeypatch.setenv("MODFS_SEALED_KEY", KEY)
        assert fs.read_bytes(f"sealed+clear+{volume}/a") == b"text"
        with pytest.raises(OSError, match="another key"):
            fs.read_bytes(f"sealed+{volume}/a")


@pytest.mark.parametrize(
    ("uri", "error", "message"),
    [
        ("sealed://v/a", InvalidURIError, "stands on another scheme"),
        ("mem+file:///a", UnknownSchemeError, "mem is no wrapper"),
        ("sealed+meme://v/a", UnknownSchemeError, "did you mean mem"),
        ("loop://v/a", ConfigError, "stands on itself"),
        ("clear+" * 40 + "mem://v/a", ConfigError, "more than 16"),
        ("sealed+mem:/v/a", InvalidURIError, "two slashes"),
    ],
)
def test_a_stack_that_cannot_be_says_why(uri, error, message):
    with stacked(loop={"plugin": "clear+loop"}) as fs, pytest.raises(error, match=message):
        fs.exists(uri)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"keeps": "names"}, "must be a set"),
        ({"keeps": {"names"}}, "needs size_of"),
        ({"keeps": {"names"}, "size_of": Sealed.size_of}, "lacks a way to read"),
        ({"keeps": {"content"}}, "needs base_path"),
    ],
)
def test_a_wrapper_must_say_what_the_host_cannot_know(members, message):
    with pytest.raises(PluginError, match=message):
        ModularFileSystem().register("w", type("W", (Wrapper,), {"api": (1, 1), **members}))


@pytest.mark.parametrize("wrapper", ["sealed", "clear", "suffixed"])
def test_a_read_only_base_stays_so(volume, wrapper):
    with stacked(mem={"read_only": True}) as fs:
        with pytest.raises(UnsupportedOperationError) as caught:
            fs.write_bytes(f"{wrapper}+{volume}/a", b"text")
        assert caught.value.errno == errno.EROFS


def test_a_layer_on_the_base_applies_even_if_it_comes_late(volume):
    class Guard:
        @hookimpl
        def modfs_wrap_backend(self, table, context):
            if context.scheme == "mem":
                return {name: call for name, call in table.items() if "delete" not in name}
            return None

    with stacked() as fs:
        fs.write_bytes(f"suffixed+{volume}/a", b"text")
        fs.add_hooks(Guard())
        for uri in (f"suffixed+{volume}/a", f"sealed+{volume}/a.x"):
            with pytest.raises(UnsupportedOperationError, match="layer on mem withholds delete"):
                fs.remove(uri)


def test_retries_are_not_multiplied(pauses):
    attempts = []

    class Away(DictBackend):
        def write(self, path, source, options):
            attempts.append(path)
            raise retryable(ConnectionResetError())

    with stacked(demo={"plugin": Away, "retries": 2}) as fs, pytest.raises(ConnectionError):
        fs.write_bytes("sealed+clear+sealed+demo://v/a", b"text")
    assert len(attempts) == 3


def test_a_stack_survives_pickling_and_fork(tmp_path):
    uri = f"sealed+file://{tmp_path}/a"
    with stacked() as fs:
        fs.write_bytes(uri, b"text")
        assert pickle.loads(pickle.dumps(fs)).read_bytes(uri) == b"text"
        with fs.open_random(uri) as file:
            if not (child := os.fork()):
                try:
                    fs.write_bytes(uri + "2", file.read_at(0, 4))
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
        assert fs.read_bytes(uri + "2") == b"text"


def test_a_wrapper_claims_no_guarantee_that_its_base_lacks():
    with stacked(demo={"plugin": DictBackend}) as fs:
        assert fs.capabilities("sealed+demo://v").features == DictBackend.features
        assert describe_scheme(fs.host, "sealed+demo").capabilities.features == DictBackend.features
        with pytest.raises(UnsupportedOperationError):
            fs.open("sealed+demo://v/a", "xb")


def test_a_wrapper_that_only_reads_by_itself_keeps_all_the_ways_to_write(minio):
    with stacked(s3=minio.options) as fs:
        base, wrapped = (fs.host.locate(f"{it}s3://bucket").mount for it in ("", "reading+"))
        lost = base.native.keys() - wrapped.native.keys()
        assert {"read_file", "read_files"} <= lost
        assert {"write_files", "upload_part", "copy", "delete_many"} <= wrapped.native.keys()
        assert wrapped.features == base.features - {"fork_safe"}
        assert wrapped.part_limits == base.part_limits


def test_an_operation_that_is_newer_than_a_wrapper_cannot_go_around_it(monkeypatch):
    from modfs import plugin
    from modfs.host.loading.inheritance import inherited_operations
    from tests.host.wrappers import Reading

    monkeypatch.setitem(plugin._operations, "new", Operation("new", (), stands_in_for=("read",)))
    monkeypatch.setitem(plugin._operations, "other", Operation("other", ()))
    found = [inherited_operations(it, OPERATIONS.keys()) for it in (Clear, Reading, Sealed)]
    assert [it & {"new", "other"} for it in found] == [{"new", "other"}, {"other"}, set()]


def test_a_wrapper_that_changes_bytes_shows_nothing_of_what_is_stored(minio, tmp_path):
    bucket = minio.new_bucket()
    (tmp_path / "tree/empty").mkdir(parents=True)
    (tmp_path / "tree/a").write_bytes(b"text")
    with FaultProxy(minio) as proxy, stacked(s3=proxy.options) as fs:
        root = f"sealed+s3://{bucket}"
        fs.sync(tmp_path / "tree", f"{root}/x")
        assert [(it.size, it.checksums) for it in fs.scandir(f"{root}/x") if it.size] == [(4, ())]
        assert minio.get(bucket, "x/empty/") == b""
        assert fs.sync(tmp_path / "tree", f"{root}/x").copied == 0
        fs.copy(f"{root}/x/a", f"s3://{bucket}/plain")
        transfer.move(fs.host, f"s3://{bucket}/plain", f"{root}/again")
        assert b"text" not in minio.get(bucket, "again")
        proxy.inject("flip_download")
        assert fs.read_bytes(f"{root}/again") == b"text"
        assert "CopyObject" not in proxy.operations()


def test_a_file_that_is_too_short_to_be_the_wrappers_fails_and_is_not_taken_for_empty(volume):
    with stacked() as fs:
        fs.write_bytes(f"{volume}/d/a", b"stray")
        fs.write_bytes(f"{volume}/out/a", b"")
        with pytest.raises(modfs.TransferError):
            fs.sync(f"sealed+{volume}/d", f"{volume}/out")


@pytest.mark.parametrize(
    "uri",
    [
        "zip+http://me:hunter22@127.0.0.1:9/a.zip/m",
        "zip+http://hunter22@127.0.0.1:9/a.zip/m",
        "zip+http://127.0.0.1:9/a.zip?code=hunter22/m",
        "clear+sealed+http://127.0.0.1:9/a?code=hunter22",
        "zip+http:/me:hunter22@127.0.0.1:9/a.zip/m",
    ],
)
def test_secrets_in_a_stacks_uri_stay_masked(uri):
    with stacked(http={"retries": 0}) as fs, pytest.raises((OSError, InvalidURIError)) as caught:
        fs.read_bytes(uri)
    assert "hunter22" not in f"{caught.value} {caught.value!r}"
    assert "127.0.0.1" in str(caught.value)
