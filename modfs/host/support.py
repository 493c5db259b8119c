"""What a set of native operations amounts to: what can be derived, and which promises hold."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Set
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias

from modfs.errors import PluginError
from modfs.host.validation import FEATURE_NEEDS, GROUPS, OPERATIONS, WAYS_TO_LIST, WAYS_TO_WRITE
from modfs.plugin import FEATURES, Table

Support: TypeAlias = Literal["native", "derived", "missing"]


class Capabilities(NamedTuple):
    """What one store can do, with its layers and settings applied."""

    scheme: str
    operations: Mapping[str, Support]
    """Each operation: `native`, `derived` from others, or `missing`."""
    features: frozenset[str]
    """The guarantees that the plugin declares, from `modfs.plugin.FEATURES`."""
    guarantees: Mapping[str, str]
    """For each promise that depends on the plugin, `yes`, `no` or `partly`, and what remains."""
    max_concurrency: int | None = None


def usable_operations(table: Table, scheme: str) -> Table:
    """Drop what a layer left incomplete, such as `read_at` without `open_reader`."""
    usable = {name: table[name] for name in OPERATIONS if table.get(name) is not None}
    for core, extras in GROUPS:
        if not usable.keys() >= set(core):
            usable = {name: call for name, call in usable.items() if name not in (*core, *extras)}
    if "stat" not in usable or usable.keys().isdisjoint({"read", "open_reader"}):
        raise PluginError(f"{scheme} is left without stat or a way to read")
    return usable


def usable_features(declared: Collection[str], operations: Set[str]) -> frozenset[str]:
    return frozenset(
        feature
        for feature in declared
        if feature in FEATURES and not operations.isdisjoint(FEATURE_NEEDS.get(feature, ("stat",)))
    )


def support_of(native: Set[str], features: Set[str]) -> Mapping[str, Support]:
    lists = not native.isdisjoint(WAYS_TO_LIST)
    writes = not native.isdisjoint(WAYS_TO_WRITE)
    deletes = not native.isdisjoint({"delete", "delete_many"})
    markers = lists and "real_directories" not in features
    derivable = {
        "read read_file open_reader read_at read_into close_reader open_region close_region": True,
        "locate folds_names read_link flush_caches close": True,
        "list_dir list_tree": lists,
        "write open_writer write_chunk flush_writer prepare_writer": writes,
        "commit_writer abort_writer copy": writes,
        "sync_writer sync_files": "durable_write" in features,
        "delete delete_many delete_version": deletes,
        "rename": writes and deletes,
        "mkdir": markers and writes,
        "makedirs": (markers and writes) or "mkdir" in native,
        "rmdir": markers and "delete" in native,
    }
    derived = {name for names, can in derivable.items() if can for name in names.split()}
    support: dict[str, Support] = {
        name: "native" if name in native else "derived" if name in derived else "missing"
        for name in (*OPERATIONS, "makedirs")
    }
    return MappingProxyType(support)


def guarantees_of(support: Mapping[str, Support], features: Set[str]) -> Mapping[str, str]:
    def declared(feature: str, otherwise: str) -> str:
        return "yes" if feature in features else otherwise

    if support["write"] == "missing":
        torn = append = "no: it cannot write"
    else:
        staged = support["rename"] == "native"
        torn = (
            declared("atomic_rename", "partly: a kill during the final rename can lose the file")
            if staged
            else "partly: bytes are spooled first, but a failure in the store can tear the file"
        )
        append = declared("conditional_write", "no: one of two racing appenders can be lost")
    return MappingProxyType(
        {
            "failed_write_changes_nothing": declared("atomic_write", torn),
            "sync_is_durable": declared("durable_write", "no: sync raises, as does a move into it"),
            "reader_sees_one_version": declared(
                "pinned_read", "partly: a change must show in the size, time or version"
            ),
            "exclusive_create": declared("exclusive_write", "no: mode x raises"),
            "compare_and_swap": declared("conditional_write", "no: if_version raises"),
            "racing_appends_are_kept": declared("append_in_place", append),
        }
    )
