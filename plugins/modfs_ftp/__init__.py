"""Offers `ftp` as a bridge does, so that another package's plugin for it comes first."""

from __future__ import annotations

from modfs.plugin import Backend


def schemes() -> list[str]:
    return ["ftp"]


def resolve(scheme: str) -> type[Backend] | None:
    if scheme != "ftp":
        return None
    from modfs_ftp.backend import FtpBackend

    return FtpBackend
