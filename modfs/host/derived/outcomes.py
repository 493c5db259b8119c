"""Seeing that the store holds what was written to it, whatever the plugin replied."""

from __future__ import annotations

import errno
from collections.abc import Callable
from typing import Any, NamedTuple

from modfs.errors import os_error
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native
from modfs.plugin import UNKNOWN_SIZE, Entry, WriteOptions, temporary_name
from modfs.toolkit.paths import parent_prefix


class WrongOutcomeError(OSError):
    """The name holds something other than what was just written to it."""


class Sent(NamedTuple):
    """The content that a write was to store."""

    size: int | None
    crc32: int | None = None
    digest: Callable[[str], str | None] = lambda algorithm: None
    """Computes another kind of checksum, where the bytes are still at hand."""

    def difference(self, stored: Entry) -> str | None:
        if self.size is not None and stored.size not in (self.size, UNKNOWN_SIZE):
            return f"{stored.size} bytes instead of the {self.size} that were written"
        for algorithm, digest, certain in stored.checksums:
            known = algorithm == "crc32" and self.crc32 is not None
            if certain and (ours := f"{self.crc32:08x}" if known else self.digest(algorithm)):
                return None if ours == digest else f"bytes with another {algorithm}"
        return None

    def require(self, stored: Entry) -> None:
        if difference := self.difference(stored):
            raise WrongOutcomeError(errno.EIO, f"The store holds {difference}")


class Outcomes:
    def __init__(self, native: Native, listing: Listing) -> None:
        self._native = native
        self._listing = listing
        self.are_proven = not native.features.isdisjoint({"verified_write", "no_network"})
        """Whether the plugin's success is proof enough."""
        self.can_look_first = not self.are_proven and native.has("rename")
        """Whether the plugin may gather a file under a temporary name, where it can be checked."""

    def entry_in(self, reply: Any, path: str) -> Entry | None:
        """Plugins may give anything that is not an `Entry` for "unknown", as `write` calls do."""
        return (
            self._native.checked_entry("write", reply, path) if isinstance(reply, Entry) else None
        )

    def checked(self, reply: Any, path: str, options: WriteOptions, sent: Sent) -> Entry | None:
        """Give the published file's entry if it is known, or raise if the file is not `sent`."""
        entry = self.entry_in(reply, path)
        if self.are_proven or options.append or path.endswith("/"):
            return entry
        if entry is not None and sent.difference(entry) is None:
            return entry
        try:
            stored = self._listing.stat_file(path)
        except PermissionError:
            if entry is None:
                return None  # The right to write a file does not imply the right to look at it.
            stored = entry
        except FileNotFoundError:
            raise os_error(errno.EIO, "The store took the file, and then did not have it") from None
        # Conditional writers expect each other, and the next may have come already.
        is_conditional = options.exclusive or options.if_version is not None
        if is_conditional and entry is None and stored.size >= (sent.size or 0):
            return None if sent.difference(stored) else stored
        sent.require(stored)
        return stored

    def staged(self, path: str, write_id: str) -> Entry | None:
        """Describe the file in which a plugin has gathered a write, if it is in the usual place."""
        try:
            entry = self._listing.stat_file(parent_prefix(path) + temporary_name(write_id))
        except (FileNotFoundError, PermissionError):
            return None
        return None if entry.is_dir else entry
