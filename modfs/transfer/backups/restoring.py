"""The plan that takes a recorded run back: new files go, then new directories, then old return."""

from __future__ import annotations

import contextlib
import errno
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from modfs.host.location import Location
from modfs.host.threads import map_ordered
from modfs.plugin import (
    Attributes,
    DeclinedError,
    Entry,
    Origin,
    WriteOptions,
    os_error,
    temporary_owner,
)
from modfs.storage import labels, walk
from modfs.storage.remove import Directories
from modfs.storage.spill import SpillMap, Spool, batched
from modfs.toolkit.paths import is_temporary, last_name, lineage, parent_prefix
from modfs.transfer.backups import contents
from modfs.transfer.backups.record import Change, Record, Root, State, store_of, without_password
from modfs.transfer.control import Meter, StoppedError
from modfs.transfer.finish import Round
from modfs.transfer.model import (
    Copy,
    Fail,
    FinishDirectory,
    Link,
    MakeDirectory,
    Remove,
    Skip,
    Step,
    Unlock,
)
from modfs.transfer.plan.directories import is_locked
from modfs.transfer.resolve.routes import policy_for
from modfs.transfer.route import Pairing, Route, Transfer, naming, place_of
from modfs.transfer.run import Run, Stage
from modfs.transfer.work.compare import have_one_content

_NAMES_AT_ONCE = 200
_CHANGED = "It has changed since the run, so it is left as it is"


def take_back(run: Run, record: Record, *, was_cut_short: bool) -> None:
    """The whole record is read first, so that a damaged one changes nothing."""
    if not run.settings.dry_run:
        run.runs.register()
        token = record.token() if was_cut_short and run.runs.is_registered else None
        if token is not None and not run.runs.is_dead(token, if_unknown=True):
            reason = "This run is still going; stop it, or wait for its end"
            raise record.folder.explain(os_error(errno.EBUSY, reason))
    by_root: defaultdict[Root, Spool[Change]] = defaultdict(
        lambda: run.closing.enter_context(contextlib.closing(Spool()))
    )
    for root, changes in record.changes():
        run.pace.check()
        is_flat = run.host.locate(root.uri).mount.is_flat
        for change in changes:
            if ".." in change.name.split("/") and not is_flat:
                reason = f"The run's record is damaged: {change.name} lies outside {root.uri}"
                raise record.folder.explain(os_error(errno.EBADMSG, reason))
            by_root[root].append(change)
    serials = itertools.count(1)
    transfers = [_transfer_to(run, record.folder, root, serials) for root in by_root]
    run.admit(transfers)
    for transfer, all_changes in zip(transfers, by_root.values(), strict=True):
        with run.staging(transfer) as stage, contextlib.closing(_Undo(run, transfer)) as undo:
            for steps in undo.rounds(all_changes, stage, was_cut_short):
                stage.execute(steps)


def _transfer_to(run: Run, folder: Location, root: Root, serials: Iterator[int]) -> Transfer:
    # A password is never recorded, but the backup folder's own may be for the same login.
    login = "/".join(folder.uri.split("/")[:3])
    known = without_password(login) + "/"
    uri = f"{login}/{root.uri[len(known) :]}" if root.uri.startswith(known) else root.uri
    target = run.host.locate(uri)
    if root.store is not None and (store := store_of(target)) != root.store:
        reason = (
            f"The run changed it on {root.store}, but this is {store}; "
            "give the endpoint, profile or configuration that the run had"
        )
        raise target.explain(os_error(errno.EXDEV, reason))
    pairing = Pairing(folder, Entry(folder.prefix, is_dir=True), target, False, None)
    policy = policy_for(pairing, run.command, run.settings, run.runs.token)
    policy = policy._replace(umask=0, follow_link=root.follows_links)
    with naming(target):
        target.mount.require("write")
        places = place_of(folder.mount, folder.prefix), place_of(target.mount, target.prefix)
    return Transfer(Route(folder.mount, target.mount, policy, serials), [pairing], places)


class _Undo:
    def __init__(self, run: Run, transfer: Transfer) -> None:
        self._run = run
        self._route = transfer.route
        self._place = transfer.places[1]
        self._folder, self._root = transfer.source, transfer.target
        self._link_at = functools.lru_cache(1024)(self._is_link)
        self._modes: dict[str, int] = {}
        """What directories must have at the end, by path."""
        self._removed: SpillMap[bool] = SpillMap()
        """The paths that have gone, as a dry run cannot see."""

    def close(self) -> None:
        self._removed.close()

    def rounds(self, changes: Spool[Change], stage: Stage, was_cut_short: bool) -> Iterator[Round]:
        yield self._each(self._unlock, self._parents(changes))
        if was_cut_short and not self._run.settings.dry_run:
            names = {change.name for change in changes}
            yield [stage.uploads.sweep(self._place, self._root.prefix, lambda it: it not in names)]
            yield self._each(self._leftovers, self._parents(changes))
        added = (it for it in changes if it.old is None and it.new and it.new.kind != "directory")
        yield self._each(self._remove, added)
        with contextlib.closing(Directories()) as directories:
            for change in changes:
                if change.old is None and change.new and change.new.kind == "directory":
                    directories.add(self._root.prefix + change.name)
            for level in directories.levels():
                yield self._each(self._remove_directory, level)
        yield self._each(self._restore, (it for it in changes if it.old and not _unlocks(it)))
        yield self._each(self._lock_again, (it for it in changes if _unlocks(it)))
        if not self._run.settings.dry_run:
            yield self._each(self._relabel, (it for it in changes if it.old and _labels(it.old)))
        modes = sorted(self._modes.items(), reverse=True)
        yield ([FinishDirectory(path, Attributes(mode=mode), "")] for path, mode in modes)

    def _each(self, plan: Callable[..., Sequence[Step]], items: Iterable[Change | str]) -> Round:
        def attempt(item: Change | str) -> Sequence[Step]:
            self._run.pace.check()
            try:
                return plan(item)
            except StoppedError:
                raise
            except OSError as error:
                path = item if isinstance(item, str) else self._root.prefix + item.name
                return [Fail(None, path, error, at_target=True)]

        width = max(self._route.source.overlap, self._route.target.overlap)
        for batch in batched(items, _NAMES_AT_ONCE):
            steps = [it for found in map_ordered(attempt, batch, width) for it in found]
            removals = [it for it in steps if isinstance(it, Remove) and it.is_counted]
            sizes = {path: size for it in removals for path, size in it.sizes.items()}
            self._removed.update((path, True) for path in sizes if self._run.settings.dry_run)
            merged: list[Step] = [Remove(sizes, "the run added it")] * bool(sizes)
            yield [it for it in steps if not (isinstance(it, Remove) and it.is_counted)] + merged

    def _look(self, path: str) -> Entry | None:
        """Give what a file's name holds. On a flat store a directory of that name is apart."""
        now = None if self._is_removed(path) else walk.look(self._root.at(path))
        if now is None or (now.is_dir and self._root.mount.is_flat) or self._is_removed(now.path):
            return None
        return now._replace(link=None) if self._route.policy.follow_link else now

    def _is_removed(self, path: str) -> bool:
        """What showed through a link has gone with it."""
        above = () if self._root.mount.is_flat else (it[:-1] for it in lineage(path))
        return self._run.settings.dry_run and any(map(self._removed.get, (path, *above)))

    # Directories

    def _parents(self, changes: Iterable[Change]) -> list[str]:
        if self._root.mount.is_flat:
            return []
        return [self._root.prefix + it for it in {parent_prefix(it.name) for it in changes}]

    def _unlock(self, path: str) -> list[Step]:
        now = walk.look(self._root.at(path))
        if now is None or now.attributes is None or not is_locked(now.attributes):
            return []
        mode = self._modes[path] = now.attributes.mode or 0
        return [Unlock(path, mode | 0o700)]

    def _lock_again(self, change: Change) -> list[Step]:
        """For one that the run opened up, and then deleted or did not live to close."""
        assert change.old is not None
        assert change.new is not None
        now = walk.look(self._root.at(path := self._root.prefix + change.name))
        mode = now and now.attributes and self._modes.get(path, now.attributes.mode)
        if mode == change.new.mode and change.old.mode is not None:
            self._modes[path] = change.old.mode
        return []

    def _leftovers(self, path: str) -> list[Step]:
        def is_dead(name: str) -> bool:
            return self._run.runs.is_dead((temporary_owner(name) or "").partition("-")[0])

        dead = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            hidden = (it for it in self._root.mount.filesystem.list_dir(path) if not it.is_dir)
            dead = {it.path: 0 for it in hidden if is_temporary(it.path) and is_dead(it.name)}
        return [Remove(dead, "left by a dead run", is_counted=False)] * bool(dead)

    def _remove_directory(self, path: str) -> list[Step]:
        """One that holds anything stays. On a flat store, only its marker is the run's."""
        mount = self._root.mount
        if contents.look(self._root.at(path)) is None or not path:
            return []
        inside = () if mount.is_flat else mount.filesystem.list_dir(path)
        return [Remove({path: 0}, "")] * all(self._is_removed(it.path) for it in inside)

    # Files

    def _remove(self, change: Change) -> list[Step]:
        assert change.new is not None
        now = self._look(path := self._root.prefix + change.name)
        if now is None or (now.is_dir and now.link is None):
            return []
        if not contents.holds(self._root.mount, now, change.new, self._run.pace):
            raise _changed(change.new)
        return [Remove({path: now.size if now.link is None else 0}, "")]

    def _restore(self, change: Change) -> list[Step]:
        (name, old, new), path = change, self._root.prefix + change.name
        assert old is not None
        self._refuse_links_above(parent_prefix(name))
        if old.kind == "directory":
            return self._restore_directory(path, old)
        now, kept = self._look(path), old.kept and walk.look(self._folder.child(old.kept))
        if now is not None and self._is_as_it_was(now, old, kept or None):
            return [Skip(None, path, 0, "as it was before the run")]
        if now is None and new is not None:
            raise os_error(errno.ENOENT, "It was deleted since the run, so it is left out")
        pace, mount = self._run.pace, self._root.mount
        if now is not None and not (new and contents.holds(mount, now, new, pace)):
            raise _changed(new)
        reason = "the run deleted it" if new is None else "the run replaced it"
        if old.kind == "link":
            return [Link(Entry(self._folder.prefix, link=old.link), path, reason)]
        if not kept:
            raise os_error(errno.ENOENT, f"Its backup, {old.kept}, is missing")
        return [Copy(kept, path, reason, next(self._route.serials))]

    def _relabel(self, change: Change) -> list[Step]:
        """Give a file that is back the headers and metadata that only the record has held."""
        old, mount = change.old, self._root.mount
        assert old is not None
        now, wanted = self._look(self._root.prefix + change.name), _labels(old)
        if now is None or wanted is None or labels.are_on(now.attributes, wanted):
            return []
        kept = old.kept and walk.look(self._folder.child(old.kept))
        if kept and self._is_as_it_was(now, old, kept):
            whole = labels.laid_over(now.attributes or Attributes(), wanted)
            options = WriteOptions(now.size, attributes=whole, amends=True)
            try:
                mount.filesystem.copy(Origin(mount.authority, now), now.path, options)
            except DeclinedError:
                reason = "It is back without its headers and metadata, which the run's record has"
                raise os_error(errno.ENOTSUP, reason) from None
        return []

    def _is_as_it_was(self, now: Entry, old: State, kept: Entry | None) -> bool:
        if old.kind == "link" or now.link is not None:
            return now.link == old.link
        if now.is_dir or now.special:
            return False
        if kept is None:  # Then the step never ran.
            return (now.size, now.mtime_ns) == (old.size, old.mtime_ns)
        return have_one_content(self._route, kept, now, Meter(self._run.pace))

    def _restore_directory(self, path: str, old: State) -> list[Step]:
        if not self._is_removed(path) and contents.look(self._root.at(path)) is not None:
            return []
        if old.mode is not None and not self._root.mount.is_flat:
            self._modes[path] = old.mode
        own = Entry(self._folder.prefix, is_dir=True, attributes=Attributes(mode=old.mode))
        return [MakeDirectory(own, path)]

    def _is_link(self, path: str) -> bool:
        now = None if self._is_removed(path) else walk.look(self._root.at(path))
        return now is not None and now.link is not None

    def _refuse_links_above(self, directory: str) -> None:
        """A write through a link would land outside the tree."""
        for name in lineage(directory) if "make_link" in self._root.mount.native else ():
            if self._link_at(self._root.prefix + name[:-1]):
                raise os_error(errno.ENOTDIR, f"The link {last_name(name)!r} is in the way")


def _unlocks(change: Change) -> bool:
    return all(it is not None and it.kind == "directory" for it in (change.old, change.new))


def _labels(old: State) -> Attributes | None:
    headers, metadata = (tuple((it or {}).items()) for it in (old.headers, old.metadata))
    return Attributes(headers=headers, metadata=metadata) if headers or metadata else None


def _changed(new: State | None) -> OSError:
    if new is not None and new.kind == "file" and new.checksum is None:
        return os_error(errno.ESTALE, "It was changing during the run, so it is left as it is")
    return os_error(errno.ESTALE, _CHANGED)
