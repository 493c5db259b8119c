"""The direct transport: requests addressed and signed here, and sent by libcurl."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence

from modfs.toolkit import curl
from modfs.toolkit.curl import Response
from modfs_s3.addressing import Address, address_of
from modfs_s3.credentials import key_source
from modfs_s3.settings import REGION_NAME, Settings, proxy_for
from modfs_s3.signing import Signer, payload_hash
from modfs_s3.transport import METHODS, Request, peer, quote_key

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
        self._pools: dict[Address, curl.Pool] = {}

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
        signed = [self._signed(request, address, now) for request in requests]
        return self._pool(address).send_many(signed, patience)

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

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _exchange(
        self, request: Request, address: Address, offset: float, patience: float
    ) -> Response:
        signed = self._signed(request, address, time.time() + offset)
        return self._pool(address).send(signed, patience)

    def _signed(self, request: Request, address: Address, now: float) -> curl.Request:
        url, headers = self.prepare(request, address, now)
        method = METHODS[request.operation]
        return curl.Request(method, url, headers, request.body, request.into, request.drain)

    def _pool(self, address: Address) -> curl.Pool:
        if (pool := self._pools.get(address)) is not None:
            return pool
        origin, settings = address.origin, self._settings
        options = curl.store_options(
            origin, proxy_for(origin), settings.ca_bundle, settings.connect_timeout
        )
        return self._pools.setdefault(address, curl.Pool(options, peer(address.host)))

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
