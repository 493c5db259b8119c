"""Writing in parts. All the state of an upload is its staged file, so any process can go on."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Sequence
from typing import BinaryIO

from modfs.plugin import (
    DeclinedError,
    Entry,
    Part,
    SourceChangedError,
    Upload,
    WriteOptions,
    temporary_owner,
)
from modfs.toolkit.staging import check_length, new_write_id, upload_name
from modfs_sftp import trials
from modfs_sftp.diagnosis import explained, parent
from modfs_sftp.pipeline import Pipeline
from modfs_sftp.protocol import FSYNC, READ, WRITE, Message, name
from modfs_sftp.reading import read_range
from modfs_sftp.session import Server, Session
from modfs_sftp.staging import StagedFile
from modfs_sftp.targets import claim, resolve

_READ_AT_ONCE = 8 * 2**20


def begin(server: Server, path: str, options: WriteOptions) -> str:
    upload_id = options.write_id or new_write_id()
    target = claim(server.session(), path, options)
    if not trials.reopens(server, target.file):
        raise DeclinedError
    StagedFile(server, target, options._replace(write_id=upload_id)).close()
    return upload_id


def store_part(session: Session, upload: Upload, part: Part, source: BinaryIO) -> Part:
    staged, end = _find(session, upload), part.offset + part.size
    with explained(session, staged):
        pipeline = Pipeline(session, session.open(staged, WRITE), part.offset)
    try:
        while pipeline.offset < end:
            block = source.read(min(session.block_size, end - pipeline.offset))
            if not block:
                raise SourceChangedError("The source ended before its size")
            with explained(session, staged):
                pipeline.make_room()
            pipeline.send(block)
        with explained(session, staged):
            pipeline.drain()
            # Only a part that would outlast a crash of the server can be trusted unread.
            is_durable = FSYNC in session.extensions
            flush = session.send(FSYNC, pipeline.handle) if is_durable else None
            for request in filter(None, (flush, pipeline.close())):
                request.result()
    finally:
        pipeline.close()
    return part._replace(token=_token(part) if is_durable else "")


def confirm_parts(session: Session, upload: Upload, parts: Sequence[Part]) -> list[Part]:
    with session.opened(_find(session, upload), READ) as handle:
        size = session.call(Message.FSTAT, handle).status().size
        return [
            part
            for part in parts
            if part.offset + part.size <= size
            and (part.token == _token(part) or part.crc32 == _read_back(session, handle, part))
        ]


def complete(server: Server, upload: Upload, parts: Sequence[Part]) -> Entry | None:
    options = upload.options._replace(write_id=temporary_owner(upload_name(upload.id)))
    target, size = claim(server.session(), upload.path, options), sum(part.size for part in parts)
    # The parts stay after a failure, until the upload is aborted.
    with contextlib.closing(StagedFile(server, target, options, stored=size)) as staged:
        check_length(staged.seal(options.durable), size)
        return staged.commit(options.durable)


def abort(session: Session, upload: Upload) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        session.call(Message.REMOVE, name(_find(session, upload)))


def _token(part: Part) -> str:
    return f"flushed-{part.offset}-{part.size}"


def _read_back(session: Session, handle: bytes, part: Part) -> int:
    crc32, end = 0, part.offset + part.size
    for start in range(part.offset, end, _READ_AT_ONCE):
        crc32 = zlib.crc32(
            read_range(session, handle, start, min(_READ_AT_ONCE, end - start)), crc32
        )
    return crc32


def _find(session: Session, upload: Upload) -> str:
    directory = parent(resolve(session, upload.path, upload.options).file)
    return f"{directory.rstrip('/')}/{upload_name(upload.id)}"
