"""Awaitable counterparts of modfs's files, listings and transactions."""

from __future__ import annotations

import asyncio
import itertools
import os
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from modfs.files.random_access import RandomAccessFile
from modfs.host.uri import URILike
from modfs.interop.async_calls import act, ask, clean_up

T = TypeVar("T")


class Resource:
    """Something blocking that must be released, as `async with` does."""

    def __init__(self, manager: AbstractContextManager[Any]) -> None:
        self._manager = manager
        self._inner = manager.__enter__()
        self._turn = asyncio.Lock()

    async def _call(self, method: Callable[..., T], *args: Any) -> T:
        """Calls run in order. After a cancelled one the position is unknown, so none may follow."""
        try:
            async with self._turn:
                return await act(partial(method, *args))
        except asyncio.CancelledError as cancelled:
            await self.__aexit__(type(cancelled), cancelled, None)
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            await self._call(self._manager.__exit__, None, None, None)
            return
        async with self._turn:
            await clean_up(partial(self._manager.__exit__, kind, error, traceback))


class AsyncFile(Resource):
    """What `open` and `open_writable` give."""

    @property
    def closed(self) -> bool:
        return bool(self._inner.closed)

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

    async def write(self, data: str | bytes | bytearray | memoryview) -> int:
        return int(await self._call(self._inner.write, data))

    async def writelines(self, lines: Iterable[Any]) -> None:
        await self._call(self._inner.writelines, lines)

    async def flush(self) -> None:
        await self._call(self._inner.flush)

    async def sync(self) -> None:
        await self._call(self._inner.sync)

    async def abort(self) -> None:
        await self._call(self._inner.abort)

    async def close(self) -> None:
        await self._call(self._inner.close)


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
        await self._call(self._inner.close)


class AsyncTransaction(Resource):
    def open(self, *args: Any, **options: Any) -> Opening[AsyncFile]:
        return Opening(lambda: AsyncFile(self._inner.open(*args, **options)))

    def open_writable(self, *args: Any, **options: Any) -> Opening[AsyncFile]:
        return Opening(lambda: AsyncFile(self._inner.open_writable(*args, **options)))

    async def write_bytes(self, uri: URILike, data: bytes | bytearray | memoryview) -> int:
        return int(await self._call(self._inner.write_bytes, uri, data))

    async def write_text(self, uri: URILike, text: str, encoding: str = "utf-8") -> int:
        return int(await self._call(self._inner.write_text, uri, text, encoding))


R = TypeVar("R", bound=Resource)


class Opening(Generic[R]):
    """For `async with` or `await`."""

    def __init__(self, acquire: Callable[[], R]) -> None:
        self._acquire = acquire
        self._acquired: R | None = None

    def __await__(self) -> Generator[Any, None, R]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> R:
        try:
            return await act(self._acquire_and_keep)
        except asyncio.CancelledError as cancelled:
            await self.__aexit__(type(cancelled), cancelled, None)
            raise

    def _acquire_and_keep(self) -> R:
        self._acquired = self._acquire()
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
