"""Which fsspec protocols become schemes."""

import importlib
import subprocess
import sys

import pytest
from fsspec.implementations.sftp import SFTPFileSystem

import modfs
import modfs_fsspec
from modfs import PluginError, UnknownSchemeError

registry = importlib.import_module("fsspec.registry")


def test_schemes_are_found_without_importing_their_packages():
    program = (
        "import sys, modfs_fsspec; print(*modfs_fsspec.schemes());"
        "assert not {'gcsfs', 'adlfs', 's3fs', 'pyarrow', 'requests'} & set(sys.modules)"
    )
    found = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"memory", "gcs", "abfs", "webhdfs"} <= set(found)
    assert not {"modfs", "simplecache", "oss", "smb", "async_wrapper"} & set(found)


@pytest.mark.parametrize("scheme", ["modfs", "nonesuch", "filecache"])
def test_a_name_that_is_no_store_is_unknown(scheme):
    with pytest.raises(UnknownSchemeError):
        modfs.ModularFileSystem().stat(f"{scheme}://a/b")


@pytest.mark.parametrize(
    ("scheme", "module", "line"),
    [
        ("oss", "ossfs", "pip install ossfs"),
        ("smb", "smbclient", "pip install smbprotocol"),
        ("gcs", "gcsfs", "pip install 'modfs[gs]'"),
        ("abfs", "adlfs", "pip install 'modfs[az]'"),
    ],
)
def test_a_missing_package_gives_the_line_that_installs_it(scheme, module, line, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PluginError) as raised:
        modfs.ModularFileSystem().stat(f"{scheme}://a/b")
    assert str(raised.value).endswith(line)


@pytest.mark.parametrize(("scheme", "module"), [("gs", "gcsfs"), ("az", "adlfs")])
def test_a_cloud_plugin_without_its_package_names_the_extra(scheme, module):
    program = f"import sys, modfs; sys.modules['{module}'] = None; modfs.stat('{scheme}://a/b')"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.strip().endswith(f"pip install 'modfs[{scheme}]'")


def test_a_configuration_may_name_the_cloud_plugins_by_their_first_modules():
    names = {"g": "modfs_fsspec.gcs:GcsBackend", "a": "modfs_fsspec.azure:AzureBackend"}
    fs = modfs.ModularFileSystem({f"{key}1": {"plugin": name} for key, name in names.items()})
    assert fs.host.backend_class("g1") is fs.host.backend_class("gs")
    assert fs.host.backend_class("a1") is fs.host.backend_class("az")


def test_fsspec_s_ways_to_the_disk_are_known_for_that_disk(tmp_path):
    disk = modfs_fsspec.resolve("local")("")
    below = modfs_fsspec.resolve("dir")("", path=str(tmp_path), target_protocol="file")
    assert below.locate("a/b") == disk.locate(f"{tmp_path}/a/b"[1:])
    assert "machine_root" not in below.features
    top = modfs_fsspec.resolve("dir")("", path="/", target_protocol="file")
    assert "machine_root" in top.features
    memory = modfs_fsspec.resolve("dir")("", path="/", target_protocol="memory")
    assert (memory.features, memory.locate("a")[0] == disk.locate("a")[0]) == (set(), False)


def test_a_package_that_fails_to_import_shows_its_cause(tmp_path, monkeypatch):
    (tmp_path / "broken_fs.py").write_text("raise ImportError('libfoo.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(registry.known_implementations, "broken", {"class": "broken_fs.Fs"})
    with pytest.raises(PluginError, match=r"libfoo\.so is missing"):
        modfs_fsspec.resolve("broken")


def test_other_names_for_a_store_lead_to_its_own_plugin():
    names = {name: modfs_fsspec.resolve(name).__name__ for name in ("gcs", "abfss", "s3a")}
    assert names == {"gcs": "GcsBackend", "abfss": "AzureBackend", "s3a": "S3Backend"}


def test_ssh_without_a_host_key_check_is_refused_under_any_name(monkeypatch):
    monkeypatch.setitem(registry._registry, "myssh", type("Mine", (SFTPFileSystem,), {}))
    config = {
        "dir": {
            "path": "/",
            "target_protocol": "sftp",
            "target_options": {"host": "127.0.0.1", "port": 9},
        },
        "zip": {"fo": "ssh://127.0.0.1:9/a.zip"},
    }
    for uri in ("myssh://127.0.0.1:9/a", "dir:///a", "zip:///a"):
        with pytest.raises(PluginError, match="host key"):
            modfs.ModularFileSystem(config).stat(uri)
