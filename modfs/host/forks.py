"""Surviving `fork`, after which the parent's threads, locks and connections are of no use.

`import modfs` loads this, because a fork may come while another thread is loading the rest.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
import time
import weakref
from contextlib import AbstractContextManager
from typing import Any, Protocol

IMPORT_WAIT_SECONDS = 5.0
_TURN_SECONDS = 0.05

generation = 0
"""Differs from its earlier value in a forked child."""


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_watchers: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_inherited: list[object] = []
_endless_imports: set[str] = set()
_joining = threading.RLock()
_locks: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()


class _Own(threading.local):
    lock: threading.RLock | None = None
    held_for_fork: tuple[threading.RLock, ...] = ()


_own = _Own()


def watch(watcher: ForkAware) -> None:
    _watchers.add(watcher)


def abandon(inherited: object) -> None:
    """Keep an object alive, because finalising it could close or undo the parent's work."""
    _inherited.append(inherited)


def no_fork() -> AbstractContextManager[Any]:
    """Make other threads' forks wait while this thread is inside. It may be nested.

    It is for short calls into a library with locks of its own, such as SQLite, which would stay
    locked in the child. Threads inside do not wait for each other.
    """
    if _own.lock is None:
        with _joining:
            _own.lock = _locks[threading.get_ident()] = threading.RLock()
    return _own.lock


def _before() -> None:
    _wait_for_imports()
    while not _take_all_locks():
        # A thread inside may be waiting for one that was being kept out.
        _release_locks()
        time.sleep(_TURN_SECONDS / 10)


def _take_all_locks() -> bool:
    def take(lock: threading.RLock) -> bool:
        if taken := lock.acquire(timeout=_TURN_SECONDS):
            _own.held_for_fork += (lock,)
        return taken

    return take(_joining) and all(map(take, list(_locks.values())))


def _release_locks() -> None:
    held, _own.held_for_fork = _own.held_for_fork, ()
    for lock in held:
        lock.release()


def _module_locks() -> dict[str, Any]:
    """Python has no public way to learn which modules are being imported."""
    return getattr(getattr(importlib, "_bootstrap", None), "_module_locks", {})


def _imports_of_other_threads() -> set[str]:
    locks = ((name, reference()) for name, reference in _module_locks().copy().items())
    ours = (None, threading.get_ident())
    return {name for name, lock in locks if getattr(lock, "owner", None) not in ours}


def _wait_for_imports() -> None:
    deadline = time.monotonic() + IMPORT_WAIT_SECONDS
    while unfinished := _imports_of_other_threads() - _endless_imports:
        if time.monotonic() > deadline:  # A module may do a program's whole work as it loads.
            _endless_imports.update(unfinished)
        time.sleep(0.001)


def _forget_unfinished_imports() -> None:
    """Nobody will finish them here, so whoever needs such a module must import it anew."""
    for name, reference in _module_locks().copy().items():
        owner = getattr(reference(), "owner", None)
        if owner != threading.get_ident():
            _module_locks().pop(name, None)
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                abandon(sys.modules.pop(name))


def _in_child() -> None:
    global generation
    generation += 1
    _release_locks()
    _forget_unfinished_imports()
    for watcher in list(_watchers):
        watcher.after_fork()


os.register_at_fork(before=_before, after_in_parent=_release_locks, after_in_child=_in_child)
