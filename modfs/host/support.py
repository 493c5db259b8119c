"""What a set of native operations amounts to: what can be derived, and which promises hold."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Set
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias

from modfs.errors import PluginError
from modfs.host.derived.slots import derivable
from modfs.host.loading.validation import FEATURE_NEEDS
from modfs.plugin import FEATURES, OPERATIONS, Table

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
    usable = {name: it for name, it in usable.items() if usable.keys() >= {*OPERATIONS[name].needs}}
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
    derived = derivable(native, features)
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
