import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from modfs.host import inventory
from modfs.plugin import hookimpl
from tests.host.backends import DictBackend, backend_of

PLUGIN = """
    import time
    from tests.host.backends import DictBackend

    class Demo(DictBackend):
        built = 0

        def __init__(self, authority):
            Demo.built += 1
            time.sleep(0.05)
            super().__init__(authority)
"""


def plugin_info(fs, scheme):
    return next(info for info in inventory.list_plugins(fs.host) if info.scheme == scheme)


def test_a_plugin_is_imported_on_first_use_and_listed_with_its_distribution(install):
    install("acme", PLUGIN, "[modfs.schemes]\nAcme = acme:Demo")
    fs = modfs.ModularFileSystem()
    assert "acme" in fs.schemes()
    assert "acme" not in sys.modules
    fs.write_bytes("ACME://v/a", b"x")
    assert fs.read_bytes("acme://v/a") == b"x"
    assert plugin_info(fs, "acme") == ("acme", "plugin", "acme:Demo", "acme", "1.2", None)


def test_first_use_from_many_threads_loads_once(install):
    install("acme", PLUGIN, "[modfs.schemes]\nacme = acme:Demo")
    fs = modfs.ModularFileSystem()
    with ThreadPoolExecutor(16) as pool:
        assert not any(pool.map(fs.exists, ["acme://v/a"] * 16))
    assert sys.modules["acme"].Demo.built == 1


@pytest.mark.parametrize("source", ["import no_such_driver", "raise SystemExit('no_such_driver')"])
def test_a_broken_plugin_breaks_only_its_scheme_and_never_falls_through(source, install):
    install("acme", source, "[modfs.schemes]\nmemory = acme:Demo")  # fsspec has this one too.
    fs = modfs.ModularFileSystem()
    with pytest.raises(modfs.PluginError, match=r"from acme.*no_such_driver"):
        fs.exists("memory://a")
    assert fs.isdir("mem://v")
    assert "no_such_driver" in plugin_info(fs, "memory").error


def test_two_claims_on_a_scheme_are_an_error_that_configuration_settles(install):
    install("acme", PLUGIN, "[modfs.schemes]\ndemo = acme:Demo")
    install("zenith", PLUGIN, "[modfs.schemes]\ndemo = zenith:Demo")
    with pytest.raises(modfs.PluginError, match=r"from acme.*from zenith.*plugin ="):
        modfs.ModularFileSystem().exists("demo://v/a")
    fs = modfs.ModularFileSystem({"demo": {"plugin": "zenith:Demo"}, "other": {"plugin": "demo"}})
    assert type(backend_of(fs)).__module__ == "zenith"
    assert type(backend_of(fs, "other://v")).__module__ == "zenith"


def test_an_unknown_scheme_names_those_that_exist():
    with pytest.raises(modfs.UnknownSchemeError, match=r"did you mean s3\?.*file.*mem"):
        modfs.exists("s33://bucket/key")


def test_register_replaces_a_scheme_that_is_in_use_in_that_instance_alone():
    fs = modfs.ModularFileSystem()
    fs.write_bytes("mem://replaced/a", b"x")
    fs.register("mem", DictBackend)
    assert not fs.exists("mem://replaced/a")
    assert modfs.exists("mem://replaced/a")


def test_a_hook_serves_unclaimed_schemes_before_the_bridge_but_takes_no_claimed_one():
    class Greedy:
        @hookimpl(tryfirst=True)
        def modfs_resolve_scheme(self, scheme):
            return DictBackend

    fs = modfs.ModularFileSystem()
    fs.add_hooks(Greedy())
    assert type(backend_of(fs, "memory://v")) is DictBackend
    assert type(backend_of(fs, "mem://v")) is not DictBackend


def test_installed_hooks_are_used_and_a_broken_one_is_reported(install):
    hooks = """
        from modfs.plugin import hookimpl

        @hookimpl
        def modfs_wrap_backend(table):
            return {name: call for name, call in table.items() if name != "rename"}
    """
    install("broken", "import no_such_driver", "[modfs.hooks]\nbroken = broken")
    install("acme", hooks, "[modfs.hooks]\nacme = acme")
    fs = modfs.ModularFileSystem()
    with pytest.warns(UserWarning, match="no_such_driver"):
        capabilities = fs.capabilities("mem://v")
    assert capabilities.operations["rename"] == "derived"
    assert "atomic_rename" not in capabilities.features
    assert "no_such_driver" in plugin_info(fs, "broken").error


def test_a_misspelt_hook_is_refused():
    class Misspelt:
        @hookimpl
        def modfs_wrap_backends(self, table):
            return table

    with pytest.raises(modfs.PluginError, match="modfs_wrap_backends"):
        modfs.ModularFileSystem().add_hooks(Misspelt())


def test_a_local_call_imports_no_other_plugin_and_nothing_heavy():
    program = "import sys, modfs; modfs.listdir('.'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name for name in modules if name.startswith("modfs_") and "." not in name} == {
        "modfs_file"
    }
    assert {"fsspec", "s3fs", "rich", "pycurl", "sqlite3", "asyncio"}.isdisjoint(modules)


def test_every_method_is_a_function_of_the_module():
    methods = {name for name in vars(modfs.ModularFileSystem) if name[0] != "_"} - {"close"}
    assert {name for name in modfs.__all__ if name[0].islower()} == {*methods, "install_fsspec"}
    assert all(getattr(modfs, name) for name in modfs.__all__)
