"""AWS Signature Version 4 for S3.

libcurl can sign too, but not while it leaves `.` and `..` in a path alone.
"""

from __future__ import annotations

import hmac
import time
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256

from modfs_s3.settings import Keys
from modfs_s3.transport import Request, Stream, query_string

_EMPTY_PAYLOAD = sha256().hexdigest()
_UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"


def payload_hash(request: Request, *, secure: bool) -> str:
    """As in botocore, an object's content goes unsigned where TLS and a checksum protect it."""
    body = request.body
    if body is None:
        return _EMPTY_PAYLOAD
    if isinstance(body, Stream):
        return body.sha256 or _UNSIGNED_PAYLOAD
    if secure and request.operation in ("PutObject", "UploadPart"):
        return _UNSIGNED_PAYLOAD
    return sha256(body).hexdigest()


class Signer:
    """Signs for one set of keys and one region, within one second."""

    def __init__(self, keys: Keys, region: str, second: int) -> None:
        self.valid_for = (keys, region, second)
        timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(second))
        scope = f"{timestamp[:8]}/{region}/s3/aws4_request"
        self._headers = {"x-amz-date": timestamp}
        if keys.token:
            self._headers["x-amz-security-token"] = keys.token
        key = f"AWS4{keys.secret_key}".encode()
        for word in scope.split("/"):
            key = hmac.digest(key, word.encode(), "sha256")
        self._mac = hmac.new(key, f"AWS4-HMAC-SHA256\n{timestamp}\n{scope}\n".encode(), "sha256")
        self._scope = f"{keys.access_key}/{scope}"
        self._credential = f"AWS4-HMAC-SHA256 Credential={self._scope}"

    def sign(
        self, method: str, path: str, query: str, headers: dict[str, str], payload: str
    ) -> None:
        """Add the signature to `headers`, whose values are ASCII and which include `host`."""
        headers.update(self._headers)
        headers["x-amz-content-sha256"] = payload
        template, names = _layout(tuple(headers))
        lines = template.format(*headers.values())
        if "  " in lines:
            lines = template.format(*[" ".join(value.split()) for value in headers.values()])
        canonical = f"{method}\n{path}\n{query}\n{lines}\n{names}\n{payload}"
        mac = self._mac.copy()
        mac.update(sha256(canonical.encode()).hexdigest().encode())
        headers["authorization"] = (
            f"{self._credential}, SignedHeaders={names}, Signature={mac.hexdigest()}"
        )

    def signed_query(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        expires: int,
    ) -> str:
        """Give `query` with a signature that lasts, for a request that has these headers."""
        template, names = _layout(tuple(headers))
        text = query_string(
            {
                **query,
                **{name.title(): value for name, value in self._headers.items()},
                "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
                "X-Amz-Credential": self._scope,
                "X-Amz-Expires": expires,
                "X-Amz-SignedHeaders": names,
            }
        )
        lines = template.format(*headers.values())
        canonical = f"{method}\n{path}\n{text}\n{lines}\n{names}\n{_UNSIGNED_PAYLOAD}"
        mac = self._mac.copy()
        mac.update(sha256(canonical.encode()).hexdigest().encode())
        return f"{text}&X-Amz-Signature={mac.hexdigest()}"


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...]) -> tuple[str, str]:
    """Give a format that sorts the headers' values into canonical lines, and the sorted names."""
    ordered = sorted((name, index) for index, name in enumerate(names))
    template = "".join(f"{name}:{{{index}}}\n" for name, index in ordered)
    return template, ";".join(name for name, _ in ordered)
