"""Where runners leave results for the scheduler."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modfs.transfer.model import Result, Task


class Finished(NamedTuple):
    tasks: Sequence[Task]
    results: Sequence[Result] | BaseException
    """An exception here, such as a plugin's `SystemExit`, ends the run."""
    is_final: bool = True
    """False for news of a task that goes on."""


class Inbox:
    """Any thread puts, and one takes. Futures would cost small files more than their copies."""

    def __init__(self) -> None:
        self._finished: deque[Finished] = deque()
        self._news = threading.Event()

    def put(self, finished: Finished, *, wake: bool = True) -> None:
        self._finished.append(finished)
        if wake:
            self._news.set()

    def take(self, patience: float) -> Iterator[Finished]:
        """Give what is in, waiting up to `patience` for the first."""
        if patience and not self._finished:
            self._news.wait(patience)
        self._news.clear()
        for _ in range(len(self._finished)):
            yield self._finished.popleft()
