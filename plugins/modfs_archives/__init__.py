"""Offers `tar` and `zip` as a bridge does, so that another package's plugins come first."""

from __future__ import annotations

from modfs.plugin import Backend


def schemes() -> list[str]:
    return ["tar", "zip"]


def resolve(scheme: str) -> type[Backend] | None:
    if scheme not in schemes():
        return None
    from modfs_archives.backend import TarBackend, ZipBackend

    return TarBackend if scheme == "tar" else ZipBackend
