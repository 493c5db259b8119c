"""The contract between modfs and a storage plugin.

A plugin imports nothing else of modfs, except the optional parts in `modfs.toolkit`.

A plugin is a subclass of `Backend`, named by an entry point::

    [project.entry-points."modfs.schemes"]
    demo = "demo_package:DemoBackend"

Defining a method declares the operation. `Operations` lists them all. `stat` and one way to read
are required. With `list_tree`, `write` and `delete` too, every call and command works, because
the host derives the rest. Guarantees cannot be detected, so `features` declares them.

Paths
    A path is relative to the URI's authority, has no leading slash added, and is literal: never
    trim, normalise or expand it. A *prefix* names a directory: `""` or `"a/b/"`.

Directories
    By default a directory is whatever prefix holds entries. The host keeps an empty one by writing
    an empty file called `"a/b/"`, which the plugin stores and lists like any other. A store with
    directories of its own declares `real_directories`. Since api 1.1 the host keeps `.`, `..` and
    empty names from such a store, unless it declares `resolves_dots` or `machine_root`.

Errors
    Raise `FileNotFoundError` only when the thing is absent, and another `OSError` for any other
    failure. The host fills in `errno` and the URI. Any other exception becomes a `PluginError`.
    Pass an error through `retryable` if the same call may succeed later. Do not retry yourself.

Threads
    Methods block. With `max_concurrency = 1`, the default, the constructor and every call run on
    one thread, one at a time. The host owns threads, buffers and retries. After `fork` the child
    gets a new instance, unless the plugin declares `fork_safe`.

Versions of the contract
    A minor version only adds operations, features, and fields with defaults. A method counts as an
    operation only if the plugin's `api` reaches the version that added it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from types import MappingProxyType
from typing import Annotated, Any, BinaryIO, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import pluggy

from modfs.errors import (
    ConfigError,
    InvalidURIError,
    PluginError,
    SourceChangedError,
    UnsupportedOperationError,
    marks,
    os_error,
)
from modfs.redaction import redact

__all__ = [
    "ALL_BUCKETS",
    "API",
    "FEATURES",
    "UNKNOWN_SIZE",
    "Attributes",
    "Backend",
    "Base",
    "Checksum",
    "ConfigError",
    "DeclinedError",
    "Entry",
    "HistoryPage",
    "Hooks",
    "InvalidURIError",
    "LayerContext",
    "Operations",
    "Origin",
    "Page",
    "Part",
    "PartLimits",
    "PluginError",
    "Reader",
    "Revision",
    "Secret",
    "Sink",
    "SourceChangedError",
    "Table",
    "TransferEvent",
    "UnsupportedOperationError",
    "Upload",
    "Versions",
    "Wrapper",
    "WriteOptions",
    "hookimpl",
    "marks",
    "os_error",
    "retryable",
    "temporary_name",
    "temporary_owner",
]

API = (1, 1)

FEATURES: Mapping[str, str] = MappingProxyType(
    {
        "atomic_write": "a write that fails or is killed leaves the old content whole",
        "durable_write": "a write with `options.durable` is on stable storage when it returns",
        "exclusive_write": "with `options.exclusive`, exactly one racing write succeeds",
        "conditional_write": "`options.if_version` is checked and written in one step",
        "verified_write": "the store rejects bytes that do not match the `crc32` sent with them",
        "pinned_read": "a reader keeps its bytes or raises if any other file takes its name",
        "append_in_place": "`open_writer` honours `options.append`",
        "atomic_rename": "`rename` replaces its target in one step",
        "real_directories": "directories exist on their own, and no path is both kinds",
        "resolves_dots": "`.`, `..` and `//` stay inside the store, and `locate` resolves them",
        "sorted_pages": "a recursive `list_page` gives its paths in order, from page to page",
        "keeps_attributes": "the time and mode in `options.attributes` come back from `stat`",
        "copies_across_authorities": "`copy` and `copy_part` honour `origin.authority`",
        "fork_safe": "the instance and its open readers keep working in a forked child",
        "no_network": "bytes cross no network, so they need no checksum to arrive whole",
        "machine_root": "the empty path is a machine's root directory, which is never emptied",
        "volatile": "all that it holds is lost when the process ends",
    }
)

UNKNOWN_SIZE = -1
"""The size of a file whose length shows only by reading it. Needs `open_reader`."""

ALL_BUCKETS = "/"
"""The authority, which no URI can spell, of the instance that is asked for `list_buckets`."""

Secret: TypeAlias = Annotated[str, "secret"]
"""The annotation of an option whose value must never be shown."""

Sink: TypeAlias = Callable[[int, memoryview], object]
"""Takes an offset and the bytes there, which are valid only during the call."""


class Checksum(NamedTuple):
    """A checksum of a whole file's content, as the store recorded it."""

    algorithm: str
    """`crc32`, `crc32c`, `crc64nvme`, `md5`, `sha1` or `sha256`. With `-parts` after it, as in
    `md5-parts`, the checksum of the parts' checksums."""
    digest: str
    """Lower-case hexadecimal. For one of parts, `-` and the number of parts follow."""
    certain: bool = True
    """False for a value such as an ETag, where a match is evidence and a mismatch is not."""


class Attributes(NamedTuple):
    """What a copy keeps besides the bytes. A store ignores what it cannot hold."""

    mtime_ns: int | None = None
    """The content's own modification time, which may be older than `Entry.mtime_ns`."""
    mode: int | None = None
    """Permission bits, `0o777` at most."""
    headers: tuple[tuple[str, str], ...] = ()
    """`content-type`, `content-encoding`, `cache-control` and the like, named in lower case."""
    metadata: tuple[tuple[str, str], ...] = ()
    """The user's own pairs, without those that hold the time, the mode or a checksum."""


class Entry(NamedTuple):
    """A file or directory. Plugins fill `path` with a path, and users receive a full URI."""

    path: str
    """In a listing, a path that ends in `/` is a directory whatever `is_dir` says."""
    size: int = 0
    """The exact number of bytes, or `UNKNOWN_SIZE`."""
    mtime_ns: int | None = None
    """The store's own time. A listing and `stat` must give the same value."""
    is_dir: bool = False
    """True for a directory."""
    version: str | None = None
    """Differs whenever the content differs. Give None unless that holds for an edit that keeps
    the size and the time: a sync skips files by it."""
    attributes: Attributes | None = None
    """None where a listing does not carry them."""
    checksums: tuple[Checksum, ...] = ()
    """What the store recorded. The host checks whole reads and copies against them."""
    link: str | None = None
    """For a symbolic link, its text. The other fields describe what it leads to."""
    special: bool = False
    """Neither file nor directory: a pipe, a device, a socket, or a link that leads nowhere."""
    settles_ns: int = 0
    """For a `version` made of timestamps: the `time.time_ns()` at which their tick is over.
    Until then another edit could leave the version as it is."""
    inode: str | None = None
    """For a file with several hard links, a text that all of them share, and no other file."""
    details: tuple[tuple[str, str], ...] = ()
    """Since api 1.1, what else the store told, such as `storage_class` and `version_id`. It is
    only for show: no copy carries it."""

    def __repr__(self) -> str:
        shown = self._replace(path=redact(str(self.path)))._asdict()
        return f"Entry({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def name(self) -> str:
        """The last component. A directory with an empty name (`a//` on S3) is called `/`."""
        if self.path.endswith("//"):
            return "/"
        name = self.path.removesuffix("/").rpartition("/")[2]
        if self.path[:7].lower() == "file://":
            from urllib.parse import unquote

            return unquote(name, errors="surrogateescape")
        return name


class Page(NamedTuple):
    """One reply of `list_page`. `cursor` is None on the last page; any page may be empty."""

    entries: Sequence[Entry]
    """At most as many as the limit."""
    cursor: str | None = None
    """Any text from which the next call can go on."""


class Versions(NamedTuple):
    """Some of a directory's children, from `list_versions`."""

    names: Sequence[str]
    """Of regular files that have a version, without their directory."""
    versions: Sequence[str]
    """One for each name, as `stat` gives it."""
    others: Sequence[Entry] = ()
    """All else, as `list_dir` gives it."""


class Revision(NamedTuple):
    """A stored version of a file, or the record of its deletion. Users get a URI as `path`."""

    path: str
    """The file's whole path."""
    version_id: str = ""
    """What `open_revision` takes."""
    size: int = 0
    """In bytes."""
    mtime_ns: int = 0
    """When it became the current one, as exactly as the store tells."""
    deleted: bool = False
    """True for the record of a deletion."""
    is_latest: bool = False
    """True for the path's newest."""
    version: str | None = None
    """As in the `Entry` of this content."""
    checksums: tuple[Checksum, ...] = ()
    """As in `Entry`."""
    is_folder: bool = False
    """Stands for all versions below `path`, in a listing that is not recursive."""


class HistoryPage(NamedTuple):
    """One reply of `list_history`. `cursor` is None on the last page; any page may be empty."""

    revisions: Sequence[Revision]
    """At most as many as the limit."""
    cursor: str | None = None
    """Any text from which the next call can go on."""


class Reader(NamedTuple):
    """One version of a file, open for reading."""

    entry: Entry
    """The opened version, with its path and size."""
    handle: Any = None
    """Whatever the plugin needs in `read_at`."""
    sequential: bool = False
    """True if reads out of order are costly. The host then neither reads ahead nor in parallel."""


class WriteOptions(NamedTuple):
    """How to write. The host sets a field that names a feature only if the plugin declares it."""

    size: int | None = None
    """The exact length in `write`. In `open_writer` and `begin_upload`, a hint or None."""
    exclusive: bool = False
    """`exclusive_write`: raise `FileExistsError` if the path exists when publishing."""
    if_version: str | None = None
    """`conditional_write`: raise `SourceChangedError` unless this version is being replaced."""
    append: bool = False
    """`append_in_place`: add to the file, creating it if it is absent."""
    durable: bool = False
    """`durable_write`: reach stable storage before returning. A store may always do so."""
    attributes: Attributes | None = None
    """To store with the file, as far as the store can."""
    crc32: int | None = None
    """`zlib.crc32` of the whole content, where the host knows it."""
    follow_link: bool = True
    """If False, a symbolic link at the path is replaced and what it leads to is left alone."""
    write_id: str | None = None
    """Names one write and stays the same when it is retried. Always set for an exclusive or
    conditional write, so that a retry can recognise its own first attempt."""
    copies_parts: bool = False
    """In `begin_upload`: `copy_part` may follow."""
    amends: bool = False
    """The write continues the file at the path, as an append or a new mode does. Keep what the
    store has attached to that file, such as its storage class, encryption, ACL and tags."""


class Origin(NamedTuple):
    """The file that `copy` or `copy_part` reads, in the same store as the target."""

    authority: str
    """The target's own, except with `copies_across_authorities`."""
    entry: Entry
    """The path and the version to copy."""
    version_id: str | None = None
    """The stored version to read. Only a plugin with `open_revision` is given one."""


class Upload(NamedTuple):
    """A file being written in parts. It may be continued by another process."""

    path: str
    """The file's final name."""
    id: str
    """What `begin_upload` gave."""
    options: WriteOptions
    """As in `begin_upload`. In `complete_upload`, with the final size and `crc32`."""


class Part(NamedTuple):
    """A range of an `Upload`. Numbers start at 1, and parts may arrive in any order."""

    number: int
    """Its place among the parts."""
    offset: int
    """Of its first byte in the file."""
    size: int
    """In bytes."""
    crc32: int | None = None
    """`zlib.crc32` of its bytes, where the host knows it."""
    token: str = ""
    """Whatever `complete_upload` needs to know of a stored part, such as its ETag."""
    checksums: tuple[Checksum, ...] = ()
    """From `copy_part`: what the store says of the copied bytes. With an MD5 or a SHA here, a sync
    sends only the parts of a file that have changed."""


class PartLimits(NamedTuple):
    """The sizes in which a store takes parts. Only the last part may be under `min_size`."""

    min_size: int = 1
    """The fewest bytes in a part."""
    preferred_size: int = 8 * 2**20
    """Also the size up to which a file goes in one `write`."""
    max_size: int = 5 * 2**30
    """The most bytes in a part."""
    max_count: int = 10_000
    """The most parts in a file."""
    in_order: bool = False
    """Since api 1.1, for a plugin with `open_writer`: parts must come one after another, from one
    machine, and all but the last in multiples of `min_size`, which divides 1 MiB."""


class DeclinedError(Exception):
    """Raised by an operation that may decline, having changed nothing: take the slow way."""


class Backend:
    """The base of every plugin. One instance serves one authority of one scheme.

    The constructor takes the authority, then the scheme's options as keyword parameters. Their
    annotations (`str`, `int`, `float`, `bool`, `Path`, `Literal`, `list`, `dict`, `Secret`, each
    also `| None`) convert and check what users configure. The constructor may narrow the
    attributes below, except `api`, on the instance.
    """

    api: ClassVar[tuple[int, int]]
    """The contract's version that the plugin was written against, as a literal: `(1, 1)`."""
    features: Set[str] = frozenset()
    """The guarantees that hold, from `FEATURES`."""
    max_concurrency: int | None = 1
    """How many calls may run at once. None means any number."""
    low_latency: bool = False
    """True if calls take microseconds, so that overlapping them gains nothing."""
    part_limits: PartLimits = PartLimits()
    """The sizes of parts, for a plugin with `begin_upload`."""

    def __init__(self, authority: str) -> None:
        self.authority = authority

    @classmethod
    def options_from_elsewhere(cls, options: Mapping[str, Any]) -> Mapping[str, tuple[Any, str]]:
        """For `modfs plugins`: the value and origin of each option that the plugin finds by itself,
        such as in a vendor's variables, when it is given `options`. Connect to nothing."""
        return {}


class Operation(NamedTuple):
    """What the host knows of an operation, besides its description in `Operations`."""

    name: str
    parameters: tuple[str, ...]
    changes: bool = False
    """Whether it can change the store, so that `read_only` must withhold it."""
    replayable: bool = True
    """Whether the host may repeat it after a `retryable` error."""
    needs: tuple[str, ...] = ()
    """The operations without which it is of no use."""
    stands_in_for: tuple[str, ...] = ()
    """The operations whose work it can do. A layer that guards them must not be bypassed."""
    shortcut: bool = False
    """Whether it only makes faster what the host could do without it."""
    declines: bool = False
    """Whether it may raise `DeclinedError`."""
    lazy: bool = False
    """Whether it does its work while its result is iterated."""
    source_at: int | None = None
    """Where among its arguments is a stream that it reads, which a retry must rewind."""
    since: tuple[int, int] = (1, 0)
    sees_content: bool = True
    """Whether it may tell of a file's bytes, or carry them, other than by an entry's size and
    checksums. A wrapper that changes the bytes then does not inherit it."""


_operations: dict[str, Operation] = {}
OPERATIONS: Mapping[str, Operation] = MappingProxyType(_operations)
_Method = TypeVar("_Method", bound=Callable[..., Any])

_READER = ("open_reader", "read_at")
_WRITER = ("open_writer", "write_chunk", "commit_writer", "abort_writer")
_UPLOAD = ("begin_upload", "upload_part", "complete_upload", "abort_upload")


def _operation(**facts: Any) -> Callable[[_Method], _Method]:
    def declare(method: _Method) -> _Method:
        code = method.__code__
        parameters = code.co_varnames[1 : code.co_argcount]
        _operations[method.__name__] = Operation(method.__name__, parameters, **facts)
        return method

    return declare


class FilesystemOps(Protocol):
    """Asking about names, and changing them."""

    # Asking

    @_operation(sees_content=False)
    def stat(self, path: str) -> Entry:
        """Describe a file, or raise `FileNotFoundError`. Required.

        With `real_directories`, also describe directories, `""` being the root.
        """

    @_operation(lazy=True, sees_content=False)
    def list_tree(self, prefix: str) -> Iterable[Entry]:
        """Give every entry below `prefix`, at any depth, in any order, with its whole path.

        Directories that hold files may be left out. A prefix that holds nothing gives nothing.
        Derived from `list_page` or `list_dir`.
        """

    @_operation(lazy=True, sees_content=False)
    def list_dir(self, prefix: str) -> Iterable[Entry]:
        """Give the files and directories directly below `prefix`, with their whole paths.

        With `real_directories`, raise `FileNotFoundError` or `NotADirectoryError` as `os.scandir`
        does. Without, give the directory's own marker too, if it has one.
        Derived from `list_page` or `list_tree`.
        """

    @_operation(sees_content=False)
    def list_page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        """Give up to `limit` entries of `list_tree` (if `recursive`) or `list_dir`.

        `prefix` may end in the middle of a name. The host retries each page on its own.
        """

    @_operation(lazy=True, stands_in_for=("list_dir", "stat"), shortcut=True, since=(1, 1))
    def list_versions(self, prefix: str) -> Iterable[Versions]:
        """As `list_dir` with `real_directories`, but build no `Entry` for a regular file.

        A sync finds by it that a whole directory is unchanged.
        """

    @_operation(since=(1, 1), sees_content=False)
    def lasting_version(self, version: str) -> str:
        """Give the part of a version that stays when its file is renamed. By default all does.

        A sync recognises a renamed file by it, and then checks the content.
        """

    @_operation(sees_content=False)
    def locate(self, path: str) -> tuple[str, str]:
        """Give the store's identity and the path's one true spelling there, with no secret.

        Two URIs name one file if both values are equal. The path need not exist.
        By default the identity is made of the class, the authority and the options.
        """

    @_operation(sees_content=False)
    def folds_names(self, prefix: str) -> bool:
        """Say whether names that differ in case or Unicode form are one name below `prefix`."""

    @_operation(since=(1, 1), sees_content=False)
    def hides_below_files(self, prefix: str) -> bool:
        """Say whether a store with no real directories cannot list both a file `a` and `a/b`.

        The host then copies no tree in a way that would hide a file.
        """

    @_operation(since=(1, 1), sees_content=False)
    def is_cached_view(self, prefix: str) -> bool:
        """Say whether `prefix` is another store's, seen through caches, as a mounted bucket is.

        The host then does not take a file that it cannot see there for proof of anything.
        """

    @_operation(since=(1, 1), sees_content=False)
    def is_being_written(self, path: str) -> bool | None:
        """Say whether any program has the file open or mapped for writing, or None if unknown.

        Define it if such a program can change the content and leave the version as it is.
        """

    @_operation(changes=True, since=(1, 1), sees_content=False)
    def unmet_features(self, path: str) -> Set[str]:
        """Give those of `features` that this server, tried out near `path`, does not keep.

        A write that relies on one of them must raise `UnsupportedOperationError` by itself.
        """

    # Changing names

    @_operation(changes=True, sees_content=False)
    def sync_files(self, paths: Sequence[str]) -> None:
        """Make earlier writes, renames and new directories at `paths` durable, in one barrier.

        Define it if writes without `options.durable` can be lost.
        """

    @_operation(changes=True, sees_content=False)
    def delete(self, path: str) -> None:
        """Remove a file or link. For an absent one, return or raise `FileNotFoundError`."""

    @_operation(changes=True, shortcut=True, sees_content=False)
    def delete_many(self, paths: Sequence[str]) -> Mapping[str, OSError]:
        """Remove up to 1,000 files and give the error of each that remains."""

    @_operation(changes=True, stands_in_for=("delete",), shortcut=True, sees_content=False)
    def delete_version(self, path: str, version: str) -> None:
        """Remove a file if it is still `version`, else raise `SourceChangedError`."""

    @_operation(changes=True, sees_content=False)
    def mkdir(self, path: str) -> None:
        """Create one directory. With `real_directories`, fail as `os.mkdir` does."""

    @_operation(changes=True, sees_content=False)
    def rmdir(self, path: str) -> None:
        """Remove an empty directory. With `real_directories`, fail as `os.rmdir` does."""

    @_operation(changes=True, declines=True)
    def rename(self, source: str, target: str) -> None:
        """Move a file, replacing one at `target`. May raise `DeclinedError`.

        With `real_directories`, move directories too, and fail as `os.replace` does.
        """

    @_operation(changes=True, shortcut=True, declines=True)
    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry | None:
        """As `write`, from `origin`, without moving the bytes through this process.

        If `options.attributes` is None, keep the origin's. Raise `SourceChangedError` if `origin`
        is no longer that version. May raise `DeclinedError`.
        """

    @_operation(
        changes=True,
        needs=("copy",),
        stands_in_for=("copy", "is_being_written"),
        shortcut=True,
        since=(1, 1),
    )
    def copy_files(self, files: Sequence[tuple[Entry, str]]) -> Sequence[Entry | None]:
        """As `copy`, from small files of this authority to free names, with their attributes.

        Give None for each that fails, whose name is taken or whose source may be open for writing:
        the host then calls `copy`.
        """

    @_operation(changes=True, sees_content=False)
    def set_attributes(self, path: str, attributes: Attributes) -> None:
        """Change the time and mode of a file or directory, where they are not None."""

    @_operation(sees_content=False)
    def read_link(self, path: str) -> str | None:
        """Give a symbolic link's text, even if it leads nowhere, or None for any other entry."""

    @_operation(changes=True, sees_content=False)
    def make_link(self, path: str, text: str) -> None:
        """Create a symbolic link, replacing a file or link at `path` in one step."""

    @_operation(changes=True, stands_in_for=("write", "copy", "rename"), since=(1, 1))
    def make_hard_link(self, source: str, target: str) -> None:
        """Give a file the further name `target`, replacing a file or link there in one step."""

    @_operation(changes=True, stands_in_for=("set_attributes",), since=(1, 1))
    def copy_extended_attributes(self, source: str, target: str) -> None:
        """Give `target` all the extended attributes of `source` that it can hold.

        Raise, naming the others, if there are any. A move between disks calls it.
        """

    # What only some stores offer

    @_operation(since=(1, 1))
    def accept_metadata(self, attributes: Attributes) -> Attributes:
        """Give a user's headers and metadata as `stat` will tell them once they are written.

        Raise `UnsupportedOperationError` for any that a write or copy would drop.
        """

    @_operation(
        needs=("open_revision",),
        stands_in_for=("stat", "list_tree", "list_dir", "list_page"),
        since=(1, 1),
    )
    def list_history(
        self, prefix: str, recursive: bool, cursor: str | None, limit: int
    ) -> HistoryPage:
        """As `list_page`, of all stored versions: by path, and each path's newest first."""

    @_operation(since=(1, 1))
    def keeps_history(self) -> bool:
        """Say whether what is replaced or deleted now stays as a version. By default it does."""

    @_operation(stands_in_for=("read", "read_file", *_READER), since=(1, 1))
    def presign_read(self, path: str, expires: int, version_id: str | None) -> str:
        """Give a URL from which anyone can GET the file for `expires` seconds."""

    @_operation(changes=True, stands_in_for=("write", "open_writer", "begin_upload"), since=(1, 1))
    def presign_write(self, path: str, expires: int) -> str:
        """Give a URL to which anyone can PUT the file for `expires` seconds."""

    @_operation(stands_in_for=("list_tree", "list_dir", "list_page"), since=(1, 1))
    def list_buckets(self) -> Sequence[Entry]:
        """Give each authority, with its name as `path`. Asked of the instance for `ALL_BUCKETS`."""

    @_operation(changes=True, stands_in_for=("mkdir", "write"), since=(1, 1))
    def make_bucket(self) -> None:
        """Create this instance's authority, or raise `FileExistsError`."""

    @_operation(changes=True, stands_in_for=("rmdir", "delete"), since=(1, 1))
    def remove_bucket(self) -> None:
        """Remove this instance's authority. Fail with `ENOTEMPTY` if it holds anything."""

    # Housekeeping

    @_operation()
    def flush_caches(self) -> None:
        """Forget whatever is cached."""

    @_operation(replayable=False)
    def close(self) -> None:
        """Release connections. No call follows."""


class RandomAccessFileOps(Protocol):
    """Reading: `read`, or `open_reader` with `read_at`, is required."""

    @_operation()
    def read(self, path: str, offset: int, length: int | None) -> bytes:
        """Give `length` bytes from `offset`, or all the rest if `length` is None.

        Give fewer only at the end of the file. The host notices a replaced file through `stat`.
        """

    @_operation(shortcut=True)
    def read_file(self, path: str) -> tuple[Entry, bytes]:
        """Give a whole file and the entry of that same version, in one request."""

    @_operation(needs=("read_file",), stands_in_for=("read_file",), shortcut=True)
    def read_files(self, paths: Sequence[str]) -> Sequence[tuple[Entry, bytes] | None]:
        """As `read_file`, which it needs, for a few small files whose requests overlap.

        Give None for each that fails or turns out to be over 1 MiB: the host then asks for it
        alone. Raise only if the store cannot be reached.
        """

    @_operation(needs=_READER)
    def open_reader(self, path: str) -> Reader:
        """Open the current version of a file. Needs `read_at`."""

    @_operation(needs=_READER, stands_in_for=("open_reader", "read", "read_file"), since=(1, 1))
    def open_revision(self, path: str, version_id: str) -> Reader:
        """As `open_reader`, of a stored version. Never give another in its place."""

    @_operation(needs=_READER)
    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        """Give exactly `length` bytes of the opened version, or raise `SourceChangedError`.

        The range is never empty and lies inside the file. With `UNKNOWN_SIZE` it may pass the
        end, and the answer is then short. Calls on one reader may overlap.
        """

    @_operation(needs=_READER, shortcut=True)
    def read_into(self, reader: Reader, offset: int, buffer: memoryview) -> int:
        """As `read_at`, filling `buffer` and giving the number of bytes.

        From a pipe, whose entry is `special`, it may give only what has arrived. 0 is the end.
        """

    @_operation(needs=_READER, stands_in_for=("read_at", "read_into"), shortcut=True, since=(1, 1))
    def stream_range(
        self, reader: Reader, offset: int, length: int, buffer: memoryview, sink: Sink
    ) -> None:
        """As `read_at`, in one request, through a `buffer` that may be far smaller than the range.

        Call `sink(offset, data)` with each piece in order, and let its errors through. The pieces
        count only once this returns, so the version may be checked last.
        """

    @_operation(needs=_READER, replayable=False)
    def close_reader(self, reader: Reader) -> None:
        """Release a reader."""

    @_operation(stands_in_for=("read", "read_file", *_READER), since=(1, 1))
    def read_live(self, path: str, offset: int, length: int) -> bytes:
        """As `read`, of whatever the file holds now. With it, a growing log can be copied."""

    @_operation(since=(1, 1))
    def part_sizes(self, entry: Entry) -> Sequence[int] | None:
        """Give the length of each part behind the entry's `-parts` checksums, or None."""


class WritableFileOps(Protocol):
    """Writing: any one of the three ways will do."""

    # Writing a whole file

    @_operation(changes=True, source_at=1)
    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        """Create or replace a file with the `options.size` bytes of `source`, which can seek.

        If reading `source` raises, let the error through. Without `atomic_write` the host writes
        under a temporary name and calls `rename`, where there is one.
        """

    @_operation(changes=True, needs=("write",), stands_in_for=("write",), shortcut=True)
    def write_files(
        self, files: Sequence[tuple[str, bytes, WriteOptions]]
    ) -> Sequence[Entry | None]:
        """As `write`, which it needs, for a few small files whose requests overlap.

        Their options ask for no guarantee. Give None for each that fails: the host then calls
        `write`. Raise only if the store cannot be reached.
        """

    # Writing a stream. Nothing shows under the name before `sync_writer` or `commit_writer`.

    @_operation(changes=True, needs=_WRITER)
    def open_writer(self, path: str, options: WriteOptions) -> Any:
        """Start a file and give a handle. Needs `write_chunk`, `commit_writer`, `abort_writer`.

        Calls on one handle never overlap. Derived from uploads in parts, or by spooling.
        """

    @_operation(changes=True, needs=_WRITER, replayable=False)
    def write_chunk(self, writer: Any, data: memoryview) -> None:
        """Take all of `data`, which is valid only during the call."""

    @_operation(changes=True, needs=_WRITER, replayable=False)
    def flush_writer(self, writer: Any) -> None:
        """Pass on whatever the plugin buffers."""

    @_operation(changes=True, needs=_WRITER, replayable=False)
    def sync_writer(self, writer: Any) -> None:
        """Publish all so far, durably, and stay open. Derived by committing and reopening."""

    @_operation(changes=True, needs=_WRITER, replayable=False)
    def prepare_writer(self, writer: Any) -> None:
        """No more data follows: do all that can fail short of publishing, and free resources."""

    @_operation(changes=True, needs=_WRITER, replayable=False)
    def commit_writer(self, writer: Any) -> Entry | None:
        """Publish the file and release the handle. If this raises, `abort_writer` follows."""

    @_operation(changes=True, needs=_WRITER)
    def abort_writer(self, writer: Any) -> None:
        """Discard all since the last `sync_writer`, and release the handle."""

    # Writing in parts, in parallel and resumably. Nothing shows before `complete_upload`.

    @_operation(changes=True, needs=_UPLOAD, declines=True)
    def begin_upload(self, path: str, options: WriteOptions) -> str:
        """Give a new upload's id. Needs `upload_part`, `complete_upload` and `abort_upload`.

        A plugin with `open_writer` may raise `DeclinedError` where bytes must come in order.
        """

    @_operation(changes=True, needs=_UPLOAD, source_at=2)
    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        """Store the `part.size` bytes of `source`, which can seek. Give `part` with its token."""

    @_operation(
        changes=True, needs=_UPLOAD, stands_in_for=("upload_part",), shortcut=True, since=(1, 1)
    )
    def stream_part(self, upload: Upload, part: Part, fill: Callable[[Sink], object]) -> None:
        """As `upload_part`, for a `no_network` store: call `fill(sink)`, letting errors through.

        `sink(offset, data)` must store a piece at its offset in the file, over any earlier bytes.
        A part that is written so has no token.
        """

    @_operation(changes=True, needs=_UPLOAD, shortcut=True, declines=True)
    def copy_part(self, upload: Upload, part: Part, origin: Origin) -> Part:
        """Store the same range of `origin` without moving it through this process.

        Give `part` with its token, and its `crc32` if the store tells it. Raise
        `SourceChangedError` if `origin` is no longer that version. May raise `DeclinedError`.
        """

    @_operation(changes=True, needs=_UPLOAD)
    def confirm_parts(self, upload: Upload, parts: Sequence[Part]) -> Iterable[Part]:
        """Give those of `parts` that are still stored intact, so that an upload can resume.

        Raise `FileNotFoundError` if the upload is gone.
        """

    @_operation(changes=True, needs=_UPLOAD)
    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry | None:
        """Publish `parts`, which are in order, under `upload.options`."""

    @_operation(changes=True, needs=_UPLOAD)
    def abort_upload(self, upload: Upload) -> None:
        """Discard an upload. One that is already gone is no error."""


class MemoryRegionOps(Protocol):
    """Files as memory."""

    @_operation(shortcut=True)
    def open_region(self, path: str) -> memoryview:
        """Map a whole file into memory, read-only. Derived by reading it."""

    @_operation(needs=("open_region",), replayable=False, shortcut=True)
    def close_region(self, region: memoryview) -> None:
        """Release a region. Views that the user still holds must stay valid."""


class Operations(FilesystemOps, RandomAccessFileOps, WritableFileOps, MemoryRegionOps, Protocol):
    """Every method that a `Backend` may define. Arguments are passed by position.

    An operation that publishes a file returns its `Entry` if that comes at no cost, else None.
    With `real_directories` it raises `FileNotFoundError` for a missing parent, which the host then
    creates, `IsADirectoryError` onto a directory and `NotADirectoryError` under a file.
    """


class Base(Operations, Protocol):
    """The store below a `Wrapper`, behind its own configuration, layers and retries.

    Operations that its plugin lacks are derived, or raise `UnsupportedOperationError`. Writes make
    their parents. `read_file` checks the stored checksum, `read_at` takes any range, and `locate`
    gives an identity that differs wherever the bytes may.

    For a wrapper that changes content, no checksum passes in either direction, and `write` takes
    its size from `source`.
    """

    scheme: str
    """Its name, such as `s3`."""
    features: Set[str]
    """The guarantees that hold there."""
    low_latency: bool
    """As in `Backend`."""
    is_implied: bool
    """True if the URI names no base, and this is the root of the wrapper's `default_base`."""

    def can(self, operation: str) -> bool:
        """Say whether an operation works, natively or derived."""

    def account(self) -> str:
        """Give a digest of its options, which differs where the login that they give does."""


class Wrapper(Backend):
    """A scheme that stands on another, as in `wrapper+base://authority/path`. Since api 1.1.

    It inherits what `keeps` makes safe, except each operation that could do the work of one that it
    defines or sets to None. `features` lists what its own operations keep, where the base does too.
    """

    base: Base
    """Set before the constructor runs."""
    keeps: ClassVar[Set[str]] = frozenset()
    """`names` if each path is the base's own, and `content` if each file's bytes are."""
    default_base: ClassVar[str | None] = None
    """The scheme on which it stands when the URI names none."""

    def size_of(self, stored: Entry) -> int:
        """Give the exact size of the content that a file of the base holds.

        Required to inherit `stat` or a listing without keeping `content`.
        """
        raise NotImplementedError

    def base_path(self, path: str) -> str:
        """Give the base's file, or else its prefix, that holds all of a path or prefix.

        Required without keeping `names`. The host sees by it where two URIs overlap.
        """
        return path

    def on_change(self, path: str) -> None:
        """Hear that a file, or all below a directory, is being changed through this scheme.

        Called before and after each such operation, inherited ones included, even if it fails.
        """


_Error = TypeVar("_Error", bound=OSError)


def retryable(error: _Error, *, throttled: bool = False) -> _Error:
    """Mark `error` as passing, and give it back: `raise retryable(TimeoutError(...))`.

    Mark it only if repeating the call is safe even though the first attempt may have taken effect.
    `throttled` says that the store is overloaded, and makes the host send fewer calls at once.
    """
    noted = marks(error)
    noted.passing = noted.retryable = True
    noted.throttled = throttled
    return error


_TEMPORARY_NAME = re.compile(r"\.modfs-([0-9a-f]{16}(?:-[0-9a-f]+)*)\.tmp")


def temporary_name(write_id: str | None = None) -> str:
    """Give the name under which to stage a write. Listings hide it and a sync never copies it.

    A `write_id` is 16 hexadecimal digits, optionally followed by groups of `-` and more digits.
    """
    return f".modfs-{write_id or os.urandom(8).hex()}.tmp"


def temporary_owner(name: str) -> str | None:
    """Give the `write_id` in a name made by `temporary_name`, or None for any other name."""
    match = _TEMPORARY_NAME.fullmatch(name)
    return match[1] if match else None


Table: TypeAlias = Mapping[str, Callable[..., Any]]
"""A backend's native operations by name, bound to the instance."""


class LayerContext(NamedTuple):
    """The backend that a layer is asked to wrap."""

    scheme: str
    """As in the URI."""
    authority: str
    """As in the URI, with any password."""
    settings: Mapping[str, Any]
    """The scheme's `read_only`, `retries` and `max_concurrency`."""
    options: Mapping[str, Any] = MappingProxyType({})
    """This layer's own table in the scheme's `layer_options`."""


class TransferEvent(NamedTuple):
    """One thing that a copy, move or sync did, or in a dry run would do."""

    action: str
    """`copy`, `move`, `update`, `skip`, `delete`, `mkdir`, `link` or `fail`."""
    source: str | None
    """A URI, where the action has one."""
    target: str | None
    """A URI, where the action has one."""
    size: int = 0
    """In bytes."""
    reason: str = ""
    """Why the action was taken, or for `fail` what went wrong."""
    error: BaseException | None = None
    """For `fail`."""
    dry_run: bool = False
    """True if nothing was done."""


hookimpl = pluggy.HookimplMarker("modfs")
_hookspec = pluggy.HookspecMarker("modfs")


class Hooks:
    """What a module in the entry point group `modfs.hooks` may implement, under `@hookimpl`."""

    @_hookspec(firstresult=True)
    def modfs_resolve_scheme(self, scheme: str) -> type[Backend] | None:
        """Give the class for a scheme, or None. Asked after `register` and entry points."""

    @_hookspec
    def modfs_wrap_backend(self, table: Table, context: LayerContext) -> Table | None:
        """Give a table to use in place of `table`, or None to leave it.

        Each layer receives the result of the one before, and the host derives from the last. An
        operation that is left out counts as undefined, so drop those that would bypass the layer.
        Unless the layer's module or object says `api = (1, 1)`, the host drops each newer operation
        that could do the work of one that the layer changed.
        """

    @_hookspec
    def modfs_transfer_event(self, event: TransferEvent) -> None:
        """Observe a transfer. Calls for one transfer never overlap."""
