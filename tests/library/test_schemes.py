"""The module's functions, and the calls about schemes themselves."""

import inspect

import pytest

import modfs
from tests.support.schemes import BUNDLED, FiveMethodBackend, only


def test_every_method_is_also_a_function_of_the_module():
    methods = {name for name in vars(modfs.ModularFileSystem) if not name.startswith("_")}
    for name in methods - {"close"}:
        method = getattr(modfs.ModularFileSystem(), name)
        assert inspect.signature(getattr(modfs, name)) == inspect.signature(method)


@only(*BUNDLED)
def test_the_bundled_schemes_keep_every_promise(fs, place):
    assert set(fs.capabilities(place.root).guarantees.values()) == {"yes"}


@only("five")
def test_capabilities_show_what_a_small_plugin_lacks(fs, place):
    capabilities = fs.capabilities(place.root)
    support = [capabilities.operations[name] for name in ("write", "open_writer", "make_link")]
    assert support == ["native", "derived", "missing"]
    assert capabilities.guarantees["failed_write_changes_nothing"] == "yes"
    assert capabilities.guarantees["exclusive_create"].startswith("no")


def test_a_registered_scheme_belongs_to_one_filesystem_which_flushes_and_closes_it(tmp_path):
    calls = []

    class Watched(FiveMethodBackend):
        api = (1, 0)

        def flush_caches(self):
            calls.append("flush_caches")

        def close(self):
            calls.append("close")

    with modfs.ModularFileSystem({"own": {"folder": tmp_path}}) as fs:
        fs.register("own", Watched)
        assert {"file", "mem", "own", "s3"} <= set(fs.schemes())
        fs.write_bytes("own://store/a", b"x")
        fs.flush_caches()
    assert calls == ["flush_caches", "close"]
    with fs:
        assert fs.read_bytes("own://store/a") == b"x"
    assert "own" not in modfs.schemes()
    with pytest.raises(modfs.UnknownSchemeError):
        modfs.read_bytes("own://store/a")
