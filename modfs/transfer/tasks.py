"""The plain data that passes from the planner to the workers and back."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from modfs.plugin import Checksum, Entry, Part, Reader, Upload

BEHIND_A_LINK = ""
"""The `link` of an entry that was reached through a link to a directory. A move leaves it alone."""
EDITED = "edited"
"""The `reason` of a `Copy` whose two sides the journal once knew to be equal."""


class Place(NamedTuple):
    """Where a path truly is, whichever URI named it."""

    store: str
    path: str

    def holds(self, other: Place) -> bool:
        """Say whether `other` is this directory, or lies below it."""
        prefix = self.path.removesuffix("/") + "/" if self.path else ""
        return self.store == other.store and (other.path + "/").startswith(prefix)


# Steps of a plan. `path` is the whole path in the target's store.


class Copy(NamedTuple):
    source: Entry
    path: str
    reason: str
    serial: int
    """Numbers the run's writes."""
    old: Entry | None = None
    """A target that may be equal already. The two are compared first."""


class MakeLink(NamedTuple):
    source: Entry
    path: str
    reason: str


class MakeDirectory(NamedTuple):
    path: str
    mode: int | None = None
    """To hold while it is filled."""


class Unlock(NamedTuple):
    """Let the owner write in a read-only directory. Its mode comes back at the end."""

    path: str
    mode: int


class Skip(NamedTuple):
    source_path: str
    path: str
    size: int
    reason: str


class Fail(NamedTuple):
    source_path: str
    path: str
    error: Exception
    at_target: bool = False


Step: TypeAlias = Copy | MakeLink | MakeDirectory | Unlock | Skip | Fail


# What comes of a `Copy`


class Done(NamedTuple):
    action: str
    """`copy`, `skip`, or `move` if the source was renamed."""
    size: int
    reason: str
    verified: bool = True
    source_version: str | None = None
    """The version that was read, if no later edit can share it."""
    target_version: str | None = None
    """Likewise, of what the target now holds."""
    settles_ns: int = 0


class NeedsParts(NamedTuple):
    reason: str


class Moved(NamedTuple):
    """A source whose copy is in place."""

    source_path: str
    path: str
    version: str | None
    """Of the source, if the copy is known to equal it."""
    link: str | None


# Large files


class OpenUpload(NamedTuple):
    """A file on its way, in parts."""

    source: Entry
    upload: Upload
    part_size: int
    server_side: bool
    checksum: Checksum | None
    """What the parts must add up to."""
    settled: bool
    """Whether no later edit can share the source's version."""
    reader: Reader | None
    """None in another process, which opens its own."""

    def parts(self) -> list[Part]:
        size, step = self.source.size, self.part_size
        offsets = enumerate(range(0, size, step), 1)
        return [Part(number, offset, min(step, size - offset)) for number, offset in offsets]


class CopyInOrder(NamedTuple):
    copy: Copy


class SendPart(NamedTuple):
    upload: OpenUpload
    part: Part


class SentPart(NamedTuple):
    part: Part
    md5: str | None = None


class StoredUpload(NamedTuple):
    """An unfinished upload, as the journal has it."""

    write_id: str
    run: str
    place: Place
    mount: str
    path: str
    follow_link: bool
    upload_id: str = ""
    """Empty for a stream, which leaves at most a temporary file."""
    source: str = ""
    """Names the source, its version and its division. Empty if the upload cannot be resumed."""
    age_days: int = 0
