"""Every modfs scheme as one fsspec filesystem: `modfs://s3/bucket/key`."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from typing import Any

from modfs.errors import ConfigError, os_error
from modfs.filesystem import ModularFileSystem, default_filesystem
from modfs.host.host import Host
from modfs.host.loading.config import ConfigTables, Configuration
from modfs.host.loading.options import declared_options
from modfs.interop.fsspec_copying import Copying

# Consumers pass these to any filesystem. They concern caches and loops that modfs does without.
UNNEEDED_OPTIONS = frozenset(
    {
        "asynchronous",
        "auto_mkdir",
        "batch_size",
        "listings_expiry_time",
        "loop",
        "max_paths",
        "use_listings_cache",
    }
)


class ModfsFileSystem(Copying):
    """`config` is that of `ModularFileSystem`. Without it, the default instance serves."""

    def __init__(
        self, config: ConfigTables | None = None, anon: bool = False, **options: Any
    ) -> None:
        if unknown := sorted(options.keys() - UNNEEDED_OPTIONS):
            raise ConfigError(
                f"modfs has no storage option {unknown[0]!r}. Give options by scheme, as in "
                '{"config": {"s3": {"endpoint_url": "..."}}}'
            )
        super().__init__()
        self._own = None if config is None else ModularFileSystem(config)
        self._anonymous: set[str] | None = set() if anon else None
        if anon:
            self._own = self._own or variant_of_default({})

    def _uri(self, path: Any) -> str:
        uri = super()._uri(path)
        scheme, is_uri, _ = uri.lower().partition("://")
        if self._anonymous is not None and is_uri and scheme not in self._anonymous:
            self._give_up_credentials(scheme, uri)
            self._anonymous.add(scheme)
        return uri

    def _give_up_credentials(self, scheme: str, uri: str) -> None:
        host = self._modfs.host
        ground = ground_of(host, scheme)
        backend = host.backend_class(ground)
        switches = {option.name for option in declared_options(backend)[0]} & {"anon", "anonymous"}
        if switches:
            host.configuration.explicit.setdefault(ground, {}).update(dict.fromkeys(switches, True))
        elif "no_network" not in backend.features:
            # pandas asks for this after a refusal, and must still see a refusal.
            message = f"{ground} has no anonymous mode, so anon=True cannot be honoured"
            raise os_error(errno.EACCES, message)

    def to_dict(self, *, include_password: bool = True) -> dict[str, Any]:
        described: dict[str, Any] = super().to_dict(include_password=include_password)
        if not include_password:
            described.pop("config", None)
            described["args"] = []
        return described


def ground_of(host: Host, scheme: str) -> str:
    """Give the scheme at the bottom of a stack, which holds the store's options."""
    while base := host.base_of(scheme):
        scheme = base
    return scheme


def variant_of_default(tables: Mapping[str, Mapping[str, Any]]) -> ModularFileSystem:
    """Give an instance with the default one's schemes, hooks and options, and these on top."""
    variant = default_filesystem().__copy__()
    before = variant.host.configuration.explicit
    merged = {scheme: {**before.get(scheme, {}), **table} for scheme, table in tables.items()}
    variant.host.configuration = Configuration({**before, **merged})
    return variant
