"""The two stores of a transfer, and how files travel between them."""

from __future__ import annotations

import contextlib
import itertools
import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from modfs.errors import marks
from modfs.host import uri as uris
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.plugin import Attributes, Entry
from modfs.redaction import redact
from modfs.transfer.model import Place

MIB = 2**20
_DECLINES_TOLERATED = 3
_Error = TypeVar("_Error", bound=BaseException)


class Policy(NamedTuple):
    """The decisions about a route, made once. Workers in other processes receive a copy."""

    token: str
    """Names the run."""
    moves: bool = False
    compares: bool = False
    deletes: bool = False
    checks: str = ""
    """By `checksums` or by `bytes`: only content is compared, and doubt is a failure."""
    asks_first: bool = False
    """A file that turns out to differ is not copied, but handed back for a later round."""
    no_clobber: bool = False
    is_exclusive: bool = False
    """Each write fails if the name is taken by then."""
    dry_run: bool = False
    quick: bool = False
    allow_empty: bool = False
    renames: bool = False
    in_store: bool = False
    """The target can copy from the source by itself."""
    follow_link: bool = False
    into_pipe: bool = False
    """The target is a pipe or a device."""
    is_veiled: bool = False
    """One end is seen through a mount's caches, so a probe that finds nothing proves nothing."""
    keeps_extras: bool = False
    """Hard links and extended attributes go along."""
    umask: int = 0
    has_workers: bool = False
    """An executor moves the bytes, perhaps on other machines."""
    labels: Attributes | None = None
    """The headers and metadata that each copy gets."""


class Route:
    """Shared by all threads."""

    def __init__(
        self, source: Mount, target: Mount, policy: Policy, serials: Iterator[int]
    ) -> None:
        self.source = source
        self.target = target
        self.policy = policy
        self.serials = serials
        self.is_local = source.low_latency and target.low_latency
        """Whether calls are too short to be worth overlapping."""
        self.source_is_near = "no_network" in source.features
        self.target_is_near = "no_network" in target.features
        self.writes_are_verified = self.target_is_near or "verified_write" in target.features
        self.can_patch = (
            self.source_is_near and not self.target_is_near and "copy_part" in target.native
        )
        """Whether to look for the parts of a large file that the target has already."""
        self.sends_parts = target.can("begin_upload") and (
            # One part at a time, a far source would be slower than as a stream, which reads ahead.
            not target.part_limits.in_order or (self.source_is_near and not policy.has_workers)
        )
        self.whole_limit = min(target.part_limits.preferred_size, 8 * MIB)
        """The largest file that is read in one piece."""
        self.declines_left = _DECLINES_TOLERATED if policy.in_store else 0
        """After a few, the store is no longer asked to copy."""
        self.batches_rest_until = 0.0
        self.distinct: set[tuple[str, str]] = set()
        """Pairs of directories that a probe has told apart."""
        self.unlinked: set[str] = set()
        """Inodes of which a move through a mount has removed a name, which gives a new version."""
        self._spare_buffers: list[mmap.mmap] = []

    def write_id(self, serial: int | None = None) -> str:
        return f"{self.policy.token}-{next(self.serials) if serial is None else serial:x}"

    @contextlib.contextmanager
    def buffer(self, size: int) -> Iterator[memoryview]:
        """Lend memory for a part. Fresh pages would cost as much as filling them."""
        memory = None
        with contextlib.suppress(IndexError):
            memory = self._spare_buffers.pop()
        if memory is None or not size <= len(memory) <= max(2 * size, 8 * MIB):
            memory = mmap.mmap(-1, max(size, MIB), mmap.MAP_PRIVATE)
        yield memoryview(memory)[:size]
        self._spare_buffers.append(memory)

    def drop_buffers(self) -> None:
        self._spare_buffers.clear()


def route_elsewhere(source: Mount, target: Mount, policy: Policy) -> Route:
    """For a worker, whose tasks all come with their serials."""
    return Route(source, target, policy, itertools.count())


class Pairing(NamedTuple):
    """A file or directory, and where it goes."""

    source: Location
    entry: Entry
    target: Location
    named: bool
    """Whether the user spelled the target out, so that a link there is meant to be followed."""
    old: Entry | None
    """What is at the target, where that has been looked at."""


class Transfer:
    """One tree, or any number of single files that take one route."""

    def __init__(
        self, route: Route, pairings: Sequence[Pairing], places: tuple[Place, Place]
    ) -> None:
        self.route = route
        self.pairings = pairings
        self.source, self.root, self.target, _, self.old = pairings[0]
        self.places = places
        """Of a tree's two roots."""
        self.is_tree = self.root.is_dir
        files = () if self.is_tree else pairings
        self._sources = {it.entry.path: it.source for it in files}
        self._targets = {it.target.path: it.target for it in files}
        self.source_uri = _namer(self.source, self.source_at, self.is_tree)
        self.target_uri = _namer(self.target, self.target_at, self.is_tree)

    def source_at(self, path: str) -> Location:
        return self._sources.get(path) or self.source.at(path)

    def target_at(self, path: str) -> Location:
        return self._targets.get(path) or self.target.at(path)


def _namer(root: Location, at: Callable[[str], Location], is_tree: bool) -> Callable[[str], str]:
    """Give the function from a path to its URI, with secrets masked."""
    if not is_tree or uris.is_quoted(root.uri):
        return lambda path: at(path).shown
    # Masking each of a million URIs would take longer than skipping their files.
    cut, stem, shown = len(root.prefix), redact(uris.as_directory(root.uri)), root.shown
    return lambda path: stem + path[cut:] if len(path) > cut else shown


def place_of(mount: Mount, path: str) -> Place:
    """Locate a path, which ends in `/` exactly if it is a prefix."""
    bare = path.removesuffix("/")
    store, spelled = mount.filesystem.locate(bare)
    if bare != path or not path:
        spelled += "/" if spelled and (bare.endswith("/") or not spelled.endswith("/")) else ""
    return Place(store, spelled)


def blame_target(error: _Error) -> _Error:
    """Mark an error as the target's, unless it arose in the source on the way."""
    marks(error).side = marks(error).side or "target"
    return error


def blame_source(error: _Error) -> _Error:
    marks(error).side = marks(error).side or "source"
    return error


@contextlib.contextmanager
def blaming(blame: Callable[[Exception], object]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blame(error)
        raise


@contextlib.contextmanager
def naming(location: Location) -> Iterator[None]:
    """Give errors their URI."""
    try:
        yield
    except OSError as error:
        location.explain(error)
        raise
