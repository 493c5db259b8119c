"""A wrapper's own operations and guarantees, joined with those that it inherits."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any, BinaryIO

from modfs.host.loading.inheritance import inherited_operations
from modfs.host.loading.validation import FEATURE_NEEDS, WAYS_TO_WRITE
from modfs.host.stacking.entries import with_entries
from modfs.plugin import OPERATIONS, Entry, Table, Wrapper, WriteOptions


def stacked_table(wrapper: Any, own: Table, base: Table) -> Table:
    if not any(OPERATIONS[name].changes for name in base):
        own = {name: call for name, call in own.items() if not OPERATIONS[name].changes}
    return {**{name: base[name] for name in inherited_operations(wrapper, base.keys())}, **own}


def with_own_sizes(wrapper: Wrapper, table: Table, size_of: Callable[[Entry], int]) -> Table:
    """Make the inherited operations describe the wrapper's content, and not what is stored."""

    def described(stored: Entry) -> Entry:
        entry = stored._replace(checksums=())
        if stored.is_dir or stored.special or stored.size < 0 or stored.path.endswith("/"):
            return entry
        # One that is too short to be the wrapper's must be read and fail, and not pass for empty.
        return entry._replace(size=size if (size := size_of(stored)) >= 0 else 1)

    inherited = inherited_operations(wrapper, table.keys())
    return {**table, **{name: with_entries(name, table[name], described) for name in inherited}}


def with_plain_markers(wrapper: Wrapper, table: Table, write_marker: Any) -> Table:
    """Keep the markers of a flat base from a wrapper's own writing, which would fill them."""
    if "names" not in wrapper.keeps or not any(hasattr(wrapper, it) for it in WAYS_TO_WRITE):
        return table

    def write(path: str, source: BinaryIO, options: WriteOptions) -> Any:
        if path.endswith("/"):
            return write_marker(path, options)
        return table["write"](path, source, options)

    if "write" in table:
        return {**table, "write": write}
    if table.keys().isdisjoint(WAYS_TO_WRITE):
        return table
    return {"mkdir": lambda path: write_marker(f"{path}/", WriteOptions()), **table}


def stacked_features(wrapper: Any, operations: Set[str], base: Set[str]) -> set[str]:
    """Give what the wrapper declares or inherits, as far as the base has it too."""
    keeps_names, keeps_content = "names" in wrapper.keeps, "content" in wrapper.keeps
    inherited = inherited_operations(wrapper, operations)

    def holds(feature: str) -> bool:
        if feature == "volatile":
            return True
        if feature in ("real_directories", "machine_root"):
            return keeps_names
        if feature == "verified_write" and not keeps_content:
            return False  # The store checks other bytes than those that the host sent.
        if feature in wrapper.features:
            return True
        needs = operations & set(FEATURE_NEEDS.get(feature, ()))
        return needs <= inherited if needs else keeps_names and keeps_content

    # A child's wrapper must stand on the child's base.
    features = set(filter(holds, base)) - {"fork_safe"}
    # This one is no promise: it says how the wrapper's own names behave.
    return features if keeps_names else features | ({"real_directories"} & {*wrapper.features})
