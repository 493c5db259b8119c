"""Connections that are kept for reuse, within the process's descriptors and across `fork`."""

from __future__ import annotations

import contextlib
import functools
import os
import resource
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TypeVar

import pycurl

from modfs.toolkit.curl.errors import Peer
from modfs.toolkit.curl.handles import Bundle, Handle
from modfs.toolkit.curl.messages import Options, Request, Response
from modfs.toolkit.curl.streams import Stream

_MOST_IDLE_BUNDLES = 64
_Kept = TypeVar("_Kept", Handle, Bundle)


class Pool:
    """Sends requests from any number of threads. `patience` is in seconds of silence.

    Every reply is given, whatever its status. Nothing is retried. In the main thread, Ctrl-C ends
    a request within about a second.
    """

    def __init__(self, options: Options = (), peer: Peer | None = None) -> None:
        self._options = options
        self._peer = peer or Peer()
        self._idle_handles: list[Handle] = []
        self._idle_bundles: list[Bundle] = []
        # Holding the busy ones too keeps a forked child from finalising them.
        self._all: set[Handle | Bundle] = set()
        with _lock:
            _pools.add(self)

    def send(self, request: Request, patience: float) -> Response:
        handle = self._take(self._idle_handles, Handle)
        try:
            response = handle.exchange(request, patience, self._peer)
        except BaseException:
            self._discard(handle)
            raise
        self._idle_handles.append(handle)
        return response

    def send_many(self, requests: Sequence[Request], patience: float) -> list[Response | None]:
        """Overlap small requests on this thread. Give None for each that got no whole reply."""
        try:
            bundle = self._take(self._idle_bundles, Bundle)
        except OSError:  # No descriptor is free. Single requests wait, or say so.
            return [None] * len(requests)
        try:
            responses = bundle.exchange(requests, patience)
        except BaseException:
            self._discard(bundle)
            raise
        self._give_back(bundle)
        return responses

    def stream(self, request: Request, patience: float, options: Options = ()) -> Stream:
        """Give a reply whose head has arrived, which the caller closes. `options` are its own."""
        bundle = self._take(self._idle_bundles, Bundle)
        release = functools.partial(self._give_back, bundle)
        stream = Stream(bundle, release, patience, self._peer)
        weakref.finalize(stream, self._forget_if_busy, bundle, bundle.uses).atexit = False
        return stream.start(request, options)

    def close(self) -> None:
        """Close the idle connections. Other threads may be using the pool meanwhile."""
        for idle in (self._idle_handles, self._idle_bundles):
            with contextlib.suppress(IndexError):
                while True:
                    self._discard(idle.pop())

    def _take(self, idle: list[_Kept], new: Callable[[Options], _Kept]) -> _Kept:
        try:
            return idle.pop()
        except IndexError:
            self._make_room()
        try:
            made = new(self._options)
        except pycurl.error:
            raise self._peer.failure(pycurl.E_OUT_OF_MEMORY, "") from None
        self._all.add(made)
        return made

    def _give_back(self, bundle: Bundle) -> None:
        bundle.uses += 1
        if len(self._idle_bundles) < _MOST_IDLE_BUNDLES:
            self._idle_bundles.append(bundle)
        else:
            self._discard(bundle)

    def _forget_if_busy(self, bundle: Bundle, uses: int) -> None:
        """A stream that was dropped unclosed must not hold its socket for ever."""
        if bundle.uses == uses:
            self._all.discard(bundle)

    def _discard(self, kept: Handle | Bundle) -> None:
        self._all.discard(kept)
        kept.close()

    def _make_room(self) -> None:
        """Close other pools' idle connections once all together hold too many descriptors."""
        with _lock:
            pools = list(_pools)
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if len(pools) == 1 or limit == resource.RLIM_INFINITY:
            return
        if sum(kept.descriptors for pool in pools for kept in pool._all.copy()) > limit // 2:
            for pool in pools:
                if pool is not self:
                    pool.close()


def _leave_connections_to_parent() -> None:
    """Even finalising them at exit would end the parent's TLS sessions."""
    global _lock
    _lock = threading.Lock()
    for pool in _pools:
        if pool._all:
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(pool._all))
            pool._all, pool._idle_handles, pool._idle_bundles = set(), [], []


_lock = threading.Lock()
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
os.register_at_fork(after_in_child=_leave_connections_to_parent)
