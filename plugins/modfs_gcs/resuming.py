"""Uploads that another process can continue: a resumable session, fed with parts in order.

Whoever knows a session's URL can write the object, so the URL is no upload's id. It lies in a
folder of the user's cache that only they can open, and the id names that folder. The service
takes multiples of 256 KiB until the request that publishes, so the last few bytes wait there too.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from modfs.plugin import DeclinedError, Part, os_error, retryable
from modfs.toolkit import checksums, objects
from modfs_gcs.client import GcsClient, Reply
from modfs_gcs.upload import CHUNK_SIZE, INCOMPLETE, Target, begin_session, bytes_held

QUANTUM = 256 * 2**10


def _folder(upload_id: str) -> Path:
    if not upload_id.isalnum():
        raise os_error(errno.ENOENT, "The upload is unknown")
    cache = os.environ.get("XDG_CACHE_HOME", "")
    home = Path(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache"))
    return home / "modfs" / "gs-uploads-1" / upload_id


def begin(client: GcsClient, target: Target) -> str:
    session, folder = begin_session(client, target), _folder(upload_id := secrets.token_hex(12))
    try:
        folder.mkdir(0o700, parents=True)
        (folder / "session").write_text(session, encoding="utf-8")
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise DeclinedError from None  # It goes as a stream, and the session expires.
    return upload_id


class Session:
    def __init__(self, client: GcsClient, upload_id: str) -> None:
        self._client = client
        self._folder = _folder(upload_id)
        try:
            self._url = (self._folder / "session").read_text(encoding="utf-8")
        except FileNotFoundError:
            raise os_error(errno.ENOENT, "The upload is gone; write again") from None

    def send(self, part: Part, source: BinaryIO) -> Part:
        """Send what the service lacks of a part, and give it with its CRC32C as the token."""
        held, offset, crc32c = self._held(), part.offset, checksums.new_hash("crc32c")
        if held < offset:
            raise os_error(errno.EIO, "The server lost track of the upload")
        for data in objects.checked_chunks(source, part.size, part.crc32, CHUNK_SIZE):
            crc32c.update(data)
            end = offset + len(data) // QUANTUM * QUANTUM
            while held < end:
                reply = self._put(data[held - offset : end - offset], f"{held}-{end - 1}/*")
                if bytes_held(reply) <= held:
                    raise retryable(os_error(errno.EIO, "The server kept none of the bytes sent"))
                held = bytes_held(reply)
            if tail := data[end - offset :]:
                (self._folder / "tail").write_bytes(tail)
            offset += len(data)
        return part._replace(token=crc32c.hexdigest())

    def confirm(self, parts: Sequence[Part]) -> list[Part]:
        held = self._held()
        end = held + len(self._tail())
        return [it for it in parts if it.offset + it.size <= held or it.offset + it.size == end]

    def complete(self, parts: Sequence[Part]) -> Any:
        """Publish the object if the service finds it to have the parts' checksum."""
        size = sum(part.size for part in parts)
        tail = self._tail() if size % QUANTUM else b""
        digest = checksums.combine("crc32c", [(part.token, part.size) for part in parts])
        span = f"{size - len(tail)}-{size - 1}" if tail else "*"
        check = {"X-Goog-Hash": f"crc32c={base64.b64encode(bytes.fromhex(digest)).decode()}"}
        reply = self._put(tail, f"{span}/{size}", check)
        if reply.status == INCOMPLETE:
            raise os_error(errno.EIO, "The server lacks a part of the upload")
        shutil.rmtree(self._folder, ignore_errors=True)
        return reply.json()

    def abort(self) -> None:
        # An unfinished session shows nowhere, costs nothing and expires in a week.
        with contextlib.suppress(OSError):
            self._client.send("DELETE", self._url)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _tail(self) -> bytes:
        try:
            return (self._folder / "tail").read_bytes()
        except FileNotFoundError:
            return b""

    def _held(self) -> int:
        reply = self._put(b"", "*/*")
        if reply.status != INCOMPLETE:
            raise os_error(errno.ENOENT, "The upload is already over")
        return bytes_held(reply)

    def _put(self, data: bytes, span: str, more: dict[str, str] | None = None) -> Reply:
        headers = {"Content-Range": f"bytes {span}", **(more or {})}
        return self._client.send("PUT", self._url, data, headers, accept=(INCOMPLETE,))
