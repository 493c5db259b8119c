"""Offers `webdav` as a bridge does, so that another package's plugin for it comes first."""

from __future__ import annotations

from modfs.plugin import Backend


def schemes() -> list[str]:
    return ["webdav"]


def resolve(scheme: str) -> type[Backend] | None:
    if scheme != "webdav":
        return None
    from modfs_webdav.backend import WebdavBackend

    return WebdavBackend
