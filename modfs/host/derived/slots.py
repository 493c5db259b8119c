"""Putting the derived operations together."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from modfs.host.derived.directories import Directories
from modfs.host.derived.listing import Listing
from modfs.host.derived.namespace import Namespace
from modfs.host.derived.native import DERIVABLE, Abilities, Native
from modfs.host.derived.publishing import Publishing
from modfs.host.derived.reading import Reading
from modfs.host.derived.writers import Writing


def derivable(operations: Set[str], features: Set[str]) -> set[str]:
    """Give the slots that work whether or not the plugin defines them."""
    abilities = Abilities(operations, features)
    return {name for name, works in DERIVABLE.items() if works(abilities)} | {"read", "close"}


def slots_for(native: Native) -> dict[str, Any]:
    """Give each operation's `@slot` method, or else the plugin's own."""
    listing = Listing(native)
    reading = Reading(native, listing)
    publishing = Publishing(native, listing)
    writing = Writing(native, listing, reading, publishing)
    directories = Directories(native, listing, writing.write_marker)
    publishing.directories = directories
    namespace = Namespace(native, listing, directories)
    slots = dict(native.table)
    for owner in (listing, reading, publishing, writing, directories, namespace):
        for name, method in vars(type(owner)).items():
            if hasattr(method, "is_slot"):
                slots[name] = getattr(owner, name)
    return slots
