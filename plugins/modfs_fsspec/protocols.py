"""Chooses the backend for an fsspec protocol."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any

from modfs.plugin import Backend, PluginError
from modfs_fsspec import packages

# fsspec's other names for stores that have a plugin of their own.
_SCHEME_OF = {"abfs": "az", "abfss": "az", "gcs": "gs", "local": "file", "s3a": "s3"}

# Other bridges serve these.
_SERVED_ELSEWHERE = {"ftp", "tar", "webdav", "zip"}

# These name no store: they are modfs itself, dispatchers, caches that serve old bytes, or retired.
_WITHHELD = {
    "adl",
    "asyncwrapper",
    "blockcache",
    "cached",
    "filecache",
    "generic",
    "modfs",
    "simplecache",
}

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*")


def schemes() -> Iterable[str]:
    """Give the protocols whose packages are installed, importing none of those."""
    return sorted(
        protocol
        for protocol, class_name in _protocols().items()
        if packages.is_installed(packages.needed_by(class_name))
    )


def resolve(scheme: str) -> type[Backend] | None:
    """Give the backend for an fsspec protocol, or None if fsspec knows none by that name."""
    class_name = None if scheme in _SERVED_ELSEWHERE else _protocols().get(scheme)
    if class_name is None:
        return None
    packages.require(packages.needed_by(class_name), scheme)
    if scheme in _SCHEME_OF:
        return packages.own_plugin(_SCHEME_OF[scheme])
    return _bridge(scheme, _filesystem_class(scheme))


def _protocols() -> dict[str, str]:
    """Map each protocol on offer to the dotted name of its class."""
    from fsspec.registry import known_implementations, registry

    names = {protocol: known["class"] for protocol, known in known_implementations.items()}
    names |= {protocol: f"{cls.__module__}.{cls.__name__}" for protocol, cls in registry.items()}
    return {
        protocol: name
        for protocol, name in names.items()
        if _SCHEME.fullmatch(protocol) and protocol not in _WITHHELD | _SERVED_ELSEWHERE
    }


def _filesystem_class(protocol: str) -> Any:
    import fsspec

    try:
        return fsspec.get_filesystem_class(protocol)
    except Exception as error:
        cause = error.__cause__ or error
        raise PluginError(f"fsspec cannot load the protocol {protocol}: {cause}") from error


@functools.cache
def _bridge(protocol: str, filesystem_class: Any) -> type[Backend]:
    from modfs.toolkit.fsspec_instances import refuse_ssh
    from modfs_fsspec.backend import FsspecBackend
    from modfs_fsspec.disks import DiskBackend, may_be_disk

    refuse_ssh(filesystem_class, {})
    base = DiskBackend if may_be_disk(filesystem_class) else FsspecBackend
    fields = {
        "__module__": FsspecBackend.__module__,
        "api": base.api,
        "features": base.features,
        "protocol": protocol,
        "filesystem_class": filesystem_class,
    }
    return type(f"FsspecBackend[{protocol}]", (base,), fields)
