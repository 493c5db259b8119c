"""What stands between a mirror and its deletions. A listing is a claim, and is checked here."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import Attributes
from modfs.storage.spill import SpillMap, Spool, batched
from modfs.toolkit.paths import folded, last_name, lineage
from modfs.transfer.control import RefusalError
from modfs.transfer.model import Step
from modfs.transfer.plan.deletions import REFERENT, Deletions
from modfs.transfer.plan.directories import is_locked
from modfs.transfer.plan.scan import Scan
from modfs.transfer.plan.survey import Survey
from modfs.transfer.resolve import overlap
from modfs.transfer.route import Transfer, naming
from modfs.transfer.settings import Settings

MANY_FILES = 100
MOST_OF_THEM = 0.9
"""A mirror that would lose over so many files, and this share of all, likely has a wrong source."""


# Refusing the whole run


class Counts(NamedTuple):
    """Of the files in the target."""

    doomed: int
    renamed: int
    """Those of the doomed whose content stays, under a new name."""
    held: int


def refuse_excess(transfer: Transfer, settings: Settings, survey: Survey, counts: Counts) -> None:
    count, renamed, held = counts
    source, target = transfer.source.shown, transfer.target.shown
    if not survey.file_count and (count or survey.is_bare) and not settings.allow_empty:
        raise RefusalError(
            f"{source} holds no file to copy, so nothing was deleted; "
            f"if {target} is meant to be emptied, add --allow-empty"
        )
    if settings.max_delete is not None:
        if count > settings.max_delete:
            raise RefusalError(
                f"{count:,} of the files in {target} would be deleted, over the limit of "
                f"{settings.max_delete:,}, so none was; raise --max-delete, "
                "or put --dry-run in its place to list them"
            )
    elif count - renamed > max(MANY_FILES, held * MOST_OF_THEM) and not settings.allow_empty:
        raise RefusalError(
            f"{count:,} of the {held:,} files in {target} would be deleted, so nothing was "
            f"changed; if {source} is the right source, add --max-delete {count}"
        )


def refuse_overlap(transfer: Transfer, survey: Survey, deletions: Deletions) -> None:
    route, source, target = transfer.route, transfer.source, transfer.target
    if route.policy.is_veiled and _would_delete_its_source(survey, deletions):
        raise RefusalError(
            f"A part of {target.shown} matches {source.shown} name for name, and may be that very "
            "directory, seen through a mount; if it is not, remove it yourself"
        )
    if not route.policy.dry_run and overlap.may_be_one(source, target, moves=False):
        with _unlocked(transfer):
            if overlap.trees_overlap(target, source, route.write_id()):
                raise overlap.overlap_refusal(source, target)


@contextlib.contextmanager
def _unlocked(transfer: Transfer) -> Iterator[None]:
    """Let the probe into the mirror of a read-only directory."""
    mount, have = transfer.route.target, transfer.old and transfer.old.attributes
    with contextlib.ExitStack() as stack, naming(transfer.target):
        if have and is_locked(have) and is_locked(transfer.root.attributes):
            change = functools.partial(mount.filesystem.set_attributes, transfer.target.prefix)
            change(Attributes(mode=(have.mode or 0) | 0o700))
            stack.callback(change, Attributes(mode=have.mode))
        yield


def _would_delete_its_source(survey: Survey, deletions: Deletions) -> bool:
    sample = next(survey.names(), None)
    if sample is None:
        return False
    tops = [
        name.removesuffix(sample) for name, _ in deletions.files() if name.endswith(f"/{sample}")
    ]
    with contextlib.closing(SpillMap[bool]()) as held:
        for names in batched((name for name, _ in deletions.files()), 1000) if tops else ():
            held.update((name, True) for name in names)
        for names in survey.batches if tops else ():
            held.update((name, True) for name in names)
        return any(all(held.get(top + name) for name in survey.names()) for top in tops)


# Sparing single files


def spare_moved(
    transfer: Transfer, scan: Scan, survey: Survey, deletions: Deletions
) -> Iterator[list[Step]]:
    """Scan again: a file that moved to a folder that was already listed seemed to be gone."""
    cut, fingerprint = len(transfer.root.path), 0
    with contextlib.ExitStack() as stack:
        seen = stack.enter_context(contextlib.closing(Spool[dict[str, int]](chunk=20)))
        for listings in stack.enter_context(contextlib.closing(scan)):
            sizes = {entry.path[cut:]: entry.size for it in listings for entry in it.files}
            fingerprint += sum(map(hash, sizes))
            seen.append(sizes)
            yield []
        if fingerprint == sum(map(hash, survey.names())):
            return
        newcomers = stack.enter_context(contextlib.closing(SpillMap[int]()))
        for sizes in seen:
            newcomers.update(sizes.items())
        for names in survey.batches:
            newcomers.take_many(names)
        traits = {it for new in newcomers.drain() for n, size in new for it in (last_name(n), size)}
    yield [
        deletions.spare(name, "it may have moved while the source was listed")
        for name, size in deletions.files()
        if size in traits or last_name(name) in traits
    ]


def spare_referents(transfer: Transfer, referents: Spool[str], deletions: Deletions) -> list[Step]:
    """Probe whether links lead into the target by another route, such as a shared mount."""
    route, target = transfer.route, transfer.target
    if route.policy.dry_run or not overlap.may_be_one(transfer.source, target, moves=False):
        return []
    with contextlib.ExitStack() as stack:
        stack.enter_context(_unlocked(transfer))
        stack.enter_context(naming(target))
        name = stack.enter_context(overlap.witness(target.mount, target.prefix, route.write_id()))
        is_target = functools.lru_cache(1024)(lambda top: overlap.sees(route.source, top + name))
        needed = stack.enter_context(contextlib.closing(SpillMap[bool]()))
        for path in referents:
            needed.update(
                (f"{path[len(top) :]}/", True) for top in ("", *lineage(path)) if is_target(top)
            )
        names = (name for name, _ in deletions.files())
        return [
            deletions.spare(it, REFERENT) for it in names if any(map(needed.get, lineage(f"{it}/")))
        ]


def spare_hidden(transfer: Transfer, survey: Survey, deletions: Deletions) -> list[Step]:
    """Ask a store for each name below one of its files: MinIO lists no `a/b` while it has `a`."""
    mount, prefix = transfer.route.source, transfer.root.path
    above = {directory[:-1] for name, _ in deletions.files() for directory in lineage(name)}
    covers = {f"{name}/" for name in above.intersection(survey.names())}
    suspects = [name for name, _ in deletions.files() if not covers.isdisjoint(lineage(name))]
    with naming(transfer.source):
        answers = list(map_ordered(lambda it: _has(mount, prefix + it), suspects, mount.overlap))
    reason = "the source still has it, hidden below a file"
    return [deletions.spare(it, reason) for it, has in zip(suspects, answers, strict=True) if has]


def _has(mount: Mount, path: str) -> bool:
    try:
        return not mount.native["stat"](path).is_dir
    except FileNotFoundError:
        return False


def spare_respelled(transfer: Transfer, survey: Survey, deletions: Deletions) -> list[Step]:
    """After the copies: a target may have taken a name for another without saying that it would."""
    mount, prefix = transfer.route.target, transfer.target.prefix

    @functools.lru_cache(maxsize=64)
    def children(directory: str) -> set[str]:
        with naming(transfer.target), contextlib.suppress(FileNotFoundError):
            return {
                last_name(entry.path) for entry in mount.filesystem.list_dir(prefix + directory)
            }
        return set()

    def are_apart(wanted: str, doomed: str) -> bool:
        directory = ""
        for ours, theirs in zip(wanted.split("/"), doomed.split("/"), strict=False):
            if ours != theirs:
                return children(directory) >= {ours, theirs}
            directory += f"{ours}/"
        return True

    spared: list[Step] = []
    with contextlib.closing(SpillMap[tuple[str, ...]]()) as doomed:
        for name, _ in deletions.files():
            doomed.put(key := _loosely(name), (*(doomed.get(key) or ()), name))
        for names in survey.batches:
            for wanted, twins in zip(
                names, doomed.get_many(list(map(_loosely, names))), strict=True
            ):
                for twin in twins or ():
                    if not (deletions.is_kept(prefix + twin) or are_apart(wanted, twin)):
                        spared.append(deletions.spare(twin, f"it is {wanted!r} in this store"))
    return spared


def _loosely(name: str) -> str:
    """Give one spelling for all that any known store takes for one name."""
    name = folded(name)
    if "\\" in name or "./" in name or " /" in name or name[-1] in ". ":
        return "/".join(part.rstrip(". ") for part in name.replace("\\", "/").split("/"))
    return name
