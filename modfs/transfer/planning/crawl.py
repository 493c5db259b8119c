"""Visiting the folders of a tree, several at once where that pays, in bounded memory."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from modfs.storage.spill import Spool
from modfs.transfer.control import Pace, start_thread

_Folder = TypeVar("_Folder")
_Found = TypeVar("_Found")

_BATCHES_AHEAD = 100
_PATIENCE_SECONDS = 0.02


class Crawl(Generic[_Folder, _Found]):
    """`visit` gives lists of what it finds, and further folders. A folder's finds come after
    whatever was given before it."""

    def __init__(
        self,
        visit: Callable[[_Folder], Iterator[list[_Found] | _Folder]],
        first: _Folder,
        width: int,
        pace: Pace,
    ) -> None:
        """With a `width` of 0, folders are visited as the finds are asked for."""
        self._visit = visit
        self._width = width
        self._pace = pace
        self._pending: Spool[_Folder] = Spool()
        self._lock = threading.Lock()
        self._found: queue.Queue[list[_Found] | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
        self._threads = 0
        self._closed = False
        self._add(first)

    def batches(self, size_of: Callable[[_Found], int], size: int) -> Iterator[list[_Found]]:
        """Give finds of about `size` together. While none are ready, give empty batches."""
        batch: list[_Found] = []
        total = 0
        for finds in self._from_threads() if self._width else self._from_here():
            self._pace.check()
            batch += finds
            total += sum(map(size_of, finds))
            if total >= size or (self._width and self._found.empty()):
                yield batch
                batch, total = [], 0
        yield batch

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._pending.close()

    def _from_here(self) -> Iterator[list[_Found]]:
        for folder in self._pending.drain():
            for item in self._visit(folder):
                if isinstance(item, list):
                    yield item
                else:
                    self._pending.append(item)

    def _from_threads(self) -> Iterator[list[_Found]]:
        while True:
            try:
                item = self._found.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                item = []
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item

    def _add(self, folder: _Folder) -> None:
        with self._lock:
            self._pending.append(folder)
            if self._threads < self._width and not self._closed:
                self._threads += 1
                start_thread(self._work)

    def _work(self) -> None:
        try:
            while True:
                with self._lock:
                    if self._closed or not self._pending:
                        self._threads -= 1
                        is_last = not self._threads
                        break
                    folder = self._pending.pop()
                for item in self._visit(folder):
                    if self._closed:
                        break
                    if isinstance(item, list):
                        self._hand_over(item)
                    else:
                        self._add(item)
            if is_last:
                self._hand_over(None)
        except BaseException as error:
            self._hand_over(error)

    def _hand_over(self, item: list[_Found] | BaseException | None) -> None:
        while not self._closed:
            with contextlib.suppress(queue.Full):
                return self._found.put(item, timeout=0.2)
        return None
