"""Exclusive and conditional writes, and telling a lost race from a lost reply."""

from __future__ import annotations

import errno

from modfs.plugin import (
    Entry,
    SourceChangedError,
    UnsupportedOperationError,
    WriteOptions,
    os_error,
)
from modfs_s3.bucket import Bucket
from modfs_s3.errors import refusal_in
from modfs_s3.metadata import WRITE_ID_HEADER, entry_from, size_from, version_of
from modfs_s3.transport import Response


def is_conditional(options: WriteOptions) -> bool:
    return options.exclusive or options.if_version is not None


def condition_headers(options: WriteOptions) -> dict[str, str]:
    if options.exclusive:
        return {"if-none-match": "*"}
    version = options.if_version
    if version is None:
        return {}
    # No ETag looks like this, and in a header it could mean "any" or a list.
    if (
        not (version.isascii() and version.isprintable())
        or set(version) & set('"*, ')
        or not version
    ):
        raise SourceChangedError
    return {"if-match": f'"{version}"'}


def check_beforehand(bucket: Bucket, path: str, options: WriteOptions) -> Entry | None:
    """Raise if the condition fails already, or give the entry if an earlier attempt got through.

    Some stores ignore conditions, and MinIO ignores `If-Match` once the object is gone.
    """
    if bucket.on_aws:
        return None
    try:
        headers = bucket.fetch("HeadObject", path).headers
    except PermissionError:
        return None
    except FileNotFoundError:
        if options.exclusive:
            return None
        raise SourceChangedError from None
    if not options.exclusive and version_of(headers.get("etag")) == options.if_version:
        return None
    if options.write_id and headers.get(WRITE_ID_HEADER) == options.write_id:
        return entry_from(path, headers, size_from(headers))
    raise _lost_race(options)


def settle(bucket: Bucket, path: str, options: WriteOptions, response: Response) -> Entry:
    """Give the entry if the refused write met its own first attempt, else raise."""
    refusal = refusal_in(response)
    conditional = is_conditional(options)
    if conditional and refusal.is_unimplemented:
        raise UnsupportedOperationError(
            "This store refuses conditional writes; set conditional_writes = false for it"
        )
    lost = conditional and (refusal.status == 412 or refusal.is_absence)
    if not lost and refusal.code != "NoSuchUpload":
        raise bucket.error(response)
    try:
        headers = bucket.fetch("HeadObject", path).headers
    except (FileNotFoundError, PermissionError):
        headers = {}
    if options.write_id and headers.get(WRITE_ID_HEADER) == options.write_id:
        return entry_from(path, headers, size_from(headers))
    raise _lost_race(options) if lost else bucket.error(response)


def _lost_race(options: WriteOptions) -> OSError:
    return os_error(errno.EEXIST) if options.exclusive else SourceChangedError()
