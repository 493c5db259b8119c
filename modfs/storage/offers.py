"""What only some stores offer: stored versions, signed links and buckets."""

from __future__ import annotations

import errno
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from modfs.errors import InvalidURIError, os_error
from modfs.host import history
from modfs.host.location import Location
from modfs.plugin import Entry, Revision

if TYPE_CHECKING:
    from datetime import timedelta


def file_history(file: Location) -> list[Revision]:
    try:
        file.mount.require("list_history")
        _require_a_name(file)
        found = list(history.revisions_of(file.mount.filesystem.list_history, file.path))
        if not found:
            raise os_error(errno.ENOENT)
    except OSError as error:
        file.explain(error)
        raise
    return [revision._replace(path=file.uri) for revision in found]


def tree_history(directory: Location, recursive: bool) -> Iterator[Revision]:
    def listed() -> Iterator[Revision]:
        prefix, list_history = directory.prefix, directory.mount.filesystem.list_history
        try:
            for revision in history.revisions(list_history, prefix, recursive):
                if revision.is_folder or not revision.path.endswith("/"):
                    yield revision._replace(path=directory.at(revision.path).uri)
        except OSError as error:
            directory.explain(error)
            raise

    revisions = listed()
    first = list(itertools.islice(revisions, 1))  # A wrong URI fails here, not in the loop.
    return itertools.chain(first, revisions)


def presign(file: Location, expires: float | timedelta, method: str, version_id: str | None) -> str:
    seconds = expires.total_seconds() if hasattr(expires, "total_seconds") else expires
    if not 1 <= seconds < 2**40:
        raise ValueError(f"expires is a number of seconds, at least 1, and not {expires!r}")
    method, operations = method.upper(), file.mount.filesystem
    if method not in ("GET", "PUT"):
        raise ValueError(f"method must be GET or PUT, not {method!r}")
    if version_id is not None and (method == "PUT" or not version_id):
        raise ValueError("version_id names a stored version, which can only be read")
    try:
        file.mount.require("presign_read" if method == "GET" else "presign_write")
        _require_a_name(file)
        if method == "GET":
            return operations.presign_read(file.path, int(seconds), version_id)
        return operations.presign_write(file.path, int(seconds))
    except OSError as error:
        file.explain(error)
        raise


def buckets(service: Location) -> list[Entry]:
    try:
        entries = sorted(service.mount.filesystem.list_buckets(), key=lambda entry: entry.path)
    except OSError as error:
        service.explain(error)
        raise
    return [entry._replace(path=service.uri + entry.path, is_dir=True) for entry in entries]


def change_bucket(bucket: Location, operation: str) -> None:
    try:
        bucket.mount.require(operation)
        if bucket.path:
            raise InvalidURIError(f"Give a bucket alone, as in {bucket.mount.scheme}://name")
        getattr(bucket.mount.filesystem, operation)()
    except OSError as error:
        bucket.explain(error)
        raise


def _require_a_name(file: Location) -> None:
    if file.path[-1:] in ("", "/"):
        raise os_error(errno.EISDIR, "This takes a file, and the name is a directory's")
