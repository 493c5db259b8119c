"""Entries as plain tuples, which `marshal` moves five times as fast as `pickle` does named ones."""

from __future__ import annotations

from typing import Any

from modfs.plugin import Attributes, Checksum, Entry

_new = tuple.__new__


def pack_entry(entry: Entry) -> tuple[Any, ...]:
    checksums = entry.checksums and [it[:] for it in entry.checksums]
    return entry[:5], entry.attributes and entry.attributes[:], checksums, entry[7:]


def unpack_entry(packed: Any) -> Entry:
    head, attributes, checksums, tail = packed
    attributes = attributes and _new(Attributes, attributes)
    checksums = checksums and tuple([_new(Checksum, it) for it in checksums])
    return _new(Entry, (*head, attributes, checksums, *tail))
