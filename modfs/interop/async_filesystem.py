"""`ModularFileSystem`'s calls, awaitable."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pathlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from modfs.filesystem import ModularFileSystem, default_filesystem
from modfs.host.uri import URILike
from modfs.interop.async_calls import Stop, act, ask
from modfs.interop.async_files import (
    AsyncFile,
    AsyncRandomAccessFile,
    AsyncTransaction,
    Opening,
    Resource,
    iterate,
)
from modfs.plugin import Entry, Revision
from modfs.storage.labels import Pairs
from modfs.toolkit import retry
from modfs.transfer import Progress

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=Resource)

# How much is written between two looks at whether the task was cancelled.
_PIECE_SIZE = 2**20


def _awaitable(
    method: Callable[Concatenate[ModularFileSystem, P], T],
    run: Callable[[Callable[[], Any]], Awaitable[Any]],
) -> Callable[Concatenate[AsyncFileSystem, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: AsyncFileSystem, /, *args: P.args, **options: P.kwargs) -> T:
        result: T = await run(lambda: method(self.blocking, *args, **options))
        return result

    return call


def _opener(
    method: Callable[Concatenate[ModularFileSystem, P], Any],
    wrapper: type[R],
    writes: Callable[..., bool],
) -> Callable[Concatenate[AsyncFileSystem, P], Opening[R]]:
    @functools.wraps(method)
    def call(self: AsyncFileSystem, /, *args: P.args, **options: P.kwargs) -> Opening[R]:
        acquire = functools.partial(method, self.blocking, *args, **options)
        return Opening(wrapper, acquire, writes=writes(*args, **options))

    return call


def _mode_writes(uri: object, mode: str = "r", *_: object, **__: object) -> bool:
    return "r" not in mode or "+" in mode


def _transfer(
    method: Callable[Concatenate[ModularFileSystem, P], T],
) -> Callable[Concatenate[AsyncFileSystem, P], Coroutine[Any, Any, T]]:
    """An exception from the progress callback is what stops the engine."""

    @functools.wraps(method)
    async def call(self: AsyncFileSystem, /, *args: P.args, **options: P.kwargs) -> T:
        stop = Stop()
        tell: Any = options.get("progress")

        def progress(state: Progress) -> None:
            stop.check()
            if tell:
                tell(state)

        options["progress"] = progress
        run = functools.partial(method, self.blocking, *args, **options)
        if not _is_dry_run(run):
            return await act(run, stop)
        try:
            return await ask(run)
        finally:
            stop.set()

    return call


def _is_dry_run(call: functools.partial[Any]) -> bool:
    given = inspect.signature(call.func).bind(*call.args, **call.keywords).arguments
    return bool(given.get("dry_run") or call.keywords.get("dry_run"))


class AsyncFileSystem:
    """The calls of `filesystem`, or of the default instance, run on the host's threads."""

    def __init__(self, filesystem: ModularFileSystem | None = None) -> None:
        self._filesystem = filesystem

    @property
    def blocking(self) -> ModularFileSystem:
        return self._filesystem or default_filesystem()

    open = _opener(ModularFileSystem.open, AsyncFile, _mode_writes)
    open_random = _opener(
        ModularFileSystem.open_random, AsyncRandomAccessFile, lambda *_, **__: False
    )
    open_writable = _opener(ModularFileSystem.open_writable, AsyncFile, lambda *_, **__: True)
    transaction = _opener(ModularFileSystem.transaction, AsyncTransaction, lambda: True)

    capabilities = _awaitable(ModularFileSystem.capabilities, ask)
    exists = _awaitable(ModularFileSystem.exists, ask)
    glob = _awaitable(ModularFileSystem.glob, ask)
    history = _awaitable(ModularFileSystem.history, ask)
    isdir = _awaitable(ModularFileSystem.isdir, ask)
    isfile = _awaitable(ModularFileSystem.isfile, ask)
    listdir = _awaitable(ModularFileSystem.listdir, ask)
    presign = _awaitable(ModularFileSystem.presign, ask)
    read_bytes = _awaitable(ModularFileSystem.read_bytes, ask)
    read_text = _awaitable(ModularFileSystem.read_text, ask)
    stat = _awaitable(ModularFileSystem.stat, ask)

    flush_caches = _awaitable(ModularFileSystem.flush_caches, ask)
    make_bucket = _awaitable(ModularFileSystem.make_bucket, act)
    makedirs = _awaitable(ModularFileSystem.makedirs, act)
    mkdir = _awaitable(ModularFileSystem.mkdir, act)
    remove = _awaitable(ModularFileSystem.remove, act)
    remove_bucket = _awaitable(ModularFileSystem.remove_bucket, act)
    rename = _awaitable(ModularFileSystem.rename, act)
    rmdir = _awaitable(ModularFileSystem.rmdir, act)
    rmtree = _awaitable(ModularFileSystem.rmtree, act)

    copy = _transfer(ModularFileSystem.copy)
    sync = _transfer(ModularFileSystem.sync)
    watch = _transfer(ModularFileSystem.watch)
    check = _transfer(ModularFileSystem.check)
    delete = _transfer(ModularFileSystem.delete)
    undo = _transfer(ModularFileSystem.undo)
    backup_runs = _awaitable(ModularFileSystem.backup_runs, ask)

    @contextlib.asynccontextmanager
    async def open_region(self, uri: URILike) -> AsyncIterator[memoryview]:
        async with Opening(
            Resource, lambda: self.blocking.open_region(uri), writes=False
        ) as region:
            yield region._inner

    @contextlib.asynccontextmanager
    async def local_path(
        self, uri: URILike, mode: Literal["r", "w", "r+"] = "r"
    ) -> AsyncIterator[pathlib.Path]:
        acquire = functools.partial(self.blocking.local_path, uri, mode)
        async with Opening(Resource, acquire, writes=mode != "r") as resource:
            yield resource._inner

    async def write_bytes(
        self,
        uri: URILike,
        data: bytes | bytearray | memoryview,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> int:
        stop = Stop()

        def write() -> int:
            view = memoryview(data)
            view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(bytes(view))
            with self.blocking.open_writable(uri, headers=headers, metadata=metadata) as file:
                for start in range(0, len(view), _PIECE_SIZE):
                    stop.check()
                    with retry.cancelled_by(stop):
                        file.write(view[start : start + _PIECE_SIZE])
                stop.check()
            return len(view)

        return await act(write, stop)

    async def write_text(
        self,
        uri: URILike,
        text: str,
        encoding: str = "utf-8",
        errors: str | None = None,
        *,
        headers: Pairs = None,
        metadata: Pairs = None,
    ) -> int:
        await self.write_bytes(
            uri, text.encode(encoding, errors or "strict"), headers=headers, metadata=metadata
        )
        return len(text)

    def read_many(
        self, uris: Iterable[URILike], *, errors: str = "raise", memory: int | None = None
    ) -> AsyncIterator[tuple[Any, Any]]:
        """One file at a time, since a batch of them here would escape the bound on memory."""
        files = self.blocking.read_many(uris, errors=errors, memory=memory)
        return iterate(lambda: files, batch_size=1)

    def scandir(self, uri: URILike, recursive: bool = False) -> AsyncIterator[Entry]:
        return iterate(lambda: self.blocking.scandir(uri, recursive), batch_size=1000)

    def find(self, uri: URILike, *tests: Any, **options: Any) -> AsyncIterator[Entry]:
        return iterate(lambda: self.blocking.find(uri, *tests, **options), batch_size=100)

    def scan_history(self, uri: URILike, recursive: bool = False) -> AsyncIterator[Revision]:
        return iterate(lambda: self.blocking.scan_history(uri, recursive), batch_size=1000)

    def walk(
        self,
        uri: URILike,
        topdown: bool = True,
        onerror: Callable[[OSError], object] | None = None,
        followlinks: bool = False,
    ) -> AsyncIterator[tuple[str, list[str], list[str]]]:
        """One directory at a time, so that the caller can prune its subdirectories."""
        return iterate(lambda: self.blocking.walk(uri, topdown, onerror, followlinks), batch_size=1)
