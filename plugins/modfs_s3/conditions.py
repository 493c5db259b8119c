"""Exclusive and conditional writes, and telling a lost race from a lost reply."""

from __future__ import annotations

from collections.abc import Mapping

from modfs.plugin import (
    Entry,
    SourceChangedError,
    UnsupportedOperationError,
    WriteOptions,
    temporary_name,
)
from modfs.toolkit.curl import Response
from modfs.toolkit.objects import is_guarded, lost_race
from modfs_s3.bucket import Bucket
from modfs_s3.errors import refusal_in
from modfs_s3.metadata import WRITE_ID_HEADER, entry_from, size_from, version_of
from modfs_s3.names import plain_parent
from modfs_s3.scratch import scratch_object

_SHARED_SCRATCH = temporary_name("0" * 16)
"""One name for all, so that credentials that may not delete leave one object and no more."""


def honours_conditions(bucket: Bucket, path: str) -> bool:
    """Try them once, beside `path`, where the credentials are known to be meant to write."""
    with bucket.trial_lock:
        if bucket.traits.honours_conditions is None:
            parent = plain_parent(path + "-")
            # Another process can spoil a trial on the shared name, but cannot make one pass.
            bucket.traits.honours_conditions = any(
                _try_conditions(bucket, parent + name)
                for name in (_SHARED_SCRATCH, temporary_name())
            )
        return bucket.traits.honours_conditions


def _try_conditions(bucket: Bucket, key: str) -> bool:
    with scratch_object(bucket.send, bucket.headers, key) as put:

        def status(name: str, value: str) -> int:
            response = put({name: value})
            refusal = refusal_in(response)
            if refusal.status < 300 or refusal.status in (404, 412) or refusal.may_concern_a_header:
                return refusal.status
            raise bucket.error(response)

        if (first := put({})).status >= 300:
            raise bucket.error(first)
        if status("if-none-match", "*") != 412:
            return False
        for quote in ('"', ""):
            if status("if-match", f"{quote}{version_of(first.headers.get('etag'))}{quote}") < 300:
                bucket.traits.etag_quote = quote
                return status("if-match", f"{quote}{'0' * 32}{quote}") == 412
        return False


def condition_headers(bucket: Bucket, path: str, options: WriteOptions) -> dict[str, str]:
    """Give what guards a write, or raise if this store would not keep to it."""
    if not is_guarded(options):
        return {}
    if not honours_conditions(bucket, path):
        raise _unsupported()
    if options.if_version is None or options.exclusive:
        return {"if-none-match": "*"}
    return if_match(options.if_version, bucket.traits.etag_quote)


def if_match(version: str, quote: str) -> dict[str, str]:
    # No ETag looks like this, and in a header it could mean "any" or a list.
    if not (version and version.isascii() and version.isprintable()) or set(version) & set('"*, '):
        raise SourceChangedError
    return {"if-match": f"{quote}{version}{quote}"}


def look_first(bucket: Bucket, path: str, options: WriteOptions) -> Mapping[str, str] | None:
    """Raise if the condition fails already, unless by this write's own earlier attempt.

    Give the object's headers, if it was seen. MinIO ignores `If-Match` once the object is gone.
    """
    if bucket.on_aws or not is_guarded(options):
        return None
    try:
        headers = bucket.head(path)
    except PermissionError:
        return None
    except FileNotFoundError:
        if options.exclusive:
            return None
        raise SourceChangedError from None
    expected = not options.exclusive and version_of(headers.get("etag")) == options.if_version
    if not (expected or own_write(path, options, headers)):
        raise lost_race(options)
    return headers


def own_write(path: str, options: WriteOptions, headers: Mapping[str, str] | None) -> Entry | None:
    """Give the object's entry if an earlier attempt of this write made it."""
    if not (headers and options.write_id and headers.get(WRITE_ID_HEADER) == options.write_id):
        return None
    if version_of(headers.get("etag")) == options.if_version:
        return None
    return entry_from(path, headers, size_from(headers))


def settle(bucket: Bucket, path: str, options: WriteOptions, response: Response) -> Entry:
    """Give the entry if the refused write met its own first attempt, else raise."""
    refusal = refusal_in(response)
    guarded = is_guarded(options)
    if guarded and refusal.is_unimplemented:
        raise _unsupported()
    lost = guarded and (refusal.status == 412 or refusal.is_absence)
    if not lost and refusal.code != "NoSuchUpload":
        raise bucket.error(response)
    try:
        headers = bucket.head(path)
    except (FileNotFoundError, PermissionError):
        headers = {}
    if entry := own_write(path, options._replace(if_version=None), headers):
        return entry
    raise lost_race(options) if lost else bucket.error(response)


def _unsupported() -> OSError:
    return UnsupportedOperationError(
        "This store ignores or refuses conditional writes, so one of two writers could be lost. "
        "To append all the same, set conditional_writes = false for it"
    )
