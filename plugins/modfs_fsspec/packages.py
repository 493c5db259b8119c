"""Which package a protocol needs, and the line that installs it."""

from __future__ import annotations

import importlib.util
import sys

from modfs.plugin import Backend, PluginError

# What the implementations inside fsspec import.
_NEEDED_INSIDE_FSSPEC = {
    "arrow": "pyarrow",
    "dask": "distributed",
    "dbfs": "requests",
    "gist": "requests",
    "git": "pygit2",
    "github": "requests",
    "http": "aiohttp",
    "jupyter": "requests",
    "libarchive": "libarchive",
    "sftp": "paramiko",
    "smb": "smbclient",
    "webhdfs": "requests",
}

# Modules that are not installed under their own name.
_REQUIREMENTS = {
    "adlfs": "'modfs[az]'",
    "fsspec_xrootd": "fsspec-xrootd",
    "gcsfs": "'modfs[gs]'",
    "gdrive_fsspec": "gdrive-fsspec",
    "lakefs_spec": "lakefs-spec",
    "libarchive": "libarchive-c",
    "morefs": "'morefs[asynclocal]'",
    "smbclient": "smbprotocol",
    "webdav4": "'webdav4[fsspec]'",
}


def needed_by(class_name: str) -> str:
    """Give the top-level module without which the class of this dotted name cannot work."""
    words = class_name.replace(":", ".").split(".")
    if words[:2] == ["fsspec", "implementations"]:
        return _NEEDED_INSIDE_FSSPEC.get(words[2], "fsspec")
    return words[0]


def is_installed(module: str) -> bool:
    if module in sys.modules:
        return sys.modules[module] is not None
    return importlib.util.find_spec(module) is not None


def require(module: str, scheme: str) -> None:
    if not is_installed(module):
        line = f"pip install {_REQUIREMENTS.get(module, module)}"
        raise PluginError(f"{scheme}:// needs the package {module}. Install it with: {line}")


def own_plugin(scheme: str) -> type[Backend]:
    """Give the class that modfs itself installs for a scheme."""
    from importlib.metadata import distribution

    backend: type[Backend] = (
        distribution("modfs").entry_points.select(group="modfs.schemes")[scheme].load()
    )
    return backend
