"""Writing a file out of sight, checking it, publishing it, and going on after a sync."""

from __future__ import annotations

import contextlib
import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import IO, Protocol

from modfs.plugin import (
    Entry,
    SourceChangedError,
    WriteOptions,
    os_error,
    temporary_name,
    temporary_owner,
)

COPY_CHUNK = 2**20
_REPLACED = "Another writer replaced the file as it was synced"


class Draft(ABC):
    """One future version of a file, which shows only when it is committed."""

    @abstractmethod
    def write(self, data: memoryview) -> None: ...

    @abstractmethod
    def commit(self, durable: bool) -> Entry | None:
        """Take the file's name."""

    @abstractmethod
    def release(self) -> None:
        """Free what the draft holds, discarding whatever was not committed. May come twice."""

    @abstractmethod
    def resume(self, base: Entry, options: WriteOptions) -> Draft:
        """Give a draft that starts with what `sync` published as `base`. It replaces this one."""

    def flush(self) -> None:  # noqa: B027
        """Pass on what can be passed on."""

    def prepare(self) -> None:  # noqa: B027
        """No more data follows: do all that can fail short of publishing."""

    def seal(self, durable: bool) -> int | None:
        """Finish for a `commit` or `sync`, and give the length that the store holds, if known."""
        return None

    def sync(self) -> Entry | None:
        """Commit durably, and keep what `resume` needs. None means that this draft stays open."""
        entry = self.commit(durable=True)
        if entry is None:
            raise SourceChangedError(_REPLACED)
        return entry


class Writer(Protocol):
    """A handle of `open_writer` that does its own work."""

    def write(self, data: memoryview) -> None: ...
    def flush(self) -> None: ...
    def sync(self) -> None: ...
    def prepare(self) -> None: ...
    def commit(self) -> Entry | None: ...
    def abort(self) -> None: ...


class StagedWriter:
    """A file's life from opening to closing, as a series of drafts.

    A published file must not grow, or a kill would leave more than the last sync. So each sync
    ends a draft, and the next byte starts another.
    """

    def __init__(self, draft: Draft, options: WriteOptions, size: int = 0) -> None:
        """`size` is the number of bytes that `draft` starts with."""
        self.draft = draft
        self.size = size
        self._options = options
        self._synced: Entry | None = None
        """The published file, for as long as it holds all that was written."""

    def write(self, data: memoryview) -> None:
        if (base := self._synced) is not None:
            self._options = self._options._replace(
                exclusive=False,
                if_version=None if self._options.if_version is None else base.version,
                write_id=new_write_id(),
                crc32=None,
            )
            self.draft = self.draft.resume(base, self._options)
            self._synced = None
        self.draft.write(data)
        self.size += len(data)

    def flush(self) -> None:
        if self._synced is None:
            self.draft.flush()

    def prepare(self) -> None:
        if self._synced is None:
            self.draft.prepare()

    def sync(self) -> None:
        if self._synced is None:
            check_length(self.draft.seal(durable=True), self.size)
            entry = self.draft.sync()
            if entry is not None and entry.size != self.size and not self._options.append:
                raise SourceChangedError(_REPLACED)
            self._synced = entry

    def commit(self) -> Entry | None:
        entry = self._synced
        if entry is None:
            check_length(self.draft.seal(self._options.durable), self.size)
            entry = self.draft.commit(self._options.durable)
        self.draft.release()
        return entry

    def abort(self) -> None:
        self.draft.release()


class WriterOperations:
    """Inherit this beside `Backend` if `open_writer` gives a `Writer`."""

    def write_chunk(self, writer: Writer, data: memoryview) -> None:
        writer.write(data)

    def flush_writer(self, writer: Writer) -> None:
        writer.flush()

    def sync_writer(self, writer: Writer) -> None:
        writer.sync()

    def prepare_writer(self, writer: Writer) -> None:
        writer.prepare()

    def commit_writer(self, writer: Writer) -> Entry | None:
        return writer.commit()

    def abort_writer(self, writer: Writer) -> None:
        writer.abort()


def write_whole(writer: Writer, source: IO[bytes], size: int | None) -> Entry | None:
    """Publish all of `source` through `writer`, or nothing."""
    with aborting(writer.abort):
        pour(source, writer.write, size)
        return writer.commit()


def pour(source: IO[bytes], write: Callable[[memoryview], object], size: int | None) -> None:
    """Hand on all of `source`, which must be `size` bytes long if that is given."""
    done = 0
    while data := source.read(COPY_CHUNK):
        write(memoryview(data))
        done += len(data)
    if size not in (None, done):
        raise SourceChangedError(f"The source gave {done} bytes instead of {size}")


@contextlib.contextmanager
def aborting(abort: Callable[[], None]) -> Iterator[None]:
    """Clean up after a failure, without letting a second one hide the first."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):
            abort()
        raise


def check_length(stored: int | None, sent: int) -> None:
    if stored is not None and 0 <= stored != sent:
        raise os_error(errno.EIO, f"The store holds {stored} bytes of a file that has {sent}")


def first_mode(options: WriteOptions, old_mode: int | None) -> int | None:
    """Give the mode with which to create a draft, or None to leave it to the umask.

    It lets in nobody whom the final mode shuts out, and is close to it in case that is refused.
    """
    mode = options.attributes.mode if options.attributes else None
    if old_mode is not None:
        mode = old_mode if mode is None else mode
        mode &= 0o707 | mode << 3  # Its group is not yet the old file's.
    return None if mode is None else mode & 0o777 | 0o600


def new_write_id() -> str:
    return os.urandom(8).hex()


def upload_name(upload_id: str) -> str:
    """Give `temporary_name` for an id that was kept outside the process, and may be anything."""
    name = temporary_name(upload_id)
    if temporary_owner(name) != upload_id:
        raise os_error(errno.ENOENT, "No such upload")
    return name
