"""The handles behind `open_writer`, and copies within the server."""

from __future__ import annotations

import contextlib

from modfs.plugin import DeclinedError, Entry, SourceChangedError, WriteOptions
from modfs.toolkit.staging import StagedWriter, Writer, aborting
from modfs_sftp import trials
from modfs_sftp.diagnosis import ancestors, explained
from modfs_sftp.durability import flush_files, flush_names
from modfs_sftp.pipeline import Pipeline
from modfs_sftp.protocol import APPEND, COPY_DATA, CREATE, FSYNC, WRITE, Message, changes, name
from modfs_sftp.reading import OpenFile
from modfs_sftp.session import Server, unrepeatable
from modfs_sftp.staging import StagedFile
from modfs_sftp.targets import Target, claim


class AppendingWriter:
    """Adds to the file in place. What was written stays written, so nothing is ever sent twice."""

    def __init__(self, server: Server, target: Target, options: WriteOptions) -> None:
        self._server = server
        self._file = target.file
        self._options = options
        self._pipeline: Pipeline | None = None
        self._is_finished = False
        trials.require_appends(server, target.file)
        if target.status is not None:
            self._opened()
        else:
            # A new file appears with its first bytes. This shows now whether it will be able to.
            StagedFile(server, target, options).release()

    def write(self, data: bytes | memoryview) -> None:
        pipeline = self._opened()
        size = pipeline.session.block_size
        with unrepeatable(), explained(pipeline.session, self._file):
            for start in range(0, len(data), size):
                # One at a time: after a refused block, a later one would close the gap unseen.
                pipeline.send(bytes(data[start : start + size]))
                pipeline.drain()

    def flush(self) -> None:
        """Nothing is held back."""

    def sync(self) -> None:
        pipeline = self._opened()
        with explained(pipeline.session, self._file):
            pipeline.session.call(FSYNC, pipeline.handle)
            flush_names(pipeline.session, [self._file])

    def prepare(self) -> None:
        if self._pipeline is not None:
            self.commit()

    def commit(self) -> None:
        if not self._is_finished:
            pipeline = self._opened()
            with unrepeatable(), explained(pipeline.session, self._file):
                if closing := pipeline.close():
                    closing.result()
                if self._options.durable:
                    flush_files(pipeline.session, [self._file])
            self._is_finished = True

    def abort(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()

    def _opened(self) -> Pipeline:
        if self._pipeline is None or not self._pipeline.session.is_open:
            session = self._server.session()
            with explained(session, self._file):
                try:
                    handle = session.open(self._file, WRITE | APPEND | CREATE)
                except FileNotFoundError:
                    # Another writer's failure may have removed the directory, which was empty.
                    for directory in reversed([*ancestors(self._file)]):
                        session.send(Message.MKDIR, name(directory), changes()).attempt()
                    handle = session.open(self._file, WRITE | APPEND | CREATE)
                # Some servers ignore APPEND and go by the offset.
                size = session.call(Message.FSTAT, handle).status().size
            self._pipeline = Pipeline(session, handle, max(size, 0))
        return self._pipeline


def open_writer(server: Server, path: str, options: WriteOptions) -> Writer:
    target = claim(server.session(), path, options)
    if options.append and not options.exclusive:
        return AppendingWriter(server, target, options)
    return StagedWriter(StagedFile(server, target, options), options)


def copy(server: Server, origin: Entry, path: str, options: WriteOptions) -> Entry | None:
    if COPY_DATA not in server.session().extensions or options.append:
        raise DeclinedError
    try:
        source = OpenFile(server, origin.path)
    except FileNotFoundError:
        raise SourceChangedError from None
    with contextlib.closing(source):
        if source.entry.size < 0:
            raise DeclinedError
        if (source.entry.size, source.entry.mtime_ns) != (origin.size, origin.mtime_ns):
            raise SourceChangedError
        options = options._replace(attributes=options.attributes or source.entry.attributes)
        draft = StagedFile(server, claim(server.session(), path, options), options)
        with aborting(draft.release):
            draft.fill_from(source)
            return StagedWriter(draft, options, source.entry.size).commit()
