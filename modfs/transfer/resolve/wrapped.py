"""Overlap below a wrapper with names of its own. Any other is located where its base is."""

from __future__ import annotations

from collections.abc import Sequence

from modfs.host.location import Location
from modfs.toolkit.paths import folded
from modfs.transfer.model import Place
from modfs.transfer.resolve.overlap import overlap_refusal, places_above
from modfs.transfer.route import Pairing, naming, place_of


def refuse_overlap_below(pairings: Sequence[Pairing], removes: bool) -> None:
    """Refuse to write where a source is stored, unless that is a file which stays as it is."""
    if all(it.source.mount.keeps_names and it.target.mount.keeps_names for it in pairings):
        return
    sources = {_ground(it.source, it.entry.is_dir): it.source for it in pairings}
    targets = {_ground(it.target, it.entry.is_dir): it for it in pairings}
    for theirs, pairing in targets.items():
        for ours in sources.keys() & {*_spellings(theirs), *places_above(theirs)}:
            if not _are_one_view(sources[ours], pairing.target):
                raise overlap_refusal(sources[ours], pairing.target)
    for ours, source in sources.items():
        for theirs in targets.keys() & places_above(ours):
            pairing, name = targets[theirs], ours.path[len(theirs.path) :]
            if _are_one_view(source, pairing.target):
                continue
            is_known = pairing.target.mount.keeps_names and not name.endswith("/")
            if removes or not is_known or _would_replace(pairing, name):
                raise overlap_refusal(source, pairing.target)


def _ground(location: Location, is_dir: bool) -> Place:
    with naming(location):
        return place_of(*location.mount.ground(location.prefix if is_dir else location.path))


def _spellings(place: Place) -> tuple[Place, Place]:
    name = place.path.removesuffix("/")
    return Place(place.store, name), Place(place.store, name + "/")


def _are_one_view(source: Location, target: Location) -> bool:
    """Then `locate` has told already, and more exactly."""
    return source.mount.view == target.mount.view


def _would_replace(pairing: Pairing, name: str) -> bool:
    """Say whether the source tree has something to put at `name`, or a file on the way there."""
    source, target = pairing.source, pairing.target
    spell = folded if target.mount.filesystem.folds_names(target.prefix) else str
    prefixes = [source.prefix]
    with naming(source):
        for part in name.split("/"):
            entries = [
                entry
                for prefix in prefixes
                for entry in source.mount.filesystem.list_dir(prefix)
                if spell(entry.path[len(prefix) :].removesuffix("/")) == spell(part)
            ]
            if any(entry.link is not None or not entry.is_dir for entry in entries):
                return True
            prefixes = [entry.path for entry in entries]
    return bool(prefixes)
