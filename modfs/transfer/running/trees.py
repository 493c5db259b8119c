"""Transferring a tree: copy all, pass a barrier, and only then delete or retire anything."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Mapping, Sequence

from modfs.plugin import Attributes, Entry, temporary_owner
from modfs.storage.spill import Spool, batched
from modfs.toolkit.paths import parent_prefix
from modfs.transfer import sameness
from modfs.transfer.control import Meter, RefusalError
from modfs.transfer.moving.compare import lacks_attributes
from modfs.transfer.planning.deletion import Deletions, Doomed
from modfs.transfer.planning.holdings import Holdings
from modfs.transfer.planning.links import LinkRules
from modfs.transfer.planning.plan import Folder, Planner, Rules
from modfs.transfer.planning.scan import Listing, Scan
from modfs.transfer.route import is_flat, is_missing, is_native
from modfs.transfer.running import retiring
from modfs.transfer.running.job import Job
from modfs.transfer.tasks import Place

_DELETE_BATCH = 1000


class Tree:
    def __init__(
        self,
        job: Job,
        root: Entry,
        places: tuple[Place, Place],
        *,
        compares: bool = False,
        deletes: bool = False,
    ) -> None:
        self._job = job
        self._run = job.run
        self._settings = job.run.settings
        self._root = root
        self._places = places
        self._compares = compares
        self._deletes = deletes
        self._mount = job.target.mount
        self._links = LinkRules(self._settings.links, job.source.mount, self._mount, places)
        self._failed_before = job.run.report.failed
        self._file_count = 0
        self._is_bare = True
        self._names: Spool[list[str]] = Spool(chunk=20)
        self._source_directories: Spool[str] = Spool()
        self._source_links: Spool[str] = Spool()
        job.needs_durability |= deletes

    @property
    def _is_flawless(self) -> bool:
        return self._run.report.failed == self._failed_before

    def transfer(self, existing: Entry | None, *, is_last: bool = True) -> None:
        """`existing` is the target, if it is a real directory."""
        job, run = self._job, self._run
        with contextlib.ExitStack() as stack:
            scan = Scan(job.source.mount, self._root, run.pace, self._settings.filter, self._links)
            for closable in (scan, self._names, self._source_directories, self._source_links):
                stack.callback(closable.close)
            self._open_journal()
            holdings = self._holdings = self._list_target(stack)
            planner = self._planner = self._new_planner(existing)
            stack.callback(planner.close)
            self._scan(scan)
            run.scanning = not is_last
            run.drain()
            deletions = Deletions(planner, holdings, self._settings.filter)
            stack.callback(deletions.close)
            try:
                self._finish(deletions)
            finally:
                if not run.pace.stop.is_set():
                    self._set_directory_attributes()
            self._tidy_journal()
            if job.moved is not None:
                self._retire()

    def _finish(self, deletions: Deletions) -> None:
        job, run = self._job, self._run
        job.barrier()
        if self._deletes and self._is_flawless:
            self._plan_deletions(deletions)
        self._sweep_temporaries(deletions)
        clears_the_way = self._deletes and self._is_flawless and deletions.can_clear_the_way
        if clears_the_way:
            job.carry_out(deletions.preparations)
            self._delete(deletions.in_the_way, deletions)
        deletions.restore_blockers(all_remain=not clears_the_way)
        for steps in self._planner.plan_postponed():
            job.carry_out(steps)
        run.drain()
        job.barrier()
        if self._deletes and self._is_flawless:
            self._delete(deletions.others, deletions)

    # Scanning and planning

    def _open_journal(self) -> None:
        job, run = self._job, self._run
        if not self._settings.dry_run:
            run.runs.register()
        if job.moved is None:
            job.pair = run.journal.pair(*self._places)
        run.pollers = [*run.pollers, job.poll]
        run.closing.callback(job.barrier)

    def _list_target(self, stack: contextlib.ExitStack) -> Holdings:
        target = self._job.target
        folds = target.mount.filesystem.folds_names(target.prefix)
        holdings = Holdings(target.mount, target.prefix, self._run.pace, folds=folds)
        stack.callback(holdings.close)
        return holdings

    def _new_planner(self, existing: Entry | None) -> Planner:
        job, holdings = self._job, self._holdings
        source, target = job.source.mount, job.target.mount
        try:
            if holdings.flat and self._compares:
                existing = holdings.load_flat()
            elif existing is not None:
                for error in holdings.load([""]).values():
                    raise error
        except OSError as error:
            job.target.explain(error)
            raise
        cure = "--delete replaces it" if self._compares else "remove it first"
        if self._deletes:
            cure = "it is replaced only if nothing else fails and it holds nothing to be kept"
        rules = Rules(
            self._root.path,
            flat_source=is_flat(source),
            compares=self._compares,
            quick=self._settings.quick,
            listings_tell_times=all(
                not is_flat(mount) or "keeps_attributes" not in mount.features
                for mount in (source, target)
            ),
            keeps_links=self._links.keeps,
            keeps_directory_attributes=not (is_flat(source) or holdings.flat)
            and is_native(target, "set_attributes"),
            cure_for_swap=cure,
        )
        root = Folder("new" if existing is None else "present", existing)
        return Planner(rules, holdings, root, self._run.serials, self._unchanged)

    def _scan(self, scan: Scan) -> None:
        job, batches = self._job, iter(scan)
        while True:
            try:
                listings = next(batches, None)
            except OSError as error:
                job.source.explain(error)
                raise
            if listings is None:
                return
            for listing in listings:
                self._take_note(listing)
            job.carry_out(self._planner.plan(listings))

    def _take_note(self, listing: Listing) -> None:
        self._file_count += len(listing.files)
        self._is_bare &= not (listing.files or listing.passed or listing.directory)
        if self._job.pair and listing.files:
            cut = len(self._root.path)
            self._names.append([entry.path[cut:] for entry in listing.files])
        if self._job.moved is not None and listing.own is not None and listing.own.path:
            if listing.own.link is None:
                self._source_directories.append(listing.own.path)
            elif listing.own.link:
                self._source_links.append(listing.own.path[:-1])

    def _unchanged(self, alike: list[tuple[str, Entry, Entry]]) -> Sequence[bool | None]:
        pair = self._job.pair
        recorded = pair and self._run.journal.look_up(pair, [name for name, _, _ in alike])
        if pair is None or not recorded:
            return [None] * len(alike)
        versions = pair.versions
        verdicts = [
            then == versions(source.version, old.version)
            if then and source.version and old.version
            else None
            for then, (_, source, old) in zip(recorded, alike, strict=True)
        ]
        if not lacks_attributes(self._job.source.mount, alike[0][1]):
            return verdicts
        # A new time or mode leaves an ETag as it was, and shows only in the store's own time.
        seen = self._run.journal.last_seen(pair, [name for name, _, _ in alike])
        return [
            None if verdict and (source.mtime_ns or 0) > (seen_ns or 0) else verdict
            for verdict, (_, source, _), seen_ns in zip(
                verdicts, alike, seen or [None] * len(alike), strict=True
            )
        ]

    # Deleting

    def _plan_deletions(self, deletions: Deletions) -> None:
        job, settings = self._job, self._settings
        deletions.plan()
        job.carry_out(deletions.failures)
        count = deletions.file_count
        if not self._file_count and (count or self._is_bare) and not settings.allow_empty:
            raise RefusalError(
                f"{job.source.shown} holds no file to copy, so nothing was deleted; "
                f"if {job.target.shown} is meant to be emptied, add --allow-empty"
            )
        if settings.max_delete is not None and count > settings.max_delete:
            raise RefusalError(
                f"{count:,} of the files in {job.target.shown} would be deleted, over the limit of "
                f"{settings.max_delete:,}, so none was; raise --max-delete, "
                "or put --dry-run in its place to list them"
            )
        anything = count or deletions.others.directories or deletions.in_the_way.directories
        suspect = anything and sameness.may_be_one(job.source, job.target, moves=False)
        if suspect and not settings.dry_run and self._is_flawless:
            write_id = job.mover.route.write_id(next(self._run.serials))
            self._planner.touch("", deletions.preparations)
            job.carry_out(deletions.preparations)
            try:
                overlap = sameness.trees_overlap(job.target, job.source, write_id)
            except OSError as error:
                job.target.explain(error)
                raise
            if overlap:
                raise sameness.overlap_refusal(job.source, job.target)

    def _delete(self, doomed: Doomed, deletions: Deletions) -> None:
        job, run = self._job, self._run

        def delete(batch: list[tuple[str, int]], meter: Meter) -> Mapping[str, OSError]:
            paths = [path for path, _ in batch]
            return {} if self._settings.dry_run else self._mount.filesystem.delete_many(paths)

        def deleted(
            batch: list[tuple[str, int]], errors: Mapping[str, OSError] | Exception
        ) -> None:
            if isinstance(errors, Exception):
                raise job.target.explain(errors)
            for path, size in batch:
                if path in errors:
                    deletions.keep(path[len(job.target.prefix) :])
                    job.fail("", path, errors[path], at_target=True)
                else:
                    run.report.deleted += not path.endswith("/")
                    run.note("delete", None, job.target_uri(path), size, "not in the source")

        size = _DELETE_BATCH if is_native(self._mount, "delete_many") else 100
        run.each(delete, batched(doomed.files.drain(), size), deleted, held=1)
        empty = ((path, 0) for path in doomed.directories.drain() if not deletions.is_kept(path))
        if self._holdings.flat:
            run.each(delete, batched(empty, size), deleted, held=1)
            return
        for path, _ in empty:
            try:
                if not self._settings.dry_run:
                    self._mount.filesystem.rmdir(path)
            except OSError as error:
                # Somebody else has written in it meanwhile, or removed it.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                    deleted([(path, 0)], {path: error})
            else:
                deleted([(path, 0)], {})
            run.pump()

    def _sweep_temporaries(self, deletions: Deletions) -> None:
        """Remove what dead runs have left in the target, and cannot be resumed."""
        run, mount, prefix = self._run, self._mount, self._holdings.prefix
        unfinished: set[str] = set()
        if not self._settings.dry_run and run.journal.uploads(self._places[1].store):
            from modfs.transfer.records.leftovers import sweep_tree

            unfinished = sweep_tree(run, mount, prefix, self._places[1])
        for name in self._holdings.temporaries.drain():
            write_id = temporary_owner(name.rpartition("/")[2]) or ""
            dead = write_id not in unfinished and run.runs.is_dead(write_id.partition("-")[0])
            if dead and not is_missing(mount, "delete_many"):
                self._planner.touch(parent_prefix(name), [])
                dead = not mount.filesystem.delete_many([prefix + name])
            if not dead:
                deletions.keep(name)

    # Finishing

    def _set_directory_attributes(self) -> None:
        job = self._job

        def set_attributes(item: tuple[str, Attributes], meter: Meter) -> None:
            # Only an owner may, and a directory whose copy failed may not be there.
            with contextlib.suppress(PermissionError, FileNotFoundError, NotADirectoryError):
                self._mount.filesystem.set_attributes(*item)

        def were_set(item: tuple[str, Attributes], result: Exception | None) -> None:
            if result is not None:
                job.fail("", item[0], result, at_target=True)

        if self._settings.dry_run:
            return
        if not self._mount.low_latency:
            self._run.each(set_attributes, self._planner.final_attributes(), were_set)
            return
        meter = Meter(self._run.pace)
        for item in self._planner.final_attributes():
            try:
                set_attributes(item, meter)
            except OSError as error:
                were_set(item, error)

    def _tidy_journal(self) -> None:
        job, run = self._job, self._run
        run.pollers = [poll for poll in run.pollers if poll != job.poll]
        complete = self._is_flawless and self._settings.filter is None
        if job.pair and self._compares and complete and not self._settings.dry_run:
            run.journal.prune(job.pair, self._file_count, self._names)

    def _retire(self) -> None:
        job = self._job
        if self._settings.dry_run or job.run.lost_writes:
            return
        if self._root.link is not None:  # Only the link moves on; what it led to stays.
            if self._is_flawless:
                retiring.remove(job.mover.route, self._root.path[:-1])
                assert job.moved is not None
                self._run.report.sources_kept -= sum(1 for _ in job.moved.drain())
            return
        retiring.retire_files(job)
        self._run.drain()
        if self._is_flawless:
            for path in self._source_links.drain():
                retiring.remove(job.mover.route, path)
            retiring.retire_directories(job, self._source_directories.drain())
