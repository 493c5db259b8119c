"""fsspec's async methods, as the blocking ones run on the host's threads."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from fsspec.asyn import AbstractAsyncStreamedFile, AsyncFileSystem, get_loop

from modfs.interop.async_calls import act, ask


def awaitable(name: str, run: Any = act) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def method(self: Any, *args: Any, **options: Any) -> Any:
        return await run(functools.partial(getattr(self, name), *args, **options))

    method.__name__ = method.__qualname__ = f"_{name}"
    return method


class Awaitable(AsyncFileSystem):  # type: ignore[misc]
    """Blocking calls need no event loop, so they work in a forked child and inside a coroutine."""

    mirror_sync_methods = False

    def __init__(self, asynchronous: bool = False, loop: Any = None, **options: Any) -> None:
        super().__init__(asynchronous=True, **options)  # Otherwise it starts a thread.
        self.asynchronous, self._loop = asynchronous, loop

    @property
    def loop(self) -> Any:
        return None if self.asynchronous else self._loop or get_loop()

    _cat = awaitable("cat", ask)
    _cat_file = awaitable("cat_file", ask)
    _cat_ranges = awaitable("cat_ranges", ask)
    _checksum = awaitable("checksum", ask)
    _du = awaitable("du", ask)
    _exists = awaitable("exists", ask)
    _expand_path = awaitable("expand_path", ask)
    _find = awaitable("find", ask)
    _glob = awaitable("glob", ask)
    _info = awaitable("info", ask)
    _isdir = awaitable("isdir", ask)
    _isfile = awaitable("isfile", ask)
    _ls = awaitable("ls", ask)
    _size = awaitable("size", ask)
    _sizes = awaitable("sizes", ask)

    _copy = awaitable("copy")
    _cp_file = awaitable("cp_file")
    _get = awaitable("get")
    _get_file = awaitable("get_file")
    _makedirs = awaitable("makedirs")
    _mkdir = awaitable("mkdir")
    _mv_file = awaitable("mv")
    _pipe = awaitable("pipe")
    _pipe_file = awaitable("pipe_file")
    _put = awaitable("put")
    _put_file = awaitable("put_file")
    _rm = awaitable("rm")
    _rm_file = awaitable("rm_file")
    _rmdir = awaitable("rmdir")
    _touch = awaitable("touch")

    async def _walk(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        levels = self.walk(*args, **options)
        while level := await ask(lambda: next(levels, None)):
            yield level

    async def open_async(self, path: Any, mode: str = "rb", **options: Any) -> StreamedFile:
        if "b" not in mode or options.get("compression"):
            raise ValueError("An async file is binary, and has no compression")
        return StreamedFile(await act(lambda: self.open(path, mode, **options)))


class StreamedFile(AbstractAsyncStreamedFile):  # type: ignore[misc]
    def __init__(self, file: Any) -> None:
        self._file, self.fs, self.path, self.mode = file, file.fs, file.path, file.mode
        self.size = getattr(file, "size", None)
        self.loc = file.tell()

    @property
    def closed(self) -> bool:
        return bool(self._file.closed)

    async def read(self, length: int = -1) -> bytes:
        self._file.seek(self.loc)
        data: bytes = await ask(lambda: self._file.read(length))
        self.loc += len(data)
        return data

    async def write(self, data: Any) -> int:
        count: int = await act(lambda: self._file.write(data))
        self.loc += count
        return count

    async def flush(self, force: bool = False) -> None:
        """Nothing shows before the file is closed."""

    async def close(self) -> None:
        # The exception in flight is this task's, and no other thread can see it.
        opened = getattr(self._file._file, "_opened", None)
        failure = opened and opened.failure()
        await act(lambda: self._file._close_under(failure) if failure else self._file.close())

    async def __aexit__(self, *exception: Any) -> None:
        await act(lambda: self._file.__exit__(*exception))

    def __del__(self) -> None:
        """Leave it to the file beneath."""
