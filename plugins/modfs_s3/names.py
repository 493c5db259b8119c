"""Keys that S3 cannot hold, and keys that a store built on paths would take for others.

SeaweedFS, for one, keeps `a\\b` as `a/b`, and so would read, replace or delete the wrong object.
"""

from __future__ import annotations

import contextlib
import errno
import posixpath
import re
import time
from collections.abc import Callable

from modfs.plugin import os_error, temporary_name
from modfs.toolkit.curl import Response
from modfs.toolkit.paths import lineage
from modfs_s3.documents import parse_listing
from modfs_s3.headers import OptionHeaders
from modfs_s3.scratch import Send, scratch_object
from modfs_s3.transport import Request, query_string

MAX_KEY_BYTES = 1024
_CLEAR_SECONDS = 2
_MARKER = "ends in /"
_ODDITIES = {
    "starts with /": (re.compile(r"^/"), "/{}"),
    "holds a backslash": (re.compile(r"\\"), "{}/a\\b"),
    "holds //": (re.compile(r"//"), "{}//a"),
    "has . as a component": (re.compile(r"(^|/)\.(/|$)"), "{}/./a"),
    "has .. as a component": (re.compile(r"(^|/)\.\.(/|$)"), "{}/a/../b"),
    _MARKER: (re.compile(r"/$"), "{}/"),
}
"""What finds each, and a temporary name that has it."""
_ANY_ODDITY = re.compile(r"\\|//|^/|/$|(^|/)\.\.?(/|$)")


def check_key(key: str) -> None:
    if not key:
        # Without a key, PUT would create the bucket and DELETE would remove it.
        raise os_error(errno.EISDIR)
    try:
        size = len(key) if key.isascii() else len(key.encode())
    except UnicodeEncodeError:
        raise os_error(errno.EILSEQ, "S3 cannot hold a name that is not UTF-8") from None
    if size > MAX_KEY_BYTES:
        raise os_error(errno.ENAMETOOLONG, "S3 cannot hold a name of more than 1,024 bytes")


def is_odd(key: str) -> bool:
    return _ANY_ODDITY.search(key) is not None


def plain_parent(key: str) -> str:
    """Give the deepest directory above `key` whose name every store takes as it is."""
    name = key.removesuffix("/")
    if odd := _ANY_ODDITY.search(name):
        name = name[: odd.start() + 1] if odd.start() else ""
    return name[: name.rfind("/") + 1]


class Names:
    """What one store has been seen to do with odd keys."""

    def __init__(
        self,
        send: Send,
        headers: OptionHeaders,
        error: Callable[[Response], OSError],
        keeps_paths: Callable[[], bool],
    ) -> None:
        self._send = send
        self._headers = headers
        self._error = error
        self._keeps_paths = keeps_paths
        self._kept: dict[str, bool] = {}
        self._clear = 0.0, set[str]()
        """Since when, and which, names above new keys were seen to be no files."""

    def doubts(self, key: str) -> list[str]:
        """Give those of the key's oddities that the store is not known to keep."""
        return [
            oddity
            for oddity, (pattern, _) in _ODDITIES.items()
            if pattern.search(key)
            and (self._keeps_paths() if oddity == _MARKER else not self._kept.get(oddity))
        ]

    def check_new(self, key: str) -> None:
        """Refuse to write a key unless a scratch object of the same spelling stays as it is."""
        for oddity in self.doubts(key):
            if oddity not in self._kept:
                sample = _ODDITIES[oddity][1].format(plain_parent(key) + temporary_name())
                with scratch_object(self._send, self._headers, sample) as put:
                    if (response := put({})).status >= 300:
                        raise self._error(response)
                    self._kept[oddity] = self._etag(_as_path(sample)) is None
            if not self._kept[oddity]:
                raise altered(oddity)
            if oddity == _MARKER and self._etag(_as_path(key)) is not None:
                raise os_error(errno.EEXIST, "In this store a file and a directory share one name")

    def refuse_files_above(self, key: str) -> None:
        """SeaweedFS would turn such a file into a folder, and never list it again."""
        now, (since, clear) = time.monotonic(), self._clear
        if now - since > _CLEAR_SECONDS:
            self._clear = now, (clear := set())
        clear.discard(key)
        for name in (prefix[:-1] for prefix in lineage(key) if prefix[:-1] not in clear):
            if not is_odd(name):
                with contextlib.suppress(PermissionError):
                    if self._etag(name) is not None:
                        raise os_error(errno.ENOTDIR, f"The file {name!r} is in the way")
            clear.add(name)

    def check_existing(self, key: str) -> None:
        """Refuse a key that leads to another's object. This writes nothing."""
        doubts = self.doubts(key)
        if not doubts or (other := self._etag(_as_path(key))) is None:
            return
        etag = self._etag(key)
        if etag is None:
            raise os_error(errno.ENOENT)
        if etag == other and not self._is_listed(key):
            raise os_error(errno.ENOENT) if doubts == [_MARKER] else altered(doubts[0])

    def _etag(self, key: str) -> str | None:
        if not key:
            return None
        response = self._send(Request("HeadObject", key, self._headers.reading))
        if response.status in (400, 404):
            return None
        if response.status >= 300:
            raise self._error(response)
        return response.headers.get("etag", "")

    def _is_listed(self, key: str) -> bool:
        """Ask by a plain prefix, since a store may build its answers from the one it is given."""
        query: dict[str, str | int] = {"list-type": 2, "encoding-type": "url"}
        query["prefix"] = _ANY_ODDITY.split(key)[0]
        while True:
            request = Request("ListObjectsV2", None, self._headers.always, query_string(query))
            if (response := self._send(request)).status >= 300:
                raise self._error(response)
            entries, cursor = parse_listing(response.body)
            if any(entry.path == key for entry in entries):
                self._kept.update(dict.fromkeys(self.doubts(key), True))
                return True
            if cursor in (None, query.get("continuation-token")) or (
                entries and entries[-1].path > key
            ):
                return False
            query["continuation-token"] = cursor or ""


def _as_path(key: str) -> str:
    return posixpath.normpath("/" + key.replace("\\", "/")).lstrip("/")


def altered(oddity: str) -> OSError:
    return os_error(errno.EINVAL, f"This store cannot hold a name that {oddity}")
