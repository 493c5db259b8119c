"""Several files that are published together, or not at all if the block fails."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator
from typing import Any, Self

from modfs.errors import UnsupportedOperationError, os_error
from modfs.files import whole
from modfs.files.endings import Opened, is_an_end
from modfs.files.opening import Mode
from modfs.files.writable import Publishing, WritableFile, staged_append
from modfs.host import forks
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.host.uri import URILike
from modfs.plugin import WriteOptions
from modfs.storage import labels
from modfs.storage.labels import Pairs


class _HeldFile(WritableFile):
    """Closing prepares the file, and leaves publishing to the transaction."""

    is_prepared = False

    def __init__(self, location: Location, options: WriteOptions) -> None:
        super().__init__(location, options)
        self._only_adds = False  # A part of it would be published as if the set were whole.

    def sync(self) -> None:
        message = "sync would publish the file before its transaction ends"
        raise self._location.explain(UnsupportedOperationError(message))

    def _finish(self) -> None:
        self._step(self._operations.prepare_writer)
        self.is_prepared = True

    def check(self) -> None:
        if self._failure is not None:
            self._blame_failure("Nothing was published, because writing this file failed")

    def publish(self) -> None:
        self.is_prepared = False
        super()._finish()

    def reopen(self) -> None:
        """Count a prepared file as open, which it is to the plugin."""
        if self.is_prepared:
            self.is_prepared, self._is_open = False, True

    def _discard(self) -> None:
        self.reopen()
        super()._discard()

    def _give_up(self) -> bool:
        self.reopen()  # Its transaction never ended.
        return super()._give_up()


class Transaction:
    """Files appear when the block ends cleanly: one by one, in the order they were opened."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._files: list[_HeldFile] = []
        self._wrappers: list[Publishing] = []
        self._generation: int | None = None
        self._opened: Opened | None = None
        self._failure: BaseException | None = None
        self._staged: dict[tuple[str, str], _HeldFile] = {}
        """The last file opened at each place."""

    def __enter__(self) -> Self:
        if self._generation is not None:
            raise ValueError("The transaction is already in use")
        self._generation, self._opened = forks.generation, Opened()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:  # `ExitStack.close` in a `finally` clause tells of none.
            self._close_under(self._opened.failure() if self._opened else None)
        else:
            self._end(error)

    def _close_under(self, error: BaseException | None) -> None:
        self._end(error)
        if error is not None:
            error.add_note("A transaction ended while this was in flight, and published nothing")
            raise error

    def _end(self, error: BaseException | None) -> None:
        is_ours, self._generation, self._opened = self._generation == forks.generation, None, None
        files, wrappers, self._files, self._wrappers = self._files, self._wrappers, [], []
        failure, self._failure, self._staged = self._failure, None, {}
        try:
            if is_ours and error is not None and not is_an_end(error):
                for file in files:
                    file.reopen()
                    file._cut_off(error)
            elif is_ours:
                if failure is not None:
                    message = (
                        f"Nothing was published, because a file could not be written ({failure})"
                    )
                    raise os_error(errno.EIO, message) from failure
                writers: list[Publishing] = [*wrappers, *files]
                for unclosed in writers:
                    unclosed._close_under(None)
                _publish(files)
        finally:
            for file in files:
                file._discard_quietly()

    def open(
        self,
        uri: URILike,
        mode: str = "w",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
        compression: str | None = None,
    ) -> Any:
        """As `modfs.open`, for writing."""
        with self._fatal():
            parsed = Mode.parse(mode, buffering, encoding, errors, newline, compression)
            if parsed.only_reads:
                raise ValueError("A transaction only writes: read with modfs.open")
            location = self._host.locate(uri)
            given = labels.for_write(location, headers, metadata)
            file = parsed.writer(self._host, location, given, self._hold)
        if not isinstance(file, WritableFile):
            self._wrappers.append(file)
        return file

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
        with self._fatal():
            location = self._host.locate(uri)
            given = labels.for_write(location, headers, metadata)
            options = WriteOptions(None, exclusive, if_version, append, False, given)
            return self._hold(location, options)

    def _hold(self, location: Location, options: WriteOptions) -> WritableFile:
        if self._generation != forks.generation:
            raise ValueError("Open files inside `with modfs.transaction() as tx:`, in its process")
        place = _place_of(location)
        earlier = self._staged.get(place)
        # These go by what is published, which the earlier file would change under them.
        is_conditional = options.exclusive or options.if_version is not None
        builds_on_it = is_conditional or options.append or options.amends
        if builds_on_it and earlier is not None and (earlier.is_prepared or not earlier.closed):
            message = "The transaction already writes this file: keep it open and write on"
            raise location.explain(os_error(errno.EBUSY, message))
        # Durable, so that not even a power cut can leave a later file without an earlier one.
        durable = "durable_write" in location.mount.features
        file = _HeldFile(location, staged_append(location, options._replace(durable=durable)))
        self._files.append(file)
        self._staged[place] = file
        return file

    def write_bytes(
        self,
        uri: URILike,
        data: bytes | bytearray | memoryview,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> int:
        with self.open_writable(uri, headers=headers, metadata=metadata) as file:
            return file.write(data)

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
        with self._fatal():
            self.write_bytes(
                uri, whole.encoded(text, encoding, errors), headers=headers, metadata=metadata
            )
        return len(text)

    @contextlib.contextmanager
    def _fatal(self) -> Iterator[None]:
        """A caller that catches the error must not get the other files without this one."""
        try:
            yield
        except BaseException as error:
            if self._generation is not None:
                self._failure = self._failure or error
            raise


def _place_of(location: Location) -> tuple[str, str]:
    try:
        return location.mount.filesystem.locate(location.path)
    except OSError as error:
        location.explain(error)
        raise


def _publish(files: list[_HeldFile]) -> None:
    for file in files:
        file.check()
    published = 0
    for file in files:
        if file.is_prepared:
            try:
                file.publish()
            except BaseException as error:
                error.add_note(f"Files that the transaction had already published: {published}")
                raise
            published += 1
