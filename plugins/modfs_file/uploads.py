"""Writing in parts. All the state of an upload is its staged file, so any process can go on."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from modfs.plugin import (
    DeclinedError,
    Entry,
    Part,
    Sink,
    SourceChangedError,
    Upload,
    WriteOptions,
    os_error,
)
from modfs.toolkit.staging import check_length, new_write_id, upload_name
from modfs_file import mounts, writers
from modfs_file.copying import copy_version
from modfs_file.descriptors import CHUNK_SIZE, holds_nothing, write_over
from modfs_file.staging import StagedFile
from modfs_file.targets import Target, claim, resolve

_turns: weakref.WeakValueDictionary[tuple[int, str], threading.Lock] = weakref.WeakValueDictionary()
"""Linux lets one thread at a time write to a file. The others would spin, where these sleep."""


def begin(path: str, options: WriteOptions) -> str:
    upload_id = options.write_id or new_write_id()
    target = claim(path, options)
    if mounts.is_view(target.directory):
        raise DeclinedError  # It would refuse a second handle, or upload the file for each part.
    if target.in_place:
        name = _staged_name(target, upload_id)
        os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    else:
        staged = StagedFile.create(target, options._replace(write_id=upload_id), named=True)
        os.close(staged.opened())
    return upload_id


def store_part(upload: Upload, part: Part, source: BinaryIO) -> Part:
    from zlib_ng.zlib_ng import crc32

    checksum = size = 0
    with sink_into(upload) as sink:
        while size < part.size and (data := source.read(min(part.size - size, CHUNK_SIZE))):
            sink(part.offset + size, memoryview(data))
            size += len(data)
            checksum = crc32(data, checksum)
    if size != part.size:
        raise SourceChangedError(f"The source gave {size} bytes instead of {part.size}")
    if part.crc32 not in (None, checksum):
        raise os_error(errno.EIO, "The bytes do not match the checksum sent with them")
    return part._replace(crc32=checksum)


@contextlib.contextmanager
def sink_into(upload: Upload) -> Iterator[Sink]:
    """The file is opened once for all the pieces, since on a network share each close flushes."""
    turn = _turns.setdefault((os.getpid(), upload.id), threading.Lock())

    def sink(offset: int, data: memoryview) -> None:
        with turn:
            write_over(descriptor, data, offset)

    with _opened(upload) as descriptor:
        yield sink


def copy_part(upload: Upload, part: Part, origin: Entry) -> Part:
    with _opened(upload) as descriptor:
        holes = _is_untouched(descriptor, part)
        copy_version(origin, descriptor, part.offset, part.offset + part.size, holes)
        # Without a checksum the part could not be confirmed after a crash.
        return part._replace(crc32=_checksum(descriptor, part))


def confirm_parts(upload: Upload, parts: Sequence[Part]) -> list[Part]:
    with _opened(upload) as descriptor:
        return [
            part
            for part in parts
            if part.crc32 is not None and _checksum(descriptor, part) == part.crc32
        ]


def complete(upload: Upload, parts: Sequence[Part]) -> Entry | None:
    size = sum(part.size for part in parts)
    target = claim(upload.path, upload.options)
    name = _staged_name(target, upload.id)
    descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW)
    staged = StagedFile(target, upload.options, descriptor, name)
    try:
        stored = os.fstat(descriptor).st_size
        check_length(min(stored, size), size)
        if stored > size:
            os.ftruncate(descriptor, size)
        if target.in_place:
            with open(descriptor, "rb", closefd=False) as source:
                return writers.write(upload.path, source, upload.options._replace(size=size))
        return staged.commit(upload.options.durable)
    except BaseException:
        staged.name = None  # The parts stay until the upload is aborted.
        raise
    finally:
        staged.release()


def abort(upload: Upload) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(_find(upload))


def _staged_name(target: Target, upload_id: str) -> str:
    name = upload_name(upload_id)
    if target.in_place:
        # A pipe takes bytes only in order, and /dev is no place to gather them.
        import tempfile

        return os.path.join(tempfile.gettempdir(), name)
    return target.directory + name


def _find(upload: Upload) -> str:
    follow_link = upload.options.follow_link and not upload.options.exclusive
    return _staged_name(resolve(upload.path, follow_link), upload.id)


@contextlib.contextmanager
def _opened(upload: Upload) -> Iterator[int]:
    descriptor = os.open(_find(upload), os.O_RDWR | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_untouched(descriptor: int, part: Part) -> bool:
    """A part that is sent again must overwrite its first attempt, with zeros too."""
    return holds_nothing(descriptor, part.offset, part.offset + part.size)


def _checksum(descriptor: int, part: Part) -> int | None:
    from zlib_ng.zlib_ng import crc32

    checksum, offset, end = 0, part.offset, part.offset + part.size
    while offset < end:
        data = os.pread(descriptor, min(end - offset, CHUNK_SIZE), offset)
        if not data:
            return None
        checksum = crc32(data, checksum)
        offset += len(data)
    return checksum
