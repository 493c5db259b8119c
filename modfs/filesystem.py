"""`ModularFileSystem`: the user's calls, each dispatched by its URI's scheme."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

from modfs import transfer
from modfs.files import whole
from modfs.files.opening import Mode
from modfs.files.random_access import RandomAccessFile
from modfs.files.text import TextWriter
from modfs.files.transaction import Transaction
from modfs.files.writable import WritableFile
from modfs.host import history
from modfs.host import uri as uris
from modfs.host.host import Host
from modfs.host.loading.config import ConfigTables
from modfs.host.location import Location
from modfs.host.support import Capabilities, guarantees_of
from modfs.host.uri import URILike
from modfs.plugin import UNKNOWN_SIZE, Backend, Entry, Revision, WriteOptions
from modfs.storage import finding, labels, offers, remove, verify, walk
from modfs.storage.labels import Pairs

if TYPE_CHECKING:
    import pathlib
    from datetime import datetime, timedelta

    from modfs.host.layers.stats import CallRecord

_URI = TypeVar("_URI", bound=URILike)


class ModularFileSystem:
    """One filesystem over every scheme, with its own configuration and backends.

    `config` maps schemes to their options, and beats the environment and the configuration file.
    An instance may be shared by threads, inherited by `fork` and pickled.
    """

    def __init__(self, config: ConfigTables | None = None) -> None:
        self.host = Host(config, verify.read_file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Self:
        """Give an instance with the same configuration, schemes and hooks, and no backend."""
        twin = type(self).__new__(type(self))
        twin.host = self.host.twin()
        return twin

    def close(self) -> None:
        """Release all connections. A later call opens new ones."""
        self.host.close()

    # Files

    @overload
    def open(
        self,
        uri: URILike,
        mode: Literal["rb"],
        buffering: int = -1,
        *,
        readahead: int | None = None,
        version_id: str | None = None,
        compression: str | None = None,
    ) -> io.BufferedReader: ...

    @overload
    def open(
        self,
        uri: URILike,
        mode: Literal["wb", "ab", "xb"],
        buffering: int = -1,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> WritableFile: ...

    @overload
    def open(
        self,
        uri: URILike,
        mode: Literal["r", "rt"] = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        readahead: int | None = None,
        version_id: str | None = None,
        compression: str | None = None,
    ) -> io.TextIOWrapper: ...

    @overload
    def open(
        self,
        uri: URILike,
        mode: Literal["w", "wt", "a", "at", "x", "xt"],
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
        compression: str | None = None,
    ) -> TextWriter: ...

    @overload
    def open(
        self,
        uri: URILike,
        mode: str,
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        readahead: int | None = None,
        version_id: str | None = None,
        headers: Pairs = None,
        metadata: Pairs = None,
        compression: str | None = None,
    ) -> Any: ...

    def open(
        self,
        uri: URILike,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        readahead: int | None = None,
        version_id: str | None = None,
        headers: Pairs = None,
        metadata: Pairs = None,
        compression: str | None = None,
    ) -> Any:
        """As the built-in `open`, in UTF-8 by default. A writer publishes when it is closed.

        `readahead` is the most bytes to fetch ahead, in place of a share of the process's budget.
        `compression` is `gzip`, `bz2`, `xz`, `zstd` or `lz4`, or `infer` to go by the name.
        """
        parsed = Mode.parse(mode, buffering, encoding, errors, newline, compression)
        if readahead is not None and (not parsed.only_reads or operator.index(readahead) < 0):
            raise ValueError("readahead is a number of bytes, 0 or more, for a file that is read")
        if parsed.only_reads:
            if headers or metadata:
                raise ValueError("headers and metadata are for a file that is written")
            return parsed.reader(self.host, uri, readahead, version_id)
        if version_id is not None:
            raise ValueError("version_id names a stored version, which can only be read")
        location = self.host.locate(uri)
        given = labels.for_write(location, headers, metadata)
        return parsed.writer(self.host, location, given, WritableFile)

    def open_random(self, uri: URILike, *, version_id: str | None = None) -> RandomAccessFile:
        """Open the current or a stored version of a file, to read ranges of it from any thread."""
        return RandomAccessFile(self.host, uri, version_id)

    def open_writable(
        self,
        uri: URILike,
        append: bool = False,
        exclusive: bool = False,
        if_version: str | None = None,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> WritableFile:
        """Open a binary file for writing.

        With `exclusive` it must not exist, and with `if_version` it must still be that version,
        at the moment of publishing.
        """
        if exclusive and if_version is not None:
            raise ValueError("A file cannot be both absent (exclusive) and a version (if_version)")
        location = self.host.locate(uri)
        given = labels.for_write(location, headers, metadata)
        return WritableFile(
            location, WriteOptions(None, exclusive, if_version, append, False, given)
        )

    def open_region(self, uri: URILike) -> contextlib.AbstractContextManager[memoryview]:
        """Give a whole file as a read-only view, mapped into memory where the plugin can."""
        return _region(self.host.locate(uri))

    def local_path(
        self, uri: URILike, mode: Literal["r", "w", "r+"] = "r"
    ) -> contextlib.AbstractContextManager[pathlib.Path]:
        """Give a real path to a file or directory, for the length of a block.

        With `w` or `r+`, what is there is published if the block ends cleanly. For `w`, a URI that
        ends in `/` means a directory.
        """
        from modfs.files import local_drafts, local_paths

        if mode == "r":
            return local_paths.borrowed(self.host, self.host.locate(uri))
        if mode not in ("w", "r+"):
            raise ValueError(f"The mode of a local path is r, w or r+, not {mode!r}")
        return local_drafts.Draft(self.host, self.host.locate(uri), revises=mode == "r+")

    def read_bytes(self, uri: URILike, *, version_id: str | None = None) -> bytes:
        """Give a whole file."""
        if version_id is not None:
            with self.open_random(uri, version_id=version_id) as file:
                return file.read_at(0, file.size)
        location = self.host.locate(uri)
        try:
            return verify.read_file(location.mount, location.path)[1]
        except OSError as error:
            location.explain(error)
            raise

    @overload
    def read_many(
        self, uris: Iterable[_URI], *, errors: Literal["raise"] = "raise", memory: int | None = None
    ) -> Iterator[tuple[_URI, bytes]]: ...

    @overload
    def read_many(
        self, uris: Iterable[_URI], *, errors: str, memory: int | None = None
    ) -> Iterator[tuple[_URI, bytes | Exception]]: ...

    def read_many(
        self, uris: Iterable[_URI], *, errors: str = "raise", memory: int | None = None
    ) -> Iterator[tuple[_URI, bytes | Exception]]:
        """Give `(uri, bytes)` for each file in order, fetching up to `memory` bytes ahead.

        A failure is raised in its turn, or with `errors="yield"` given in place of the bytes.
        """
        from modfs.storage import read_many

        if isinstance(uris, str | bytes | os.PathLike):
            raise TypeError("read_many takes an iterable of URIs: for one, use read_bytes")
        if errors not in ("raise", "yield"):
            raise ValueError(f'errors is "raise" or "yield", not {errors!r}')
        if memory is not None and operator.index(memory) < 1:
            raise ValueError(f"memory is a number of bytes, 1 or more, not {memory}")
        bound = memory or read_many.MEMORY
        return read_many.read_many(self.host, iter(uris), errors == "raise", bound)

    def write_bytes(
        self,
        uri: URILike,
        data: bytes | bytearray | memoryview,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> int:
        """Create or replace a file, and give the number of bytes."""
        location = self.host.locate(uri)
        try:
            return whole.write(location, data, labels.for_write(location, headers, metadata))
        except OSError as error:
            location.explain(error)
            raise

    def read_text(
        self,
        uri: URILike,
        encoding: str = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        *,
        version_id: str | None = None,
    ) -> str:
        """Give a whole file as `open(uri).read()` would."""
        data = self.read_bytes(uri, version_id=version_id)
        return io.TextIOWrapper(io.BytesIO(data), encoding, errors, newline).read()

    def write_text(
        self,
        uri: URILike,
        text: str,
        encoding: str = "utf-8",
        errors: str | None = None,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> int:
        """Create or replace a file, and give the number of characters."""
        self.write_bytes(
            uri, whole.encoded(text, encoding, errors), headers=headers, metadata=metadata
        )
        return len(text)

    def transaction(self) -> Transaction:
        """Give a context whose files are published, in order, only if it ends cleanly."""
        return Transaction(self.host)

    # Asking

    def stat(self, uri: URILike, *, version_id: str | None = None) -> Entry:
        """Describe a file or directory. The entry's `path` is `uri`."""
        if version_id is not None:
            with self.open_random(uri, version_id=version_id) as file:
                return file.entry._replace(path=file.location.uri, size=file.size)
        location = self.host.locate(uri)
        mount, path, text = location
        try:
            entry = mount.filesystem.stat(path)
        except OSError as error:
            location.explain(error)
            raise
        if entry.size == UNKNOWN_SIZE:
            return entry._replace(path=text, size=self._measure(location, entry))
        return tuple.__new__(Entry, (text, *entry[1:]))

    def _measure(self, location: Location, entry: Entry) -> int:
        # Reading a pipe would use it up, so here as in listings such a file counts as empty.
        if entry.special or "real_directories" in location.mount.features:
            return 0
        with self.open_random(location.uri) as file:
            return file.size

    def exists(self, uri: URILike) -> bool:
        """Say whether the name is taken, if only by a dangling link. Failures raise."""
        return self._look(uri) is not None

    def isdir(self, uri: URILike) -> bool:
        """Say whether there is a directory. A failure to find out raises."""
        location = self.host.locate(uri)
        # On an object store a file may share the name, and must not hide the directory.
        if location.mount.support["list_dir"] != "missing":
            location = location._replace(path=location.prefix)
        entry = walk.look(location)
        return entry is not None and entry.is_dir

    def isfile(self, uri: URILike) -> bool:
        """Say whether there is a regular file. A failure to find out raises."""
        entry = self._look(uri)
        return entry is not None and not entry.is_dir and not entry.special

    def _look(self, uri: URILike) -> Entry | None:
        return walk.look(self.host.locate(uri))

    def listdir(self, uri: URILike = ".") -> list[str]:
        """Give the sorted names in a directory, or for `s3://` and its kin the buckets."""
        if service := self.host.locate_buckets(uri):
            return [entry.name for entry in offers.buckets(service)]
        location = self.host.locate(uri)
        prefix = location.prefix
        return sorted({walk.relative_name(entry, prefix) for entry in walk.children(location)})

    def scandir(self, uri: URILike = ".", recursive: bool = False) -> Iterator[Entry]:
        """Stream the entries in a directory, or with `recursive` all below it, in any order."""
        if not recursive and (service := self.host.locate_buckets(uri)):
            return iter(offers.buckets(service))
        return walk.scandir(self.host, self.host.locate(uri), recursive)

    def walk(
        self,
        uri: URILike,
        topdown: bool = True,
        onerror: Callable[[OSError], object] | None = None,
        followlinks: bool = False,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """As `os.walk`, except that errors raise unless `onerror` takes them."""
        return walk.walk(self.host, self.host.locate(uri), topdown, onerror, followlinks)

    def glob(self, pattern: URILike) -> list[str]:
        """Give the sorted URIs that match `*`, `?`, `[]` and `**`."""
        from modfs.storage import glob

        return glob.matching_uris(self.host, uris.as_text(pattern))

    def find(
        self,
        uri: URILike = ".",
        name: str | None = None,
        type: finding.Kind | None = None,
        onerror: Callable[[OSError], object] | None = None,
        **limits: Unpack[finding.LimitOptions],
    ) -> Iterator[Entry]:
        """Stream the entries below a directory that meet every test. `name` takes `*`, `?`, `[]`.

        A directory that cannot be listed raises, unless `onerror` takes its error.
        """
        matches = finding.matcher(name, type, finding.limits_from(limits))
        return filter(matches, walk.scandir(self.host, self.host.locate(uri), True, onerror))

    def join(self, uri: URILike, *names: str) -> str:
        """Put literal names below a URI. A name never replaces what comes before it."""
        return functools.reduce(uris.join_typed, names, uris.as_text(uri))

    # Changing names

    def mkdir(self, uri: URILike) -> None:
        """Create one directory, whose parent must exist."""
        location = self.host.locate(uri)
        _call(location, location.mount.filesystem.mkdir)

    def makedirs(self, uri: URILike, exist_ok: bool = True) -> None:
        """Create a directory and its parents."""
        if not exist_ok and self.exists(uri):
            raise self.host.locate(uri).explain(FileExistsError(errno.EEXIST, "File exists"))
        location = self.host.locate(uri)
        _call(location, location.mount.filesystem.makedirs)

    def remove(self, uri: URILike) -> None:
        """Remove one file or link."""
        location = self.host.locate(uri)
        _call(location, location.mount.filesystem.delete)

    def rmdir(self, uri: URILike) -> None:
        """Remove an empty directory."""
        location = self.host.locate(uri)
        _call(location, location.mount.filesystem.rmdir)

    def rmtree(self, uri: URILike) -> None:
        """Remove a directory and all in it, never through a link. A bucket is only emptied."""
        location = self.host.locate(uri)
        _call(location, lambda path: remove.rmtree(location))

    def rename(self, src: URILike, dst: URILike) -> None:
        """Give a file or directory the name `dst`, on any scheme. A file there is replaced."""
        transfer.rename(self.host, uris.as_text(src), uris.as_text(dst))

    # What only some stores offer

    def history(self, uri: URILike) -> list[Revision]:
        """Give a file's stored versions and deletions, newest first."""
        return offers.file_history(self.host.locate(uri))

    def scan_history(self, uri: URILike, recursive: bool = False) -> Iterator[Revision]:
        """Stream the `history` of each file that is or was in a directory, in order of name."""
        return offers.tree_history(self.host.locate(uri), recursive)

    def at(self, time: datetime | float) -> Self:
        """Give a read-only filesystem that shows versioned stores as they were at `time`."""
        past = type(self).__new__(type(self))
        past.host = self.host.at(history.nanoseconds(time))
        return past

    def presign(
        self,
        uri: URILike,
        expires: float | timedelta = 3600,
        method: str = "GET",
        *,
        version_id: str | None = None,
    ) -> str:
        """Give a URL with which anyone can GET or PUT a file for `expires` seconds."""
        return offers.presign(self.host.locate(uri), expires, method, version_id)

    def make_bucket(self, uri: URILike) -> None:
        """Create a bucket, which must not exist."""
        offers.change_bucket(self.host.locate(uri), "make_bucket")

    def remove_bucket(self, uri: URILike) -> None:
        """Remove an empty bucket."""
        offers.change_bucket(self.host.locate(uri), "remove_bucket")

    # Transfers

    def copy(
        self,
        src: URILike,
        dst: URILike,
        recursive: bool = False,
        **options: Unpack[transfer.TransferOptions],
    ) -> transfer.Report:
        """Copy a file, or with `recursive` a directory. A `dst` that ends in `/` means "into"."""
        return transfer.copy(self.host, uris.as_text(src), uris.as_text(dst), recursive, **options)

    def sync(
        self,
        src: URILike,
        dst: URILike,
        delete: bool = False,
        dry_run: bool = False,
        **options: Unpack[transfer.SyncOptions],
    ) -> transfer.Report:
        """Give `dst` the contents of `src`, copying only what differs."""
        source, target = uris.as_text(src), uris.as_text(dst)
        return transfer.sync(self.host, source, target, delete, dry_run, **options)

    def watch(
        self,
        src: URILike,
        dst: URILike,
        delete: bool = False,
        *,
        stop: threading.Event | None = None,
        on_pass: Callable[[transfer.Report], object] | None = None,
        **options: Unpack[transfer.SyncOptions],
    ) -> transfer.Report:
        """Sync a local folder whenever it changes. Once `stop` is set, end with a last pass."""
        ends = uris.as_text(src), uris.as_text(dst)
        return transfer.watch(
            self.host, *ends, delete, stop or threading.Event(), on_pass, **options
        )

    def check(
        self,
        src: URILike,
        dst: URILike,
        download: bool = False,
        **options: Unpack[transfer.CheckOptions],
    ) -> transfer.Comparison:
        """Compare the content of two files or trees. The result is true only if they are equal."""
        return transfer.check(self.host, uris.as_text(src), uris.as_text(dst), download, **options)

    def delete(
        self,
        uri: URILike,
        recursive: bool = False,
        missing_ok: bool = False,
        **options: Unpack[transfer.DeleteOptions],
    ) -> transfer.Report:
        """Remove a file or tree, or its files of some size or age, perhaps keeping a backup."""
        return transfer.delete(self.host, uris.as_text(uri), recursive, missing_ok, **options)

    def undo(
        self,
        backup_dir: URILike,
        run: str | None = None,
        dry_run: bool = False,
        **options: Unpack[transfer.RunOptions],
    ) -> transfer.Report:
        """Take back the latest run in a backup folder, or the one whose id starts with `run`."""
        return transfer.undo(self.host, uris.as_text(backup_dir), run, dry_run, **options)

    def backup_runs(self, backup_dir: URILike) -> list[transfer.RecordedRun]:
        """Give the runs in a backup folder, the latest last."""
        return transfer.backup_runs(self.host, uris.as_text(backup_dir))

    # Schemes

    def capabilities(self, uri: URILike) -> Capabilities:
        """Say which operations and guarantees the store at `uri` has."""
        location = self.host.locate(uri)
        mount, features = location.mount, location.features_in_force()
        guarantees = guarantees_of(mount.support, features)
        return Capabilities(
            mount.scheme, mount.support, features, guarantees, mount.max_concurrency
        )

    def schemes(self) -> list[str]:
        """Give the sorted names of the schemes that a plugin or bridge provides."""
        return self.host.schemes()

    def register(self, scheme: str, backend_class: type[Backend]) -> None:
        """Serve a scheme with a class, in preference to any installed plugin."""
        self.host.register(scheme, backend_class)

    def add_hooks(self, implementation: object) -> None:
        """Use an object's or module's `@hookimpl` functions, as if it were in `modfs.hooks`."""
        self.host.add_hooks(implementation)

    def record_calls(self) -> CallRecord:
        """Count the calls to plugins from now on, and log each to `modfs.calls` at DEBUG."""
        return self.host.record_calls()

    def flush_caches(self) -> None:
        """Make every backend forget what it has cached, and look for new plugins."""
        self.host.flush_caches()


def _call(location: Location, operation: Callable[[str], Any]) -> Any:
    try:
        return operation(location.path)
    except OSError as error:
        location.explain(error)
        raise


@contextlib.contextmanager
def _region(location: Location) -> Iterator[memoryview]:
    if "open_region" not in location.mount.native:
        yield memoryview(_call(location, functools.partial(verify.read_file, location.mount))[1])
        return
    region = _call(location, location.mount.region.open_region)
    try:
        yield region
    finally:
        location.mount.region.close_region(region)


_DEFAULT = ModularFileSystem()


def default_filesystem() -> ModularFileSystem:
    """Give the instance behind the functions of `modfs`."""
    return _DEFAULT
