"""The planner: from listings of the source, and the index of the target, to steps."""

from __future__ import annotations

import errno
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from modfs.plugin import Entry, os_error
from modfs.storage.spill import SpillMap, Spool
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.model import TAKEN, Base, Copy, Fail, Link, MakeDirectory, Skip, Step
from modfs.transfer.plan.directories import DirectoryAttributes
from modfs.transfer.plan.index import IMPLIED, TargetIndex
from modfs.transfer.plan.links import LinkRules
from modfs.transfer.plan.names import Names
from modfs.transfer.plan.scan import Listing
from modfs.transfer.route import Transfer
from modfs.transfer.versions import (
    differences,
    directory_version,
    is_private,
    lacks_attributes,
    looks_current,
)

UNCHANGED = "unchanged since they were last equal"
# A million unchanged files take a tenth less time than with a named tuple's own constructor.
_new = tuple.__new__


class Folder(NamedTuple):
    """A directory of the source, as it stands in the target."""

    state: Literal["present", "new", "blocked", "refused"]
    old: Entry | None = None
    error: Exception | None = None


class Planner:
    """A name that has something in its way is postponed, and planned again in a last pass."""

    def __init__(
        self,
        transfer: Transfer,
        index: TargetIndex,
        root: Entry | None,
        links: LinkRules,
        known: EqualFiles | None,
    ) -> None:
        """`root` is the target, if it exists."""
        route = self._route = transfer.route
        self._policy = route.policy
        self._source_prefix = transfer.root.path
        self._target_root = transfer.places[1]
        self._index = index
        self._links = links
        self._known = known
        self._folders: SpillMap[Folder] = SpillMap(_pickled, _unpickled)
        self._folders.put("", Folder("new" if root is None else "present", root))
        self._names = Names(index, is_from_flat=route.source.is_flat)
        self._postponed: Spool[Listing] = Spool(chunk=20)
        self._is_last_pass = False
        self._can_patch = route.policy.compares and route.can_patch
        self._steps: list[Step] = []
        self._alike: list[tuple[str, Entry, Entry]] = []
        has_disks = not (route.source.is_flat or index.is_flat)
        are_kept = has_disks and "set_attributes" in route.target.native
        self.directories = DirectoryAttributes(index.prefix, are_kept=are_kept)
        self.spared: SpillMap[bool] = SpillMap()
        """The keys, less any final slash, of names that the source has but does not copy."""
        self.referents: SpillMap[bool] = SpillMap()
        """Likewise, of what links in the source lead to."""
        self.far_referents: Spool[str] = Spool()
        """The paths of the other things that they lead to, which only seem to lie elsewhere if
        the target is reached by another route."""
        self.blockers: SpillMap[bool] = SpillMap()
        """The keys of what must go before a postponed name can take its place."""

    def close(self) -> None:
        maps = (self._folders, self._names, self.spared, self.referents, self.blockers)
        for collection in (*maps, self.far_referents, self._postponed, self.directories):
            collection.close()

    def plan(self, listings: Sequence[Listing]) -> list[Step]:
        self._steps, self._alike = [], []
        self._enter(listings)
        for listing in listings:
            self._plan_passed(listing)
            self._note_referents(listing)
            folder = self._folders.get(listing.directory)
            assert folder is not None
            if folder.state == "blocked":
                self._postponed.append(listing._replace(passed=()))
            elif folder.error is not None:
                names = [entry.path[len(self._source_prefix) :] for entry in listing.files]
                for name in names or [listing.directory] * listing.marked:
                    self._fail(name, folder.error, at_target=True)
            else:
                self._plan_directory(listing, folder.old)
                self._plan_files(listing, folder)
        if self._alike:
            self._plan_alike()
        return self._steps

    def plan_postponed(self) -> Iterator[list[Step]]:
        """What still has something in its way fails."""
        self._is_last_pass = self._names.can_ask = True
        for listing in self._postponed:
            yield self.plan([listing])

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
            for directory, error in self._index.load(present).items():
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
        entries, key = self._index.entries, self._index.key(directory)
        error = self._names.objection(directory, directory[len(above) : -1])
        if error is None and self._names.must_wait(directory):
            return Folder("blocked")
        if error is None and entries.get(key) is None:
            blocker = entries.get(key[:-1])
            if blocker is not None and not self._is_last_pass:
                self.blockers.put(key[:-1], True)
                return Folder("blocked")
            error = blocker and self._swap_error(blocker, "a directory")
        if error is not None:
            return Folder("refused", error=error)
        self._names.claim(directory)
        (old,) = entries.take_many([key])
        return Folder("new" if old is None else "present", old)

    def _plan_directory(self, listing: Listing, old: Entry | None) -> None:
        directory, own, source = listing.directory, listing.own, self._route.source
        path = self._index.prefix + directory
        if self._index.is_flat:
            mode = own and own.attributes and own.attributes.mode
            keeps_mode = "keeps_attributes" in self._route.target.features
            if not path or not (own or listing.marked):
                return
            if old is None or old.version == IMPLIED:
                if listing.marked or (keeps_mode and is_private(mode)):
                    own = own or Entry(self._source_prefix + directory, is_dir=True)
                    self._steps.append(MakeDirectory(own, path, None, not listing.marked))
                    self._folders.put(directory, self._marked(directory, path))
            elif own and old.version and keeps_mode and self._policy.compares:
                self._alike.append((directory, own, old))
        elif own is not None:
            if old is None:
                if directory:
                    self.directories.touch(parent_prefix(directory), self._steps)
                self._steps.append(MakeDirectory(own, path))
            elif source.is_flat and own.version and directory and self._policy.compares:
                self._alike.append((directory, own, old))
            self.directories.note(directory, own.attributes, old)

    def _marked(self, directory: str, path: str) -> Folder:
        folder = self._folders.get(directory)
        assert folder is not None
        return folder._replace(old=Entry(path, is_dir=True))

    # Files

    def _plan_passed(self, listing: Listing) -> None:
        for name, reason, error in listing.passed:
            self.spared.put(self._index.key(name).removesuffix("/"), True)
            if error is not None:
                self._fail(name, error)
            elif reason:
                source, path = self._source_prefix + name, self._index.prefix + name
                self._steps.append(Skip(source, path, 0, reason))

    def _note_referents(self, listing: Listing) -> None:
        """Also of links that are postponed: what is in their way may be what they lead to."""
        if self._policy.deletes and self._links.keeps and not self._is_last_pass:
            for link in [entry for entry in listing.files if entry.link is not None]:
                place, root = self._links.referent_outside(link), self._target_root
                if place is not None and root.holds(place):
                    self.referents.put(place.path[len(root.path) :], True)
                elif place is not None:
                    self.far_referents.append(place.path)

    def _plan_files(self, listing: Listing, folder: Folder) -> None:
        index, files, cut = self._index, listing.files, len(self._source_prefix)
        if self._route.source.is_flat or self._names.may_clash:
            files = [entry for entry in files if self._may_hold(entry, listing.directory)]
        names = [entry.path[cut:] for entry in files]
        olds: Sequence[Entry | None] = [None] * len(files)
        if is_present := folder.state == "present":
            olds = index.entries.take_many(list(map(index.key, names)) if index.may_fold else names)
        compares = self._policy.compares or (self._policy.moves and self._policy.is_veiled)
        planned: list[Step] = []
        for name, entry, old in zip(names, files, olds, strict=True):
            if old is not None and self._policy.no_clobber:
                self._steps.append(Skip(entry.path, old.path, max(entry.size, 0), TAKEN))
            elif entry.link is not None and self._links.keeps:
                planned += self._plan_link(name, entry, old, is_present)
            elif old is None or old.link is not None or old.special:
                if reason := self._reason_to_fill(name, entry, old, is_present):
                    planned.append(self._copy(name, entry, reason))
            elif not compares:
                planned.append(self._copy(name, entry, "requested"))
            elif old.size == entry.size or entry.size < 0 or old.size < 0:
                self._alike.append((name, entry, old))
            else:
                planned.append(self._copy(name, entry, "size differs", old))
        if planned:
            self.directories.touch(listing.directory, self._steps)
            self._steps += planned

    def _copy(self, name: str, entry: Entry, reason: str, old: Entry | None = None) -> Copy:
        path, serial = self._index.prefix + name, next(self._route.serials)
        if old is None or entry.size <= self._route.whole_limit or not self._can_patch:
            return Copy(entry, path, reason, serial)
        return Copy(entry, path, reason, serial, base=Base(old.path, old.size, old.version))

    def _plan_link(self, name: str, link: Entry, old: Entry | None, is_present: bool) -> list[Step]:
        if old is not None and old.link == link.link and self._policy.compares:
            self._steps.append(Skip(link.path, old.path, 0, "same link"))
            return []
        key = self._index.key(name)
        replaced = old or (self._index.entries.get(key + "/") if is_present else None)
        if replaced is not None and (error := self._links.objection(link, replaced)):
            self.spared.put(key, True)
            self._fail(name, error)
            return []
        if old is not None and (old.link is not None or not old.special):
            reason = "link differs" if self._policy.compares else "requested"
        elif not (reason := self._reason_to_fill(name, link, old, is_present)):
            return []
        return [Link(link, self._index.prefix + name, reason)]

    def _reason_to_fill(self, name: str, entry: Entry, old: Entry | None, is_present: bool) -> str:
        """For a name that holds no file. Give "" if something is in the way."""
        if old is not None and old.link is not None:
            return "a link was there"
        if old is not None:  # A pipe or a device would swallow the bytes.
            self._index.entries.put(key := self._index.key(name), old)
        elif not is_present or self._index.entries.get(key := self._index.key(name) + "/") is None:
            return "new" if self._policy.compares or not self._index.is_flat else "requested"
        self._names.unclaim(name)
        if self._is_last_pass:
            blocker = self._index.entries.get(key)
            assert blocker is not None
            self._fail(name, self._swap_error(blocker, "a file"), at_target=True)
        else:
            self.blockers.put(key, True)
            self._postponed.append(Listing(parent_prefix(name), None, [entry]))
        return ""

    def _plan_alike(self) -> None:
        """Plan the names that may be equal already."""
        alike, steps, prefix = self._alike, self._steps, self._index.prefix
        asked = [_with_directory_versions(*it) if it[1].is_dir else it for it in alike]
        verdicts = self._known.judge(asked) if self._known else ["unknown"] * len(alike)
        for (name, entry, old), verdict in zip(alike, verdicts, strict=True):
            if entry.is_dir:
                steps += [MakeDirectory(entry, prefix + name, old)] * (verdict != "unchanged")
            elif verdict == "unchanged" and self._policy.labels is None:
                steps.append(_new(Skip, (entry.path, old.path, entry.size, UNCHANGED)))
            elif self._policy.quick and self._looks_the_same(entry, old):
                steps.append(Skip(entry.path, old.path, entry.size, "same size and time"))
            else:
                self.directories.touch(parent_prefix(name), steps, surely=False)
                copy = self._copy(name, entry, "", old)
                steps.append(copy._replace(old=old, is_equal=verdict != "unknown"))

    def _looks_the_same(self, entry: Entry, old: Entry) -> bool:
        """Say so only if the listings tell all that a `stat` would."""
        sides = ((self._route.source, entry), (self._route.target, old))
        if (
            self._policy.moves
            or self._policy.labels
            or any(lacks_attributes(*side) for side in sides)
        ):
            return False
        return looks_current(entry, old) and not differences(entry.attributes, old.attributes)

    # Names

    def _may_hold(self, entry: Entry, directory: str) -> bool:
        name = entry.path[len(self._source_prefix) :]
        if (error := self._names.objection(name, name[len(directory) :])) is not None:
            self._fail(name, error)
        elif self._names.must_wait(name):
            self._postponed.append(Listing(directory, None, [entry]))
        else:
            self._names.claim(name)
            return True
        return False

    def _swap_error(self, blocker: Entry, wanted: str) -> Exception:
        kind = "a link" if blocker.link is not None else "a special file"
        if blocker.link is None and not blocker.special:
            kind = "a directory" if blocker.is_dir else "a file"
        cure = "--delete replaces it" if self._policy.compares else "remove it first"
        if self._policy.deletes:
            cure = "it is replaced only if nothing else fails and it holds nothing to be kept"
        name = blocker.path[len(self._index.prefix) :].removesuffix("/")
        reason = f"{name!r} is {wanted} in the source but {kind} in the destination; {cure}"
        return os_error(errno.EISDIR if blocker.is_dir else errno.ENOTDIR, reason)

    def _fail(self, name: str, error: Exception, *, at_target: bool = False) -> None:
        if at_target and isinstance(error, OSError):  # Several names may share the cause.
            error = OSError(error.errno, error.strerror or str(error))
        source, path = self._source_prefix + name, self._index.prefix + name
        self._steps.append(Fail(source, path, error, at_target))


def _with_directory_versions(name: str, own: Entry, old: Entry) -> tuple[str, Entry, Entry]:
    ours, theirs = (it._replace(version=directory_version(it)) for it in (own, old))
    return name, ours, theirs


def _pickled(folder: Folder) -> bytes:
    import pickle

    return pickle.dumps(folder)


def _unpickled(packed: bytes) -> Folder:
    import pickle

    folder: Folder = pickle.loads(packed)
    return folder
