"""From a call's arguments to its jobs, and what is refused at the outset."""

from __future__ import annotations

import contextlib
import errno
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from modfs.errors import TransferError
from modfs.host.location import Location
from modfs.host.threads import map_ordered
from modfs.plugin import DeclinedError, Entry, UnsupportedOperationError, os_error
from modfs.toolkit.paths import lineage, parent_prefix
from modfs.transfer import destinations, sameness
from modfs.transfer.control import RefusalError
from modfs.transfer.destinations import Pairing
from modfs.transfer.options import URI
from modfs.transfer.planning.holdings import folded
from modfs.transfer.report import Report
from modfs.transfer.route import Manner, is_flat, is_missing, is_native, place_of
from modfs.transfer.running import retiring
from modfs.transfer.running.engine import Run
from modfs.transfer.running.job import Job
from modfs.transfer.running.lane import Lane
from modfs.transfer.running.trees import Tree
from modfs.transfer.settings import Settings, as_list, settings_from
from modfs.transfer.tasks import Copy, MakeLink, Place, Skip, Step

if TYPE_CHECKING:
    from modfs.host.host import Host

_MOST_COUNTED = 10_000


def copy(
    host: Host, sources: URI | Sequence[URI], dst: URI, recursive: bool, options: Mapping[str, Any]
) -> Report:
    return _copy_or_move(host, sources, dst, recursive, options, moves=False)


def move(
    host: Host, sources: URI | Sequence[URI], dst: URI, recursive: bool, options: Mapping[str, Any]
) -> Report:
    return _copy_or_move(host, sources, dst, recursive, options, moves=True)


def _copy_or_move(
    host: Host,
    sources: URI | Sequence[URI],
    dst: URI,
    recursive: bool,
    options: Mapping[str, Any],
    *,
    moves: bool,
) -> Report:
    settings = settings_from(host, options)
    located, target = [host.locate(uri) for uri in as_list(sources)], host.locate(dst)

    def body(run: Run) -> None:
        _require_abilities(located, target, moves=moves)
        pairings = destinations.pair_up(run, located, target, recursive, moves=moves)
        _Command(run, moves=moves).transfer(pairings)

    return Run(host, settings).execute(body)


def sync(host: Host, src: URI, dst: URI, delete: bool, options: Mapping[str, Any]) -> Report:
    settings = settings_from(host, options)
    source, target = host.locate(src), host.locate(dst)

    def body(run: Run) -> None:
        _require_abilities([source], target, moves=False)
        with destinations.naming(target):
            for operation in ("list_dir", "delete_many") if delete else ("list_dir",):
                target.mount.require(operation)
        root = Entry(source.prefix, is_dir=True)
        try:
            if not is_flat(source.mount):  # A flat store's listing will tell as much.
                with destinations.naming(source):
                    root = source.mount.filesystem.stat(source.prefix)
            pairing = Pairing(source, root, target, named=True, old=destinations.root_of(target))
            _Command(run, compares=True, deletes=delete).transfer([pairing])
        except NotADirectoryError as error:
            if error.filename == source.shown:
                error.strerror = "A sync needs a directory; use cp for a file"
            raise

    return Run(host, settings).execute(body)


def rename(host: Host, src: URI, dst: URI) -> None:
    source, target = host.locate(src), host.locate(dst)
    if _one_store(source, target, across=False):
        with contextlib.suppress(DeclinedError), destinations.naming(source, target):
            return target.mount.filesystem.rename(source.path, target.path)
    pairing = destinations.pair_for_rename(source, target)
    if pairing is None:
        return None

    def body(run: Run) -> None:
        _require_abilities([source], target, moves=True)
        _Command(run, moves=True).transfer([pairing])

    try:
        Run(host, Settings()).execute(body)
    except TransferError as error:
        report = error.report
        if not report.failures:
            raise source.explain(os_error(errno.EINVAL, str(error))) from None
        if not (pairing.entry.is_dir and report.copied):
            raise report.failures[0].error from None
        raise
    return None


def _require_abilities(sources: Sequence[Location], target: Location, *, moves: bool) -> None:
    with destinations.naming(target):
        target.mount.require("write")
    for source in sources if moves else ():
        with destinations.naming(source):
            source.mount.require("delete")
        durable = "durable_write" in target.mount.features
        if not durable and source.mount.scheme != target.mount.scheme:
            reason = (
                f"{target.mount.scheme} cannot promise that a write is on stable storage, so "
                "a move could lose data; copy instead, and remove the source yourself"
            )
            raise target.explain(UnsupportedOperationError(reason))


def _one_store(source: Location, target: Location, *, across: bool) -> bool:
    """Say whether the target's mount can reach the source by its path, or `across` authorities."""
    ours, theirs = source.mount, target.mount
    if ours is theirs:
        return True
    if type(ours.backend) is not type(theirs.backend):
        return False
    if ours.authority != theirs.authority and not (
        across and "copies_across_authorities" in theirs.features
    ):
        return False
    if ours.scheme == theirs.scheme:
        return True
    # Another scheme's rights, such as `read_only`, must not be bypassed by a rename.
    return across and place_of(ours, "").store == place_of(theirs, "").store


class _Checked(NamedTuple):
    pairing: Pairing
    places: tuple[Place, Place]


class _Command:
    def __init__(
        self, run: Run, *, moves: bool = False, compares: bool = False, deletes: bool = False
    ) -> None:
        self._run = run
        self._moves = moves
        self._compares = compares
        self._deletes = deletes
        self._lanes: dict[tuple[object, ...], Lane] = {}
        self._probed: set[tuple[object, ...]] = set()

    def transfer(self, pairings: Sequence[Pairing]) -> None:
        run = self._run
        checked = list(self._check(pairings))
        jobs = [Job(self._lane(it), it.source, it.target, moves=self._moves) for it, _ in checked]
        files = []
        for job, (pairing, _) in zip(jobs, checked, strict=True):
            if not pairing.entry.is_dir:
                files.append(job)
                job.carry_out(self._steps_for_file(pairing))
        trees = [(job, it) for job, it in zip(jobs, checked, strict=True) if it[0].entry.is_dir]
        run.scanning = bool(trees)
        for job, (pairing, places) in trees:
            run.drain()
            if not (self._moves and self._rename_tree(job, pairing)):
                tree = Tree(
                    job, pairing.entry, places, compares=self._compares, deletes=self._deletes
                )
                tree.transfer(pairing.old, is_last=job is trees[-1][0])
        run.drain()
        if self._moves:
            Job.barrier_for(files)
            for job in files:
                retiring.retire_files(job)

    def _check(self, pairings: Sequence[Pairing]) -> Iterator[_Checked]:
        """Refuse overlaps before anything is written."""
        width = max((it.source.mount.overlap for it in pairings), default=1)
        checked = list(map_ordered(self._locate, pairings, width))
        sources = {places[0]: pairing for pairing, places in checked}
        targets = {places[1]: pairing for pairing, places in checked}
        for pairing, (ours, theirs) in checked:
            if theirs in sources and not self._only_respells(pairing, ours == theirs):
                raise RefusalError(
                    f"{sources[theirs].source.shown} and {pairing.target.shown} are the same "
                    + ("directory" if pairing.entry.is_dir else "file")
                )
            for above in sources.keys() & _places_above(theirs):
                raise sameness.overlap_refusal(sources[above].source, pairing.target)
            for above in targets.keys() & _places_above(ours):
                raise sameness.overlap_refusal(pairing.source, targets[above].target)
        for pairing, places in checked:
            nested = pairing.entry.is_dir and sameness.look_nested(pairing.source, pairing.target)
            if (self._moves or nested) and places[0] != places[1]:
                self._probe(pairing)
        return iter(checked)

    def _locate(self, pairing: Pairing) -> _Checked:
        source, entry, target = pairing[:3]
        with destinations.naming(source):
            ours = place_of(source.mount, entry.path)
        with destinations.naming(target):
            theirs = place_of(target.mount, target.prefix if entry.is_dir else target.path)
        return _Checked(pairing, (ours, theirs))

    def _only_respells(self, pairing: Pairing, is_one_place: bool) -> bool:
        """Say whether this is a move from `a` to `A`, on a disk that takes them for one name."""
        source, target = pairing.source, pairing.target
        ours, theirs = (it.path.removesuffix("/") for it in (source, target))
        return (
            self._moves
            and is_one_place
            and source.mount is target.mount
            and parent_prefix(ours) == parent_prefix(theirs)
            and ours != theirs
            and folded(ours) == folded(theirs)
            and pairing.entry.link is None
            and (pairing.old is None or pairing.old.link is None)
            and is_native(target.mount, "rename")
        )

    def _probe(self, pairing: Pairing) -> None:
        """Two stores may be one, whatever their identities say."""
        run, source, target = self._run, pairing.source, pairing.target
        if run.settings.dry_run or not sameness.may_be_one(source, target, moves=True):
            return
        in_source = self._moves and source.mount.low_latency
        written, other = (source, target) if in_source else (target, source)
        if is_missing(written.mount, "delete_many"):  # A witness would stay for ever.
            if not self._moves:
                return
            written, other = other, written
        write_id = f"{run.runs.token}-{next(run.serials):x}"
        if pairing.entry.is_dir:
            if source.mount is target.mount and pairing.old is None:
                return  # The target is yet to be made, so the source cannot lie in it.
            run.runs.register()
            with destinations.naming(written):
                same = sameness.trees_overlap(written, other, write_id)
        else:
            names = {folded(it.path.rpartition("/")[2]) for it in (source, target)}
            key = (source.mount, parent_prefix(source.path), parent_prefix(target.path))
            if len(names) > 1 or key in self._probed:
                return
            self._probed.add(key)
            with destinations.naming(written):
                same = sameness.share_a_directory(written, other, write_id)
        if same:
            raise sameness.overlap_refusal(source, target)

    def _lane(self, pairing: Pairing) -> Lane:
        run, source, target, old = self._run, pairing.source, pairing.target, pairing.old
        settings, is_file = run.settings, not pairing.entry.is_dir
        is_local = source.mount.low_latency and target.mount.low_latency
        follow_link = is_file and pairing.named and not self._moves
        manner = Manner(
            run.runs.token,
            server_side=is_native(target.mount, "copy")
            and _one_store(source, target, across=True)
            and not (is_local and settings.bwlimit),
            renames=self._moves
            and is_native(target.mount, "rename")
            and _one_store(source, target, across=False)
            and settings.links != "follow"
            and pairing.entry.link is None,
            follow_link=follow_link,
            in_order=follow_link and old is not None and old.size < 0,
            quick=settings.quick,
            dry_run=settings.dry_run,
        )
        key = (source.mount, target.mount, manner)
        if key not in self._lanes:
            self._lanes[key] = Lane(run, source, target, manner)
        lane = self._lanes[key]
        # A rename moves no bytes, and could not be repeated after a worker's death.
        if settings.executor and not (settings.dry_run or lane.remote or manner.renames):
            from modfs.transfer.running.remote import Remote

            lane.remote = Remote(lane, pairing)
        return lane

    def _steps_for_file(self, pairing: Pairing) -> list[Step]:
        settings, entry, target = self._run.settings, pairing.entry, pairing.target
        if settings.filter is not None and settings.filter.excludes(entry.path.rpartition("/")[2]):
            return []
        if entry.link is not None and settings.links == "skip":
            return [Skip(entry.path, target.path, 0, "a symbolic link")]
        if self._moves and destinations.stays_a_link(self._run.settings, entry, target):
            return [MakeLink(entry, target.path, "requested")]
        return [Copy(entry, target.path, "requested", next(self._run.serials))]

    def _rename_tree(self, job: Job, pairing: Pairing) -> bool:
        """Move a whole directory in one step, if nothing is to be merged or left out."""
        run, source, target = self._run, pairing.source, pairing.target
        whole = run.settings.filter is None and run.settings.links == "keep"
        whole &= pairing.old is None or pairing.old.link is None
        if not (job.mover.route.manner.renames and whole) or is_flat(target.mount):
            return False
        try:
            if not run.settings.dry_run:
                with destinations.naming(source, target):
                    target.mount.filesystem.rename(source.path, target.path)
            elif pairing.old is not None:
                return False
        except DeclinedError:
            return False
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return False
            raise
        sizes = _sizes_in(source if run.settings.dry_run else target)
        run.report.whole_directories += sizes is None
        run.report.copied += len(sizes or ())
        run.report.bytes += (size := sum(sizes or ()))
        run.note("move", source.shown, target.shown, size, "the whole directory")
        return True


def _places_above(place: Place) -> set[Place]:
    prefixes = {"", *lineage(place.path)} - {place.path}
    return {Place(place.store, prefix) for prefix in prefixes}


def _sizes_in(tree: Location) -> list[int] | None:
    """Give the size of each file, or None if counting would take far longer than a rename."""
    most = _MOST_COUNTED if tree.mount.low_latency else _MOST_COUNTED // 100
    try:
        entries = list(itertools.islice(tree.mount.filesystem.list_tree(tree.path), most + 1))
    except OSError:
        return None
    if len(entries) > most:
        return None
    return [0 if it.link else max(it.size, 0) for it in entries if it.link or not it.is_dir]
