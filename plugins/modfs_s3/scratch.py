"""Finding out how a store behaves, on an empty object that is removed afterwards."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

from modfs.toolkit.curl import Response
from modfs_s3.headers import OptionHeaders
from modfs_s3.payloads import MD5_HEADER, md5_text
from modfs_s3.transport import Request, query_string

Send = Callable[[Request], Response]
Put = Callable[[Mapping[str, str]], Response]


@contextlib.contextmanager
def scratch_object(send: Send, headers: OptionHeaders, key: str) -> Iterator[Put]:
    """Give a function that writes the object with further headers. Leave no version of it."""
    versions: set[str | None] = set()
    # Some classes are billed by the month, however soon an object is removed.
    usual = {name: it for name, it in headers.creating.items() if name != "x-amz-storage-class"}

    def put(more: Mapping[str, str]) -> Response:
        response = send(Request("PutObject", key, {**usual, **more}, body=b""))
        if response.status == 400 and MD5_HEADER not in usual:  # Object Lock wants a checksum.
            usual[MD5_HEADER] = md5_text(b"")
            return put(more)
        if response.status < 300:
            versions.add(response.headers.get("x-amz-version-id"))
        return response

    def delete(query: str = "") -> bool:
        return send(Request("DeleteObject", key, headers.always, query)).status < 300

    try:
        yield put
    finally:
        with contextlib.suppress(OSError):
            if not all(it and delete(query_string({"versionId": it})) for it in versions):
                delete()
