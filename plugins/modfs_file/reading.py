"""Reading one version of a file, and reading what has no size."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
from stat import S_ISBLK, S_ISFIFO, S_ISREG

from modfs.plugin import UNKNOWN_SIZE, Entry, Reader, SourceChangedError, os_error, retryable
from modfs_file.descriptors import CHUNK_SIZE, open_to_read, read_range
from modfs_file.entries import describe, is_in_tick, wait_out_tick
from modfs_file.spelling import file_of
from modfs_file.targets import look


class Version:
    """A regular file, open at the version that `status` describes."""

    __slots__ = ("_file", "_moved", "_status", "descriptor", "snapshot")

    def __init__(self, file: str, descriptor: int, status: os.stat_result) -> None:
        self._file = file
        self._status = status
        self._moved = False
        self.descriptor = descriptor
        self.snapshot: bytes | None = None

    def read(self, offset: int, length: int) -> bytes:
        if self.snapshot is None:
            try:
                data = read_range(self.descriptor, offset, length)
            except OSError:
                self._check_name()
                raise
        else:
            data = self.snapshot[offset : offset + length]
        self._check(offset, length, len(data))
        return data

    def read_into(self, offset: int, buffer: memoryview) -> int:
        if self.snapshot is not None:
            return _fill(buffer, self.read(offset, len(buffer)))
        done = 0
        while done < len(buffer):
            try:
                count = os.preadv(self.descriptor, [buffer[done : done + 2**30]], offset + done)
            except OSError:
                self._check_name()
                raise
            if not count:
                break
            done += count
        self._check(offset, len(buffer), done)
        return done

    def _check(self, offset: int, asked: int, received: int) -> None:
        then, now = self._status, os.fstat(self.descriptor)
        if (
            now.st_size != then.st_size
            or now.st_mtime_ns != then.st_mtime_ns
            or received < min(asked, then.st_size - offset)
        ):
            raise SourceChangedError
        if now.st_ctime_ns == then.st_ctime_ns:
            return
        # Only ctime betrays an edit whose mtime was put back, but a change of names moves it too.
        moved = not self._has_its_name()
        now = os.fstat(self.descriptor)
        renamed = not now.st_nlink or now.st_nlink != then.st_nlink or moved != self._moved
        if not renamed and self._status is then:
            raise SourceChangedError
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise SourceChangedError
        self._status = now
        self._moved = moved

    def _check_name(self) -> None:
        """On a mount, the bytes of a file that was replaced are gone."""
        then, now = self._status, look(self._file)
        if now is None or (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise SourceChangedError

    def _has_its_name(self) -> bool:
        try:
            return os.path.samestat(os.stat(self._file), self._status)
        except (FileNotFoundError, NotADirectoryError):
            return False


class Stream:
    """A pipe, a device or a generated file, whose end shows only by reading up to it."""

    __slots__ = ("_awaits_writer", "_position", "descriptor", "seekable")

    def __init__(self, descriptor: int, status: os.stat_result) -> None:
        self.descriptor = descriptor
        self.seekable = S_ISREG(status.st_mode) or S_ISBLK(status.st_mode)
        self._position = 0
        self._awaits_writer = S_ISFIFO(status.st_mode)
        os.set_blocking(descriptor, True)

    def read(self, offset: int, length: int) -> bytes:
        chunks = []
        while length and (chunk := self._read_some(offset, length)):
            chunks.append(chunk)
            offset, length = offset + len(chunk), length - len(chunk)
        return b"".join(chunks)

    def _read_some(self, offset: int, length: int) -> bytes:
        length = min(length, CHUNK_SIZE)
        if self.seekable:
            return os.pread(self.descriptor, length, offset)
        if offset != self._position:
            raise os_error(errno.ESPIPE, "A pipe or device can only be read in order")
        if self._awaits_writer:  # Until one has come, a read would report the end.
            import select

            arrival = select.poll()
            arrival.register(self.descriptor, select.POLLIN)
            arrival.poll()
            self._awaits_writer = False
        data = os.read(self.descriptor, length)
        self._position += len(data)
        return data

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """From a pipe, give what has arrived: more may be long in coming."""
        read = self.read if self.seekable else self._read_some
        return _fill(buffer, read(offset, len(buffer)))


def _fill(buffer: memoryview, data: bytes) -> int:
    buffer[: len(data)] = data
    return len(data)


def _open(path: str) -> tuple[Entry, Version | Stream]:
    file = file_of(path)
    descriptor = open_to_read(file)
    try:
        status = os.fstat(descriptor)
        entry = describe(path, status)
        if entry.is_dir:
            raise os_error(errno.EISDIR)
    except BaseException:
        os.close(descriptor)
        raise
    if entry.size == UNKNOWN_SIZE:
        return entry, Stream(descriptor, status)
    return entry, Version(file, descriptor, status)


def _read_whole(entry: Entry, handle: Version | Stream) -> bytes:
    try:
        return handle.read(0, 2**63 if entry.size == UNKNOWN_SIZE else entry.size)
    except SourceChangedError as error:
        # Nothing was handed out yet, so the next version will do as well.
        raise retryable(error) from None


def read_file(path: str) -> tuple[Entry, bytes]:
    entry, handle = _open(path)
    try:
        data = _read_whole(entry, handle)
    finally:
        os.close(handle.descriptor)
    return (entry._replace(size=len(data)) if entry.size == UNKNOWN_SIZE else entry), data


def read_live(path: str, offset: int, length: int) -> bytes:
    entry, handle = _open(path)
    try:
        if entry.special:
            raise SourceChangedError("It is no longer a regular file")
        return read_range(handle.descriptor, offset, length)
    finally:
        os.close(handle.descriptor)


def open_reader(path: str) -> Reader:
    entry, handle = _open(path)
    if isinstance(handle, Stream):
        return Reader(entry, handle, sequential=not handle.seekable)
    try:
        # An edit within the tick of the last one might leave no trace in the timestamps.
        if entry.size > CHUNK_SIZE:
            wait_out_tick(entry)
        elif is_in_tick(entry):
            handle.snapshot = _read_whole(entry, handle)
    except BaseException:
        os.close(handle.descriptor)
        raise
    return Reader(entry, handle)


def close_reader(reader: Reader) -> None:
    # A late read must fail, and not reach whichever file gets the same number next.
    descriptor, reader.handle.descriptor = reader.handle.descriptor, -1
    if descriptor >= 0:
        os.close(descriptor)


def open_region(path: str) -> memoryview:
    entry, handle = _open(path)
    try:
        if entry.size > 0:
            try:
                return memoryview(mmap.mmap(handle.descriptor, 0, access=mmap.ACCESS_READ))
            except ValueError:
                raise retryable(SourceChangedError()) from None  # It was emptied meanwhile.
            except OSError as error:
                if error.errno != errno.ENODEV:  # The filesystem cannot map files.
                    raise
        return memoryview(_read_whole(entry, handle))
    finally:
        os.close(handle.descriptor)


def close_region(region: memoryview) -> None:
    # While the user holds a view the mapping stays, and it goes with the last of them.
    with contextlib.suppress(BufferError, ValueError):
        mapping = region.obj
        region.release()
        if isinstance(mapping, mmap.mmap):
            mapping.close()
