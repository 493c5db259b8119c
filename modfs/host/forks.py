"""Noticing `fork`, after which the parent's threads, locks and connections are of no use."""

from __future__ import annotations

import os
import weakref
from typing import Protocol

generation = 0
"""Differs from its earlier value in a forked child."""


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_watchers: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_inherited: list[object] = []


def watch(watcher: ForkAware) -> None:
    _watchers.add(watcher)


def abandon(inherited: object) -> None:
    """Keep an object alive, because finalising it could close or undo the parent's work."""
    _inherited.append(inherited)


def _in_child() -> None:
    global generation
    generation += 1
    for watcher in list(_watchers):
        watcher.after_fork()


os.register_at_fork(after_in_child=_in_child)
