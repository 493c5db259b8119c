"""What a wrapper takes over from its base: only what cannot go around it, or misdescribe it."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from modfs.plugin import (
    OPERATIONS,
    MemoryRegionOps,
    RandomAccessFileOps,
    WritableFileOps,
)

_JOBS = (
    {*vars(RandomAccessFileOps), *vars(MemoryRegionOps)} & OPERATIONS.keys() - {"part_sizes"},
    {*vars(WritableFileOps), "copy"} & OPERATIONS.keys(),
    {"list_tree", "list_dir", "list_page"},
    {"delete", "delete_many", "delete_version"},
)
"""Ways to do one thing. A wrapper that has its own way gets none of the base's."""
_HOUSEKEEPING = {"close", "flush_caches"}
"""The host calls the base's itself."""


def inherited_operations(wrapper: Any, base: Set[str]) -> set[str]:
    """Give those of the `base` operations that serve a wrapper's class or instance as they are."""
    if "names" not in wrapper.keeps:
        return set()
    own = {name for name in OPERATIONS if hasattr(wrapper, name)}
    taken_over = own.union(*(job for job in _JOBS if job & own))

    def passes(name: str) -> bool:
        facts = OPERATIONS[name]
        is_true = "content" in wrapper.keeps or not facts.sees_content
        return is_true and taken_over.isdisjoint((name, *facts.needs, *facts.stands_in_for))

    inherited = set(filter(passes, base - _HOUSEKEEPING))
    # What an operation needs may itself have been withheld.
    while orphans := {it for it in inherited if (base - inherited) & {*OPERATIONS[it].needs}}:
        inherited -= orphans
    return inherited
