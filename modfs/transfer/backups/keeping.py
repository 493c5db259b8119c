"""The filter that lets a step run only once it is recorded, and what it destroys is saved."""

from __future__ import annotations

import contextlib
import errno
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from modfs.errors import UnsupportedOperationError, marks
from modfs.host.location import Location
from modfs.host.threads import map_ordered
from modfs.plugin import Entry, os_error
from modfs.storage import walk
from modfs.storage.spill import SpillMap
from modfs.toolkit.paths import last_name, lineage, parent_prefix
from modfs.transfer.backups import contents
from modfs.transfer.backups.record import Change, Record, Root, State, store_of, without_password
from modfs.transfer.backups.saving import OldFile, Shelf, save
from modfs.transfer.control import RefusalError, StoppedError
from modfs.transfer.finish import Round
from modfs.transfer.model import Copy, Fail, Link, MakeDirectory, Note, Remove, Step, Unlock
from modfs.transfer.resolve import overlap
from modfs.transfer.resolve.routes import share_a_store
from modfs.transfer.route import Transfer, blame_source, blame_target, blaming, naming, place_of
from modfs.transfer.run import Run

_MOST_HELD = 2000
_LONGEST_HOLD_SECONDS = 1.0

_Write = Copy | Link | MakeDirectory


class Backup:
    def __init__(self, run: Run, backups: Location, heading: Mapping[str, object]) -> None:
        self._run = run
        self._backups = backups
        self._heading = heading
        self._record: Record | None = None
        self._shelf = Shelf()
        self._directories: SpillMap[bool] = SpillMap()
        """The URIs of those that were there, or are recorded as new."""
        self._unlocked: dict[str, list[Change]] = {}
        """By root, the read-only directories that were opened up. Alone they start no record."""
        self._counts = Counter(added=0, replaced=0, deleted=0)
        self._is_admitted = self._has_many_trees = False

    def admit(self, transfers: Sequence[Transfer]) -> None:
        backups = self._backups
        if not self._is_admitted:
            self._run.closing.push(self._close)
        self._is_admitted = True
        self._has_many_trees = len(transfers) > 1
        with naming(backups):
            for operation in ("write", "list_dir"):
                backups.mount.require(operation)
        is_durable = "durable_write" in backups.mount.features
        for transfer in transfers:
            if not (is_durable or share_a_store(transfer.target, backups, across=False)):
                reason = f"{backups.mount.scheme} cannot promise that a backup is on stable storage"
                raise backups.explain(UnsupportedOperationError(reason))
            # An undo reads from the backup folder, and writes only where a run was let in before.
            for pairing in () if self._heading["undoes"] else transfer.pairings:
                for end in dict.fromkeys((pairing.source, pairing.target)):
                    self._refuse_overlap(transfer, end)

    def _refuse_overlap(self, transfer: Transfer, end: Location) -> None:
        backups, is_tree = self._backups, transfer.is_tree
        with naming(backups):
            ours = place_of(*backups.mount.ground(backups.prefix))
        with naming(end):
            theirs = place_of(*end.mount.ground(end.prefix if is_tree else end.path))
        overlaps = ours.holds(theirs) or theirs.holds(ours)
        may_probe = is_tree and not (overlaps or self._run.settings.dry_run)
        if may_probe and overlap.may_be_one(backups, end, moves=False):
            overlaps = overlap.trees_overlap(backups, end, transfer.route.write_id())
        if overlaps:
            raise RefusalError(
                f"{backups.shown} and {end.shown} overlap; choose a backup folder outside it"
            )

    def apply(self, transfer: Transfer, steps: Round) -> Iterator[Sequence[Step]]:
        if self._run.settings.dry_run:
            yield from steps
            return
        held: list[Step] = []
        count, due = 0, time.monotonic() + _LONGEST_HOLD_SECONDS
        for some in steps:
            yield [step for step in some if isinstance(step, Note)]
            held += (actions := [step for step in some if not isinstance(step, Note)])
            count += sum(len(it.sizes) if isinstance(it, Remove) else 1 for it in actions)
            if count >= _MOST_HELD or (held and time.monotonic() > due):
                yield from self._release(transfer, held)
                held, count, due = [], 0, time.monotonic() + _LONGEST_HOLD_SECONDS
        yield from self._release(transfer, held)

    def _release(self, transfer: Transfer, steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
        root = _root_of(transfer)
        unlocked = self._unlocked.setdefault(root.uri, [])
        unlocked += filter(None, (_unlocking(root, it) for it in steps if isinstance(it, Unlock)))
        acts = dict(act for step in steps for act in _acts_of(step))
        width = min(max(transfer.route.source.overlap, root.mount.overlap), len(acts))
        found = map_ordered(lambda act: self._foresee(transfer, root, *act), acts.items(), width)
        changes, old_files, errors = list[Change](), list[OldFile](), dict[str, Exception]()
        for path, outcome in zip(acts, found, strict=True):
            if isinstance(outcome, Exception):
                errors[path] = outcome
            elif outcome is not None:
                change, old = outcome
                if change.old is not None and change.old.kind == "file" and old is not None:
                    stem = f"{last_name(root.prefix)}/" * (
                        self._has_many_trees and transfer.is_tree
                    )
                    kept = self._shelf.place(stem + change.name)
                    change = change._replace(
                        old=self._with_labels(change.old._replace(kept=kept), old)
                    )
                    old_files.append(OldFile(old, self._open().folder.child(kept), not change.new))
                changes += [*self._new_directories(root, change), change]
            if not transfer.route.is_local or len(changes) % 64 == 0:
                yield []  # Large files that are under way need the scheduler.
        if changes or (unlocked and self._record is not None):
            uri, store = without_password(root.absolute_uri), store_of(root)
            # A store that holds the record too is the right one under any address.
            store = None if store == store_of(self._backups) else store
            start = Root(uri, transfer.route.policy.follow_link, store)
            self._open().add(start, [*self._unlocked.pop(root.uri), *changes])
            unsaved = save(self._run, root, old_files)
            errors |= {path: _unsaved(error) for path, error in unsaved.items()}
            done = (it for it in changes if root.prefix + it.name not in errors)
            self._counts.update(filter(None, map(_effect, done)))
        yield [_failure(path, acts[path], error) for path, error in errors.items()]
        yield list(_without(steps, errors))

    def _foresee(
        self, transfer: Transfer, root: Location, path: str, step: _Write | None
    ) -> tuple[Change, Entry | None] | Exception | None:
        """`step` is None for a deletion. Give None if there is nothing to take back."""
        route, name = transfer.route, path[len(root.prefix) :]
        try:
            self._run.pace.check()
            with blaming(blame_target):
                is_new = isinstance(step, Copy | Link) and step.reason == "new"
                old = None if is_new else contents.look(root.at(path))
                before = old and _old_state(path, old, route.policy.follow_link, root.mount.is_flat)
            if isinstance(step, MakeDirectory):
                return None if before else (Change(name, None, State("directory")), None)
            if step is None:
                return (Change(name, before, None), old) if before else None
            if isinstance(step, Link):
                return Change(name, before, State("link", link=step.source.link)), old
            with blaming(blame_source):
                after = contents.state_of(route.source, step.source, self._run.pace)
            return Change(name, before, after), old
        except StoppedError:
            raise
        except OSError as error:
            return error

    def _with_labels(self, state: State, old: Entry) -> State:
        if old.attributes is None or "accept_metadata" in self._backups.mount.native:
            return state
        _, _, headers, metadata = old.attributes
        return state._replace(headers=dict(headers) or None, metadata=dict(metadata) or None)

    def _new_directories(self, root: Location, change: Change) -> Iterator[Change]:
        """Give those that a write will make on its way."""
        if root.mount.is_flat or change.old is not None:
            return
        for name in ("", *lineage(change.name)):
            if not self._directories.get((directory := root.child(name)).uri):
                self._directories.put(directory.uri, True)
                if name != change.name and walk.look(directory) is None:
                    yield Change(name, None, State("directory"))

    def _open(self) -> Record:
        """A run that changes nothing leaves no record, so that an undo reaches the one before."""
        if self._record is None:
            self._run.runs.register()
            self._record = Record.begin(self._backups, self._run.runs.token, self._heading)
            self._run.ledger.report.backup_run = self._record.id
        return self._record

    def _close(self, kind: type[BaseException] | None, *_: object) -> None:
        with contextlib.closing(self._shelf), contextlib.closing(self._directories):
            if self._record is not None and kind is None:
                self._record.end({**self._counts, "failed": self._run.ledger.report.failed})


def _root_of(transfer: Transfer) -> Location:
    target = transfer.target
    return target.at(target.prefix if transfer.is_tree else parent_prefix(target.path))


def _acts_of(step: Step) -> list[tuple[str, _Write | None]]:
    """A copy that is still to be compared writes nothing. It comes again if the files differ."""
    if isinstance(step, Remove):
        return [(path, None) for path in step.sizes] if step.is_counted else []
    if isinstance(step, Link) or (isinstance(step, Copy | MakeDirectory) and step.old is None):
        return [(step.path, step)]
    return []


def _unlocking(root: Location, step: Unlock) -> Change | None:
    with contextlib.suppress(OSError):  # The step itself will fail, by name.
        if now := root.mount.filesystem.stat(step.path).attributes:
            old, new = (State("directory", mode=mode) for mode in (now.mode, step.mode))
            return Change(step.path[len(root.prefix) :], old, new)
    return None


def _old_state(path: str, old: Entry, follows_link: bool, is_flat: bool) -> State | None:
    is_directory = path[-1:] in ("", "/")
    if old.link is not None and not (follows_link or is_directory):
        return State("link", link=old.link)
    if old.special or (is_flat and is_directory and old.size > 0):
        raise os_error(errno.EINVAL, "It is no regular file, so no backup can hold it")
    mode = old.attributes and old.attributes.mode
    if old.is_dir:
        return State("directory", mode=mode) if is_directory else None
    return State("file", old.size, mtime_ns=old.mtime_ns, mode=mode)


def _effect(change: Change) -> str | None:
    if change.name[-1:] in ("", "/"):
        return None
    return "added" if change.old is None else "deleted" if change.new is None else "replaced"


def _unsaved(error: Exception) -> Exception:
    cause = (isinstance(error, OSError) and error.strerror) or error
    reason = f"Left as it is, since its backup failed: {cause}"
    return blame_target(os_error(getattr(error, "errno", None) or errno.EIO, reason))


def _failure(path: str, step: _Write | None, error: Exception) -> Fail:
    return Fail(step and step.source.path, path, error, marks(error).side == "target")


def _without(steps: Sequence[Step], paths: Mapping[str, Exception]) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Remove):
            if sizes := {path: size for path, size in step.sizes.items() if path not in paths}:
                yield step._replace(sizes=sizes)
        elif not (isinstance(step, _Write) and step.path in paths):
            yield step
