"""The planner: from listings of the source to steps. It changes nothing itself."""

from __future__ import annotations

import errno
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from modfs.plugin import Attributes, Entry, os_error
from modfs.storage.spill import SpillMap, Spool
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.moving.compare import looks_current, same_time
from modfs.transfer.planning.holdings import Holdings
from modfs.transfer.planning.scan import Listing
from modfs.transfer.tasks import EDITED, Copy, Fail, MakeDirectory, MakeLink, Skip, Step, Unlock

UNCHANGED = "unchanged since they were last equal"
_OWNER_WRITES = 0o200
_new = tuple.__new__  # Half the cost of a named tuple's own constructor.


class Rules(NamedTuple):
    source_prefix: str
    flat_source: bool = False
    compares: bool = True
    """False if every file is copied, whatever the target holds."""
    quick: bool = False
    listings_tell_times: bool = True
    keeps_links: bool = False
    keeps_directory_attributes: bool = False
    cure_for_swap: str = "--delete replaces it"


class Folder(NamedTuple):
    """A directory of the source, as it stands in the target."""

    state: Literal["present", "new", "blocked", "refused"]
    old: Entry | None = None
    error: Exception | None = None


class Planner:
    def __init__(
        self,
        rules: Rules,
        holdings: Holdings,
        root: Folder,
        serials: Iterator[int],
        unchanged: Callable[[list[tuple[str, Entry, Entry]]], Sequence[bool | None]],
    ) -> None:
        """`unchanged` asks the journal about names, each with its source and target.

        It gives None for a name that the journal does not know.
        """
        self._rules = rules
        self._holdings = holdings
        self._serials = serials
        self._unchanged = unchanged
        self._folders: SpillMap[Folder] = SpillMap()
        self._folders.put("", root)
        self._clashes = holdings.folds or (rules.flat_source and not holdings.flat)
        self._claims: SpillMap[str] = SpillMap()
        self._locked: SpillMap[int] = SpillMap()
        self._postponed: Spool[Listing] = Spool(chunk=20)
        self._is_last_pass = False
        self._touched: SpillMap[bool] = SpillMap()
        self._attributes: Spool[tuple[str, Attributes, bool]] = Spool()
        self.spared: SpillMap[bool] = SpillMap()
        """The keys, less any final slash, of names that the source has but does not copy."""
        self.blockers: SpillMap[bool] = SpillMap()
        """The keys of what must go before a postponed name can take its place."""

    def close(self) -> None:
        maps = (self._folders, self._claims, self._locked, self._touched, self.spared)
        for collection in (*maps, self.blockers, self._postponed, self._attributes):
            collection.close()

    def plan(self, listings: Sequence[Listing]) -> list[Step]:
        steps: list[Step] = []
        alike: list[tuple[str, Entry, Entry]] = []
        self._enter(listings)
        for listing in listings:
            self._plan_passed(listing, steps)
            folder = self._folders.get(listing.directory)
            assert folder is not None
            if folder.state == "blocked":
                self._postponed.append(listing._replace(passed=()))
            elif folder.error is not None:
                names = [entry.path[len(self._rules.source_prefix) :] for entry in listing.files]
                for name in names or [listing.directory] * listing.marked:
                    steps.append(self._fail(name, folder.error, at_target=True))
            else:
                self._plan_directory(listing, folder, steps)
                self._plan_files(listing, folder, steps, alike)
        if alike:
            self._plan_alike(alike, steps)
        return steps

    def plan_postponed(self) -> Iterator[list[Step]]:
        """Plan what had another kind of thing in its way. What still has, fails."""
        self._is_last_pass = True
        for listing in self._postponed:
            yield self.plan([listing])

    def touch(self, directory: str, steps: list[Step]) -> None:
        """Note that a directory's content is about to change, and with it its time."""
        if self._rules.keeps_directory_attributes and not self._touched.get(directory):
            self._touched.put(directory, True)
            if (mode := self._locked.get(directory)) is not None:
                steps.append(Unlock(self._holdings.prefix + directory, mode | 0o700))

    def final_attributes(self) -> Iterator[tuple[str, Attributes]]:
        """Give the directories whose time or mode must be set, each before its parent."""
        for directory, attributes, differ in self._attributes.drain():
            if differ or self._touched.get(directory):
                yield self._holdings.prefix + directory, attributes

    # Directories

    def _enter(self, listings: Sequence[Listing]) -> None:
        fresh: dict[str, int] = {}
        for directory in dict.fromkeys(listing.directory for listing in listings):
            while directory not in fresh and self._is_unsettled(directory):
                fresh[directory] = directory.count("/")
                directory = parent_prefix(directory)
        for _, level in itertools.groupby(sorted(fresh, key=fresh.__getitem__), fresh.__getitem__):
            folders = {directory: self._admit(directory) for directory in level}
            present = [name for name, folder in folders.items() if folder.state == "present"]
            for directory, error in self._holdings.load(present).items():
                folders[directory] = Folder("refused", error=error)
            self._folders.update(folders.items())

    def _is_unsettled(self, directory: str) -> bool:
        folder = self._folders.get(directory)
        return folder is None or (self._is_last_pass and folder.state == "blocked")

    def _admit(self, directory: str) -> Folder:
        parent = self._folders.get(above := parent_prefix(directory))
        assert parent is not None
        if parent.state in ("blocked", "refused"):
            return parent
        holdings, key = self._holdings, self._holdings.key(directory)
        error = self._objection(directory, directory[len(above) : -1])
        if error is None and holdings.entries.get(key) is None:
            blocker = holdings.entries.get(key[:-1])
            if blocker is not None and not self._is_last_pass:
                self.blockers.put(key[:-1], True)
                return Folder("blocked")
            error = blocker and self._swap_error(blocker, "a directory")
        if error is not None:
            return Folder("refused", error=error)
        self._claim(directory)
        (old,) = holdings.entries.take_many([key])
        return Folder("new" if old is None else "present", old)

    def _plan_directory(self, listing: Listing, folder: Folder, steps: list[Step]) -> None:
        directory, own, old = listing.directory, listing.own, folder.old
        path = self._holdings.prefix + directory
        if self._holdings.flat:
            if listing.marked and path and self._holdings.lacks_marker(directory, old):
                steps.append(MakeDirectory(path))
            return
        if own is None:
            return
        wanted = own.attributes if self._rules.keeps_directory_attributes else None
        if old is None:
            if directory:
                self.touch(parent_prefix(directory), steps)
            mode = wanted and wanted.mode
            is_private = mode is not None and mode & 0o055 != 0o055
            steps.append(MakeDirectory(path, mode | 0o700 if mode and is_private else None))
        if wanted is not None:
            self._note_attributes(directory, wanted, old)

    def _note_attributes(self, directory: str, wanted: Attributes, old: Entry | None) -> None:
        have = old and old.attributes
        modes = (wanted.mode, have and have.mode)
        locked = all(mode is not None and not mode & _OWNER_WRITES for mode in modes)
        if have is not None and have.mode is not None and locked:
            self._locked.put(directory, have.mode)
        if have is None:
            self._attributes.append((directory, wanted, True))
        elif directory:
            same = wanted.mode == have.mode and same_time(wanted.mtime_ns, have.mtime_ns)
            self._attributes.append((directory, wanted, not same))
        elif locked:  # A destination that was there already keeps its own mode.
            self._attributes.append((directory, Attributes(mode=have.mode), False))

    # Files

    def _plan_passed(self, listing: Listing, steps: list[Step]) -> None:
        for name, reason, error in listing.passed:
            self.spared.put(self._holdings.key(name).removesuffix("/"), True)
            if error is not None:
                steps.append(self._fail(name, error))
            elif reason:
                source = self._rules.source_prefix + name
                steps.append(Skip(source, self._holdings.prefix + name, 0, reason))

    def _plan_files(
        self,
        listing: Listing,
        folder: Folder,
        steps: list[Step],
        alike: list[tuple[str, Entry, Entry]],
    ) -> None:
        rules, holdings, prefix = self._rules, self._holdings, self._holdings.prefix
        files, cut = listing.files, len(rules.source_prefix)
        if rules.flat_source or self._clashes:
            files = [entry for entry in files if self._may_hold(entry, listing, steps)]
        names = [entry.path[cut:] for entry in files]
        olds: Sequence[Entry | None] = [None] * len(files)
        if folder.state == "present":
            olds = holdings.entries.take_many(holdings.keys(names))
        planned: list[Step] = []
        serials = self._serials
        for name, entry, old in zip(names, files, olds, strict=True):
            if old is None:
                reason = "new" if rules.compares or not holdings.flat else "requested"
                if folder.state == "present" and self._is_blocked(name, entry, listing, steps):
                    continue
            elif old.link is not None or old.special:
                if (reason := self._replace_oddity(name, entry, old, listing, steps)) == "":
                    continue
            elif not rules.compares:
                reason = "requested"
            elif (entry.link is None or not rules.keeps_links) and (
                old.size == entry.size or entry.size < 0 or old.size < 0
            ):
                alike.append((name, entry, old))
                continue
            else:
                reason = "size differs" if entry.link is None else "link differs"
            if entry.link is not None and rules.keeps_links:
                planned.append(MakeLink(entry, prefix + name, reason))
            else:
                planned.append(_new(Copy, (entry, prefix + name, reason, next(serials), None)))
        if planned:
            self.touch(listing.directory, steps)
            steps += planned

    def _plan_alike(self, alike: list[tuple[str, Entry, Entry]], steps: list[Step]) -> None:
        rules, prefix = self._rules, self._holdings.prefix
        for (name, entry, old), unchanged in zip(alike, self._unchanged(alike), strict=True):
            if unchanged:
                steps.append(_new(Skip, (entry.path, old.path, entry.size, UNCHANGED)))
                continue
            judged = rules.quick and rules.listings_tell_times
            if judged and looks_current(entry, old):
                steps.append(Skip(entry.path, old.path, entry.size, "same size and time"))
                continue
            self.touch(parent_prefix(name), steps)
            reason = "time differs" if judged else "" if unchanged is None else EDITED
            steps.append(
                Copy(entry, prefix + name, reason, next(self._serials), None if judged else old)
            )

    def _replace_oddity(
        self, name: str, entry: Entry, old: Entry, listing: Listing, steps: list[Step]
    ) -> str:
        """Give the reason to replace a link or special file, or "" if that is not to be done."""
        if old.link is None:  # A pipe or a device would swallow the bytes.
            key = self._holdings.key(name)
            self._holdings.entries.put(key, old)
            self._postpone(name, entry, key, listing, steps)
            return ""
        if self._rules.keeps_links and self._rules.compares and entry.link == old.link:
            steps.append(Skip(entry.path, old.path, 0, "same link"))
            return ""
        return "a link was there" if entry.link is None else "link differs"

    def _is_blocked(self, name: str, entry: Entry, listing: Listing, steps: list[Step]) -> bool:
        key = self._holdings.key(name) + "/"
        if self._holdings.entries.get(key) is None:
            return False
        self._postpone(name, entry, key, listing, steps)
        return True

    def _postpone(
        self, name: str, entry: Entry, key: str, listing: Listing, steps: list[Step]
    ) -> None:
        self._claims.take_many([self._holdings.key(name)])
        if self._is_last_pass:
            blocker = self._holdings.entries.get(key)
            assert blocker is not None
            steps.append(self._fail(name, self._swap_error(blocker, "a file"), at_target=True))
        else:
            self.blockers.put(key, True)
            self._postponed.append(Listing(listing.directory, None, [entry]))

    # Names

    def _may_hold(self, entry: Entry, listing: Listing, steps: list[Step]) -> bool:
        name = entry.path[len(self._rules.source_prefix) :]
        if (error := self._objection(name, name[len(listing.directory) :])) is not None:
            steps.append(self._fail(name, error))
            return False
        self._claim(name)
        return True

    def _objection(self, name: str, last: str) -> Exception | None:
        """Say why the target cannot take a name whose directory it can."""
        if last == "..":
            return os_error(errno.EINVAL, "The name holds .., which could leave the destination")
        if not self._holdings.flat and (last in ("", ".") or "\0" in last):
            return os_error(errno.EINVAL, "The destination cannot hold this name")
        if self._clashes:
            rival = self._claims.get(self._holdings.key(name).removesuffix("/"))
            if rival is not None:
                reason = f"The destination cannot hold both {name!r} and {rival!r}"
                return os_error(errno.EEXIST, reason)
        return None

    def _claim(self, name: str) -> None:
        if self._clashes:
            self._claims.put(self._holdings.key(name).removesuffix("/"), name)

    def _swap_error(self, blocker: Entry, wanted: str) -> Exception:
        kind = "a link" if blocker.link is not None else "a special file"
        if blocker.link is None and not blocker.special:
            kind = "a directory" if blocker.is_dir else "a file"
        name = blocker.path[len(self._holdings.prefix) :].removesuffix("/")
        reason = f"{name!r} is {wanted} in the source but {kind} in the destination"
        code = errno.EISDIR if blocker.is_dir else errno.ENOTDIR
        return os_error(code, f"{reason}; {self._rules.cure_for_swap}")

    def _fail(self, name: str, error: Exception, *, at_target: bool = False) -> Fail:
        if at_target and isinstance(error, OSError):  # Several names may share the cause.
            error = OSError(error.errno, error.strerror or str(error))
        source = self._rules.source_prefix + name
        return Fail(source, self._holdings.prefix + name, error, at_target)
