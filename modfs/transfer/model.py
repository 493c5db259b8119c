"""The plain data that passes between the stages: steps, the tasks they become, and results.

A `path` is a whole path in the target's store, and a `source` an entry in the source's.
"""

# No postponed annotations here: a named tuple would compile each, which shows in every start-up.
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from modfs.plugin import Attributes, Checksum, Entry, Part, Reader, Upload

BEHIND_A_LINK = ""
"""The `link` of an entry that was reached through a link to a directory. A move leaves it alone."""
TAKEN = "the destination has it"
STILL_OPEN = "still open for writing"
"""The reason of a `Copy` whose source may only be taken for a file that grows."""


class Place(NamedTuple):
    """Where a path truly is, whichever URI named it."""

    store: str
    path: str

    def holds(self, other: "Place") -> bool:
        """Say whether `other` is this directory, or lies below it."""
        prefix = self.path.removesuffix("/") + "/" if self.path else ""
        return self.store == other.store and (other.path + "/").startswith(prefix)


class StoredUpload(NamedTuple):
    """An unfinished upload, as the journal has it."""

    write_id: str
    run: str
    place: Place
    mount: str
    path: str
    follow_link: bool
    upload_id: str = ""
    """Empty for a stream that leaves at most a temporary file."""
    source: str = ""
    """Names the source, its version and its division. Empty if the upload cannot be resumed."""
    age_days: int = 0


# Steps: what a plan is made of


class Base(NamedTuple):
    """A file in the target that may hold some or all of a source's bytes, which need not travel."""

    path: str
    size: int
    version: str | None
    source_version: str | None = None
    """For a renamed file, the version at which it was equal to this under its old name."""


class Copy(NamedTuple):
    source: Entry
    path: str
    reason: str
    serial: int
    """Numbers the run's writes."""
    old: Entry | None = None
    """A target that may be equal already. The two are compared first."""
    is_equal: bool = False
    """Whether `old` is known to have the same content, so that only its attributes may differ."""
    twin: str | None = None
    """The finished copy of another hard link to the source."""
    base: Base | None = None


class Link(NamedTuple):
    source: Entry
    path: str
    reason: str


class MakeDirectory(NamedTuple):
    source: Entry
    path: str
    old: Entry | None = None
    """The directory that is there already, and may need the source's mode."""
    only_for_mode: bool = False
    """What it holds will imply it, so its marker only serves to keep a private mode."""


class Unlock(NamedTuple):
    """Let the owner write in a read-only directory. Its mode comes back at the end."""

    path: str
    mode: int


class FinishDirectory(NamedTuple):
    """Give a directory its time and mode, once nothing in it will change."""

    path: str
    attributes: Attributes
    reason: str
    """Empty if that only follows from other steps, and is not worth an event."""


class Remove(NamedTuple):
    """Delete from the target. A directory is removed only if it is empty."""

    sizes: Mapping[str, int]
    """By path."""
    reason: str
    is_counted: bool = True


class Retire(NamedTuple):
    """Remove the source of a move, if its copy is still in place."""

    source: Entry
    path: str
    source_version: str | None = None
    """What was copied, if the copy is known to equal it."""
    target_version: str | None = None
    stays_a_link: bool = False


class RetireDirectories(NamedTuple):
    """Remove those that a move has emptied."""

    paths: Mapping[str, str]
    """Each one's copy, by its own path."""


class Abort(NamedTuple):
    upload: StoredUpload


class Skip(NamedTuple):
    source_path: str | None
    path: str
    size: int
    reason: str


class SkipMany(NamedTuple):
    """The files of unchanged directories, where nobody listens for their names."""

    files: int


class Fail(NamedTuple):
    source_path: str | None
    path: str
    error: Exception
    at_target: bool = False


Action: TypeAlias = Copy | Link | MakeDirectory | Unlock | FinishDirectory | Remove | Retire
Note: TypeAlias = Skip | SkipMany | Fail
"""A step that needs no work."""
Step: TypeAlias = Action | RetireDirectories | Abort | Note


# The tasks into which a large `Copy` is divided. Each carries its `serial`.


class Divided(NamedTuple):
    """A source that is open, and how it will travel."""

    source: Entry
    upload: Upload
    """Without an id until it has begun."""
    in_store: bool
    checksum: Checksum | None
    """What the parts must add up to."""
    is_guess: bool
    """Whether the parts only may be those of `checksum`."""
    version: str | None
    """The source's, if no later edit can share it."""
    reader: Reader | None
    """None in another process, which opens its own."""
    base: Entry | None = None
    """What the store can copy the unchanged parts from."""


class SentPart(NamedTuple):
    part: Part
    digest: str | None = None
    """By the algorithm of the source's checksum."""
    is_reused: bool = False


class Open(NamedTuple):
    serial: int
    copy: Copy
    in_store: bool


class Begin(NamedTuple):
    serial: int
    upload: Upload
    earlier: StoredUpload | None
    sent: Sequence[SentPart]
    """The parts of `earlier`, which is resumed if it can be."""


class SendPart(NamedTuple):
    serial: int
    file: Divided
    part: Part


class Complete(NamedTuple):
    serial: int
    file: Divided
    sent: Sequence[SentPart]
    reason: str


class Stream(NamedTuple):
    """Carry a file from its first byte to its last, through the target's writer."""

    serial: int
    copy: Copy


class CopyInStore(NamedTuple):
    serial: int
    copy: Copy


class CopyPrefix(NamedTuple):
    """Copy a file that keeps changing up to its listed length, if it only grows."""

    serial: int
    copy: Copy


Piece: TypeAlias = Open | Begin | SendPart | Complete | Stream | CopyInStore | CopyPrefix
Task: TypeAlias = Action | RetireDirectories | Abort | Piece


# What comes of a task. An exception is a result too, and its marks tell at which end it arose.


class Done(NamedTuple):
    action: str
    """As in events. A `copy` in a move is `move` only if the source was renamed. `differs` says
    that nothing was written, under `Policy.asks_first`."""
    size: int = 0
    reason: str = ""
    verified: bool = True
    source_version: str | None = None
    """The version that was read, if no later edit can share it."""
    target_version: str | None = None
    """Likewise, of what the target now holds."""
    settles_ns: int = 0
    not_kept: tuple[str, ...] = ()
    """The attributes that the target would not take."""
    reused: int = 0
    """The bytes that the target had already."""


class Removed(NamedTuple):
    errors: Mapping[str, OSError]
    """Of the names that remain."""
    not_kept: tuple[str, ...] = ()


class Again(NamedTuple):
    """A batch, a helper or a worker did not manage it: do it here, alone, with retries."""


class TooLarge(NamedTuple):
    copy: Copy


class Opened(NamedTuple):
    file: Divided
    parts: Sequence[Part]
    place: Place
    fingerprint: str
    """Becomes `StoredUpload.source`."""


class Begun(NamedTuple):
    """Also comes from a `Stream`, before its result."""

    upload: Upload
    intact: Sequence[SentPart] = ()


class Misread(NamedTuple):
    parts: Sequence[Part]


Result: TypeAlias = (
    Done | Removed | Again | TooLarge | Opened | Begun | SentPart | Misread | Exception
)
