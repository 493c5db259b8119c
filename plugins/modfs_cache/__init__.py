"""Offers `cache` as a bridge does, so that another package's plugin of that name comes first."""

from __future__ import annotations

from modfs.plugin import Backend


def schemes() -> list[str]:
    return ["cache"]


def resolve(scheme: str) -> type[Backend] | None:
    if scheme != "cache":
        return None
    from modfs_cache.backend import CacheBackend

    return CacheBackend
