"""Awaitable counterparts of modfs's files, listings and transactions."""

from __future__ import annotations

import asyncio
import itertools
import os
import threading
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Sequence,
)
from contextlib import AbstractContextManager
from functools import partial
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from modfs.files.endings import Opened
from modfs.files.random_access import RandomAccessFile
from modfs.host import threads
from modfs.host.uri import URILike
from modfs.interop.async_calls import Stop, act, ask, clean_up

T = TypeVar("T")


class Resource:
    """Something blocking that must be released, as `async with` does."""

    def __init__(self, manager: AbstractContextManager[Any], opened: Opened | None = None) -> None:
        """`opened` is given for whatever writes: its calls run on threads that see no exception."""
        self._manager = manager
        self._inner = manager.__enter__()
        self._opened = opened
        self._turn = asyncio.Lock()
        self._in_use = threading.Lock()
        self._is_dropped = False

    async def _call(self, method: Callable[..., T], *args: Any, publishes: bool = False) -> T:
        """Calls run in order. After a cancelled one the position is unknown, so none may follow."""
        try:
            async with self._turn:
                if self._is_dropped:
                    raise ValueError("I/O operation on closed file")
                call, stop = partial(self._alone, method, *args), Stop()
                if self._opened is None:
                    return await ask(call)
                return await act(call if publishes else stop.governing(call), stop)
        except asyncio.CancelledError as cancelled:
            await self.__aexit__(type(cancelled), cancelled, None)
            raise

    def _alone(self, method: Callable[..., T], *args: Any) -> T:
        with self._in_use:
            return method(*args)

    def _drop(self) -> None:
        """Release a reader once its last call has ended, without waiting for either."""
        if not self._is_dropped:
            self._is_dropped = True
            threads.submit(self._alone, self._manager.__exit__, None, None, None)

    async def _close_reader(self) -> None:
        if not self._is_dropped:
            await self._call(self._manager.__exit__, None, None, None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        is_cancelled = isinstance(error, asyncio.CancelledError)
        if self._opened is None:
            if is_cancelled:
                self._drop()
            await self._close_reader()
            return
        untold = self._opened.failure() if error is None else None
        if untold:
            await self._close_under(untold)
        elif error is None:
            await self._call(self._manager.__exit__, None, None, None, publishes=True)
        else:
            leave, hurry = partial(self._manager.__exit__, kind, error, traceback), Stop()
            if is_cancelled:
                hurry.set()
            async with self._turn:
                await clean_up(hurry.governing(leave))

    async def _close_under(self, error: BaseException | None) -> None:
        manager: Any = self._manager
        await self._call(manager._close_under, error, publishes=True)


class AsyncFile(Resource):
    """What `open` and `open_writable` give."""

    @property
    def closed(self) -> bool:
        return self._is_dropped or bool(self._inner.closed)

    async def read(self, size: int = -1) -> Any:
        return await self._call(self._inner.read, size)

    async def readinto(self, buffer: bytearray | memoryview) -> int:
        return int(await self._call(self._inner.readinto, buffer))

    async def readline(self, size: int = -1) -> Any:
        return await self._call(self._inner.readline, size)

    async def readlines(self, hint: int = -1) -> list[Any]:
        return list(await self._call(self._inner.readlines, hint))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if line := await self.readline():
            return line
        raise StopAsyncIteration

    async def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(await self._call(self._inner.seek, offset, whence))

    async def tell(self) -> int:
        return int(await self._call(self._inner.tell))

    async def truncate(self, size: int | None = None) -> int:
        return int(await self._call(self._inner.truncate, size))

    async def write(self, data: str | bytes | bytearray | memoryview) -> int:
        return int(await self._call(self._inner.write, data))

    async def writelines(self, lines: Iterable[Any]) -> None:
        await self._call(self._inner.writelines, lines)

    async def flush(self) -> None:
        await self._call(self._inner.flush)

    async def sync(self) -> None:
        await self._call(self._inner.sync, publishes=True)

    async def abort(self) -> None:
        await self._call(self._inner.abort)

    async def commit(self) -> None:
        await self._call(self._inner.commit, publishes=True)

    def close(self) -> Coroutine[Any, Any, None]:
        # Judged here and now: `shield` and `wait_for` run the rest in a task of its own.
        if self._opened is None:
            return self._close_reader()
        return self._close_under(self._opened.failure())


class AsyncRandomAccessFile(Resource):
    """What `open_random` gives. Its reads may overlap."""

    _inner: RandomAccessFile

    @property
    def size(self) -> int:
        return self._inner.size

    async def read_at(self, offset: int, length: int) -> bytes:
        return await ask(partial(self._inner.read_at, offset, length))

    async def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        return await ask(partial(self._inner.read_ranges, ranges))

    async def close(self) -> None:
        await self._close_reader()


class AsyncTransaction(Resource):
    def open(self, *args: Any, **options: Any) -> Opening[AsyncFile]:
        return Opening(AsyncFile, partial(self._inner.open, *args, **options), writes=True)

    def open_writable(self, *args: Any, **options: Any) -> Opening[AsyncFile]:
        return Opening(AsyncFile, partial(self._inner.open_writable, *args, **options), writes=True)

    async def write_bytes(
        self, uri: URILike, data: bytes | bytearray | memoryview, **labels: Any
    ) -> int:
        return int(await self._call(partial(self._inner.write_bytes, uri, data, **labels)))

    async def write_text(
        self, uri: URILike, text: str, encoding: str = "utf-8", **labels: Any
    ) -> int:
        return int(await self._call(partial(self._inner.write_text, uri, text, encoding, **labels)))


R = TypeVar("R", bound=Resource)


class Opening(Generic[R]):
    """For `async with` or `await`."""

    def __init__(self, kind: type[R], acquire: Callable[[], Any], *, writes: bool) -> None:
        self._kind, self._acquire = kind, acquire
        self._opened = Opened() if writes else None
        self._acquired: R | None = None
        self._is_unwanted = False

    def __await__(self) -> Generator[Any, None, R]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> R:
        try:
            if self._opened is None:
                return await ask(self._acquire_and_keep)
            stop = Stop()
            return await act(stop.governing(self._acquire_and_keep), stop)
        except asyncio.CancelledError as cancelled:
            self._is_unwanted = True
            await self.__aexit__(type(cancelled), cancelled, None)
            raise

    def _acquire_and_keep(self) -> R:
        self._acquired = self._kind(self._acquire(), self._opened)
        if self._is_unwanted:
            self._acquired._drop()
        return self._acquired

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._acquired:
            await self._acquired.__aexit__(kind, error, traceback)


async def iterate(start: Callable[[], Iterator[T]], batch_size: int) -> AsyncIterator[T]:
    """Give a blocking iterator's items, fetched in batches. Those before an error come first."""
    items = await ask(start)

    def fetch() -> tuple[list[T], Exception | None]:
        batch: list[T] = []
        try:
            batch.extend(itertools.islice(items, batch_size))
        except Exception as error:
            return batch, error
        return batch, None

    while True:
        batch, error = await ask(fetch)
        for item in batch:
            yield item
        if error:
            raise error
        if len(batch) < batch_size:
            return
