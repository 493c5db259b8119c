"""The direct transport: requests addressed and signed here, and sent by libcurl."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import threading
import time
import weakref
from collections.abc import Mapping, Sequence

import pycurl

from modfs_s3.addressing import Address, address_of
from modfs_s3.batches import Bundle
from modfs_s3.connection import Connection
from modfs_s3.credentials import key_source
from modfs_s3.settings import REGION_NAME, Settings
from modfs_s3.signing import Signer, payload_hash
from modfs_s3.transport import METHODS, Request, Response, quote_key

_TOLERATED_SKEW_SECONDS = 240
_MISDIRECTED = frozenset({301, 302, 307, 400})


class DirectTransport:
    def __init__(self, bucket: str, settings: Settings) -> None:
        self._bucket = bucket
        self._settings = settings
        self._address = address_of(bucket, settings)
        self._current_keys = key_source(settings)
        self._signer: Signer | None = None
        self._clock_offset = 0.0
        self._region_is_right = False
        self._idle: list[Connection] = []
        self._idle_bundles: list[Bundle] = []
        # Holding the busy ones too keeps a forked child from finalising them.
        self._connections: set[Connection | Bundle] = set()
        _neighbours.add(self)

    def send(self, request: Request, patience: float) -> Response:
        """Send once, and again for each of the region and the clock that proves to be wrong."""
        corrections_left = 2
        while True:
            address, offset = self._address, self._clock_offset
            response = self._exchange(request, address, offset, patience)
            if response.status < 300 or response.status == 404:
                self._region_is_right = True
            if response.status < 300 or not corrections_left:
                return response
            if not (
                self._correct_region(response, address, patience)
                or self._correct_clock(response, offset)
            ):
                return response
            corrections_left -= 1

    def send_together(
        self, requests: Sequence[Request], patience: float
    ) -> Sequence[Response | None]:
        address, now = self._address, time.time() + self._clock_offset
        prepared = [(request, *self.prepare(request, address, now)) for request in requests]
        try:
            bundle = self._idle_bundles.pop()
        except IndexError:
            _neighbours.make_room_for(self)
            try:
                bundle = Bundle(self._settings)
            except pycurl.error:  # No descriptor is free. Single requests wait, or say so.
                return [None] * len(requests)
            self._connections.add(bundle)
        try:
            responses = bundle.exchange(prepared, address, patience)
        except BaseException:
            self._discard(bundle)
            raise
        self._idle_bundles.append(bundle)
        return responses

    def prepare(
        self, request: Request, address: Address, now: float
    ) -> tuple[str, Mapping[str, str]]:
        """Give a request's URL and its signed headers."""
        if request.key is None:
            path = address.bucket_path or "/"
        else:
            path = f"{address.bucket_path}/{quote_key(request.key)}"
        headers = {"host": address.host, **request.headers}
        keys = self._current_keys()
        if keys is not None:
            signer, needed = self._signer, (keys, address.region, int(now))
            if signer is None or signer.valid_for != needed:
                signer = self._signer = Signer(*needed)
            payload = payload_hash(request, secure=address.origin.startswith("https"))
            signer.sign(METHODS[request.operation], path, request.query, headers, payload)
        url = address.origin + path
        return (f"{url}?{request.query}" if request.query else url), headers

    @property
    def descriptors(self) -> int:
        return sum(connection.descriptors for connection in self._connections.copy())

    def close(self) -> None:
        """Close the idle connections. Other threads may be using the transport meanwhile."""
        for idle in (self._idle, self._idle_bundles):
            with contextlib.suppress(IndexError):
                while True:
                    self._discard(idle.pop())

    def _exchange(
        self, request: Request, address: Address, offset: float, patience: float
    ) -> Response:
        url, headers = self.prepare(request, address, time.time() + offset)
        try:
            connection = self._idle.pop()
        except IndexError:
            _neighbours.make_room_for(self)
            connection = Connection(self._settings)
            self._connections.add(connection)
        try:
            response = connection.exchange(request, address, url, headers, patience)
        except BaseException:
            self._discard(connection)
            raise
        self._idle.append(connection)
        return response

    def _discard(self, connection: Connection | Bundle) -> None:
        self._connections.discard(connection)
        connection.close()

    def _correct_region(self, response: Response, used: Address, patience: float) -> bool:
        if response.status not in _MISDIRECTED:
            return False
        if used != self._address:  # Another thread has found out meanwhile.
            return True
        region = _region_in(response)
        if not (region or response.body or self._region_is_right):
            # AWS names no region when it refuses the HEAD of an object, but does for a bucket's.
            asking = Request("HeadBucket", None, {})
            region = _region_in(self._exchange(asking, used, self._clock_offset, patience))
        if not region or not REGION_NAME.fullmatch(region) or region == used.region:
            return False
        self._address = address_of(self._bucket, self._settings._replace(region=region))
        return True

    def _correct_clock(self, response: Response, used: float) -> bool:
        """Go by `Date`, since the refusal of a HEAD has no body to name its cause."""
        if response.status not in (400, 403):
            return False
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(response.headers.get("date"))
        offset = mktime_tz(date) - time.time() if date else used
        if abs(offset - used) < _TOLERATED_SKEW_SECONDS:
            return False
        self._clock_offset = offset
        return True


def _region_in(response: Response) -> str | None:
    in_body = re.search(rb"<Region>([\w-]+)</Region>", response.body)
    return response.headers.get("x-amz-bucket-region") or (in_body[1].decode() if in_body else None)


class _Neighbours:
    """The transports of this process. Each bucket has its own, but descriptors are shared."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._transports: weakref.WeakSet[DirectTransport] = weakref.WeakSet()

    def add(self, transport: DirectTransport) -> None:
        with self._lock:
            self._transports.add(transport)

    def make_room_for(self, growing: DirectTransport) -> None:
        """Close the others' idle connections once all together hold too many descriptors."""
        with self._lock:
            transports = list(self._transports)
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if len(transports) == 1 or limit == resource.RLIM_INFINITY:
            return
        if sum(transport.descriptors for transport in transports) > limit // 2:
            for transport in transports:
                if transport is not growing:
                    transport.close()


_neighbours = _Neighbours()
os.register_at_fork(after_in_child=_neighbours.forget)  # The connections are the parent's.
