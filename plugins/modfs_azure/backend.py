"""The operations on a container."""

from __future__ import annotations

import base64
import contextlib
import errno
import hashlib
import re
import secrets
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote

from modfs.plugin import (
    ALL_BUCKETS,
    Backend,
    DeclinedError,
    Entry,
    InvalidURIError,
    Origin,
    Page,
    Part,
    PartLimits,
    Reader,
    Secret,
    Sink,
    SourceChangedError,
    Upload,
    WriteOptions,
    marks,
    os_error,
    retryable,
)
from modfs.toolkit import checksums, curl, objects
from modfs.toolkit.parts import equal_parts, part_size, parts_of
from modfs_azure.blobs import (
    FOLDER_FLAGS,
    FORMAT,
    checksums_of,
    content_headers,
    creating_headers,
    entry_in,
    entry_of,
    metadata_for,
    nanoseconds,
    stamped,
)
from modfs_azure.client import ConditionError, NoContainerError, NoSuchUriError, connect
from modfs_azure.offers import Offers

_COPIED_BLOCK = 64 * 2**20
_AUTHORITY = re.compile(
    r"(?P<container>[a-z0-9$][a-z0-9-]*)"
    r"(@(?P<account>[a-z0-9]+)\.(blob|dfs)\.core\.windows\.net)?"
)


class AzureBackend(Offers, Backend):
    api = (1, 1)
    features = frozenset(
        {
            "atomic_write",
            "durable_write",
            "exclusive_write",
            "conditional_write",
            "verified_write",
            "keeps_attributes",
            "pinned_read",
            "copies_across_authorities",
        }
    )
    max_concurrency = None
    # A block may be held in memory while it is sent, hence less than Azure's 4,000 MiB.
    part_limits = PartLimits(1, 8 * 2**20, 128 * 2**20, 50_000)

    def __init__(
        self,
        authority: str,
        *,
        connection_string: Secret | None = None,
        account_name: str | None = None,
        account_key: Secret | None = None,
        sas_token: Secret | None = None,
        tenant_id: str | None = None,
        client_id: str | None = None,
        client_secret: Secret | None = None,
        account_host: str | None = None,
        anon: bool | None = None,
        timeout: float = 60,
    ) -> None:
        named = _AUTHORITY.fullmatch("$root" if authority == ALL_BUCKETS else authority)
        if not named:
            raise InvalidURIError("Name a container, in lower case: az://container/name")
        super().__init__(authority)
        options = {
            "connection_string": connection_string,
            "account_name": named["account"] or account_name,
            "account_key": account_key,
            "sas_token": sas_token,
            "tenant_id": tenant_id,
            "client_id": client_id,
            "client_secret": client_secret,
            "account_host": account_host,
            "anon": anon,
        }
        self._container = connect(named["container"], options, timeout)
        self._aborted: set[str] = set()
        if named["account"] not in (None, self._container.client.account_name):
            raise InvalidURIError("The URI names another account than the connection string does")

    def locate(self, path: str) -> tuple[str, str]:
        return self._container.identity, path

    def stat(self, path: str) -> Entry:
        entry = entry_of(self._properties(path))
        if entry.path != path:
            raise os_error(errno.ENOENT)  # A folder, which the host finds by listing.
        return entry

    def list_page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        if objects.encoding_flaw(prefix):
            return Page(())
        client = self._container.client
        listing = client.list_blobs if recursive else client.walk_blobs
        with self._container.translated():
            found = listing(prefix or None, ["metadata"], results_per_page=limit)
            pages = found.by_page(cursor)
            # A folder's blob comes with a prefix of the same name.
            entries = {entry.path: entry for entry in map(entry_of, next(pages))}
        following = pages.continuation_token or None
        if not (entries or cursor or following) and self._is_folder(prefix):
            return Page([Entry(prefix, is_dir=True)])
        return Page(list(entries.values()), following)

    def read_file(self, path: str) -> tuple[Entry, bytes]:
        try:
            with self._container.translated():
                download = self._blob(path).download_blob(decompress=False)
                data: bytes = download.readall()
        except ConditionError:  # Replaced between the requests for a very large blob.
            raise retryable(SourceChangedError()) from None
        entry = entry_of(download.properties)
        if entry.path != path:
            raise os_error(errno.ENOENT)
        if len(data) != entry.size:
            raise retryable(os_error(errno.EIO, "The server sent another length than it stated"))
        return entry, data

    def read_files(self, paths: Sequence[str]) -> list[tuple[Entry, bytes] | None]:
        direct = self._container.direct
        requests = [direct.request("GET", path, {}) if _is_plain(path) else None for path in paths]
        files: list[tuple[Entry, bytes] | None] = []
        for path, reply in zip(paths, direct.send_together(requests, 200), strict=True):
            entry = reply and entry_in(path, len(reply.body), reply.headers)
            files.append((entry, reply.body) if entry and reply else None)
        return files

    def open_reader(self, path: str) -> Reader:
        return Reader(self.stat(path))

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        entry = reader.entry
        try:
            with self._container.translated():
                download = self._blob(entry.path).download_blob(
                    offset, length, decompress=False, **_only_if(entry.version)
                )
                data: bytes = download.readall()
        except (ConditionError, FileNotFoundError):
            raise SourceChangedError() from None
        if len(data) != length:
            raise retryable(os_error(errno.EIO, "The server sent another range than was asked"))
        return data

    def stream_range(
        self, reader: Reader, offset: int, length: int, buffer: memoryview, sink: Sink
    ) -> None:
        entry, direct = reader.entry, self._container.direct
        span, etag = f"{offset}-{offset + length - 1}", _only_if(entry.version)["etag"]
        request = direct.request(
            "GET", entry.path, {"x-ms-range": f"bytes={span}", "if-match": etag}
        )
        if request is not None:
            reply = direct.send(
                request._replace(into=buffer, drain=curl.Drain(sink, offset, length))
            )
            sent = (reply.received, reply.headers.get("content-range"), reply.headers.get("etag"))
            if reply.status == 206 and sent == (length, f"bytes {span}/{entry.size}", etag):
                return
        step, end = self.part_limits.preferred_size, offset + length
        for start in range(offset, end, step):
            sink(start, memoryview(self.read_at(reader, start, min(step, end - start))))

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        if (options.size or 0) > self.part_limits.preferred_size:
            return self._write_blocks(path, source, options)
        data = objects.read_checked(source, options.size or 0, options.crc32)
        md5 = hashlib.md5(data, usedforsecurity=False).digest()
        return self._publish(
            path,
            options._replace(crc32=None),
            lambda blob, **fields: blob.upload_blob(
                data, overwrite=True, headers=_transit_check(md5), **fields
            ),
            md5,
        )

    def write_files(self, files: Sequence[tuple[str, bytes, WriteOptions]]) -> list[Entry | None]:
        direct, requests = self._container.direct, []
        md5s = [hashlib.md5(data, usedforsecurity=False).digest() for _, data, _ in files]
        # As in `write`, the MD5 vouches for the blob, once the CRC32 has vouched for the bytes.
        plain = [options._replace(crc32=None) for *_, options in files]
        for (path, data, given), options, md5 in zip(files, plain, md5s, strict=True):
            fits = _is_plain(path) and not given.amends and given.crc32 in (None, zlib.crc32(data))
            headers = creating_headers(path, options, md5) if fits else None
            requests.append(direct.request("PUT", path, headers, data) if headers else None)
        written = []
        replies = direct.send_together(requests, 201)
        for (path, data, _), options, md5, reply in zip(files, plain, md5s, replies, strict=True):
            kept = FORMAT.attributes_from(
                metadata_for(path, options), content_headers(path, options)
            )
            sums = checksums_of(md5, {})
            written.append(stamped(path, len(data), reply.headers, kept, sums) if reply else None)
        return written

    def begin_upload(self, path: str, options: WriteOptions) -> str:
        if flaw := _flaw(path):
            raise flaw
        return secrets.token_hex(12)

    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        """The source is read once for its MD5, and again as it is sent, so no copy is held."""
        start, running = source.tell(), hashlib.md5(usedforsecurity=False)
        for chunk in objects.checked_chunks(source, part.size, part.crc32, 2**20):
            running.update(chunk)
        source.seek(start)
        block, direct = _block_id(upload, part, running.digest()), self._container.direct
        query = f"comp=block&blockid={quote(base64.b64encode(block.encode()), safe='')}"
        body, headers = curl.Body(source, part.size), _transit_check(running.digest())
        request = direct.request("PUT", upload.path, headers, body, query)
        if request is not None and direct.send(request).status == 201:
            return part._replace(token=block)
        source.seek(start)
        return self._stage(upload, part, objects.read_checked(source, part.size, part.crc32))

    def confirm_parts(self, upload: Upload, parts: Sequence[Part]) -> Iterable[Part]:
        self._require_live(upload)
        with self._container.translated():
            _, staged = self._blob(upload.path).get_block_list("uncommitted")
        sizes = {block.id: block.size for block in staged}
        return [
            part
            for part in parts
            if part.token.startswith(_block_stem(upload, part))
            and sizes.get(part.token) == part.size
        ]

    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry:
        self._require_live(upload)
        # Committed blocks count too, so this can be repeated after a lost reply.
        blocks = [part.token for part in parts]
        return self._publish(
            upload.path,
            upload.options._replace(size=sum(part.size for part in parts)),
            lambda blob, **fields: blob.commit_block_list(blocks, **fields),
        )

    def abort_upload(self, upload: Upload) -> None:
        """Azure has no call for this. It drops the blocks at the next write, or after a week."""
        self._aborted.add(upload.id)

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry:
        """By blocks, since Copy Blob empties its target while it runs."""
        named, entry, limits = (
            _AUTHORITY.fullmatch(origin.authority),
            origin.entry,
            self.part_limits,
        )
        is_ours = named and named["account"] in (None, self._container.client.account_name)
        if not (named and is_ours and entry.version):
            raise DeclinedError
        source = self._container.service.get_blob_client(named["container"], entry.path)
        if entry.attributes is None:
            with self._container.translated():
                entry = entry_of(source.get_blob_properties())
            if entry.version != origin.entry.version:
                raise SourceChangedError()
        upload, blocks = Upload(path, self.begin_upload(path, options), options), []
        for part in parts_of(equal_parts(entry.size, part_size(entry.size, limits, _COPIED_BLOCK))):
            blocks.append(_block_id(upload, part, bytes(16)))
            try:
                with self._container.translated():
                    self._blob(path).stage_block_from_url(
                        blocks[-1],
                        source_offset=part.offset,
                        source_length=part.size,
                        headers={"x-ms-source-if-match": _only_if(entry.version)["etag"]},
                        **self._container.as_source(source),
                    )
            except OSError as error:
                if marks(error).retryable:
                    raise
                raise DeclinedError from None  # The slow way finds a changed source, too.
        sums = {it.algorithm: it.digest for it in entry.checksums}
        options = options._replace(
            size=entry.size,
            attributes=options.attributes or entry.attributes,
            crc32=int(sums["crc32"], 16)
            if re.fullmatch("[0-9a-f]{8}", sums.get("crc32", ""))
            else None,
        )
        return self._publish(
            path,
            options,
            lambda blob, **fields: blob.commit_block_list(blocks, **fields),
            bytes.fromhex(sums.get("md5", "")) or None,
        )

    def delete(self, path: str) -> None:
        try:
            with self._container.translated():
                self._blob(path).delete_blob()
        except FileNotFoundError:
            if not self._is_folder(path):
                raise
            self.delete(path[:-1])

    def delete_version(self, path: str, version: str) -> None:
        try:
            with self._container.translated():
                self._blob(path).delete_blob(**_only_if(version))
        except ConditionError:
            raise SourceChangedError() from None

    def close(self) -> None:
        self._container.close()

    def _blob(self, path: str) -> Any:
        if not path:
            raise os_error(errno.ENOENT)
        if flaw := _flaw(path):
            raise flaw
        return self._container.client.get_blob_client(path)

    def _require_live(self, upload: Upload) -> None:
        if upload.id in self._aborted:
            raise os_error(errno.ENOENT, "The upload was aborted")

    def _properties(self, path: str) -> Any:
        with self._container.translated():
            return self._blob(path).get_blob_properties()

    def _is_folder(self, prefix: str) -> bool:
        """Say whether `a/` is kept as a flagged blob `a`, as adlfs and Data Lake keep it."""
        if not prefix.endswith("/") or _flaw(prefix):
            return False
        try:
            return entry_of(self._properties(prefix[:-1])).path == prefix
        except FileNotFoundError:
            return False

    def _stage(self, upload: Upload, part: Part, data: bytes) -> Part:
        md5 = hashlib.md5(data, usedforsecurity=False).digest()
        block = _block_id(upload, part, md5)
        with self._container.translated():
            self._blob(upload.path).stage_block(block, data, headers=_transit_check(md5))
        return part._replace(token=block)

    def _write_blocks(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        size = options.size or 0
        step = max(self.part_limits.preferred_size, -(-size // self.part_limits.max_count))
        upload = Upload(path, self.begin_upload(path, options), options)
        parts, crc32 = [], 0
        for index, data in enumerate(objects.checked_chunks(source, size, options.crc32, step)):
            crc32 = checksums.crc32(data, crc32)
            parts.append(self._stage(upload, Part(index + 1, index * step, len(data)), data))
        return self.complete_upload(upload._replace(options=options._replace(crc32=crc32)), parts)

    def _publish(
        self, path: str, options: WriteOptions, send: Callable[..., Any], md5: bytes | None = None
    ) -> Entry:
        from azure.storage.blob import ContentSettings

        options, kept = self._amended(path, options) if options.amends else (options, {})
        headers = content_headers(path, options)
        metadata = metadata_for(path, options)
        fields: dict[str, Any] = {name.replace("-", "_"): value for name, value in headers.items()}
        settings = ContentSettings(content_md5=bytearray(md5) if md5 else None, **fields)
        try:
            with self._container.translated():
                reply = send(
                    self._blob(path),
                    metadata=metadata,
                    content_settings=settings,
                    **_condition(options),
                    **kept,
                )
        except NoContainerError:
            raise
        except NoSuchUriError:
            return self._make_folder(path)
        except (ConditionError, FileNotFoundError):
            return self._own_first_attempt(path, options)
        return Entry(
            path,
            size=options.size or 0,
            mtime_ns=nanoseconds(reply["last_modified"]),
            is_dir=path.endswith("/"),
            version=reply["etag"].strip('"'),
            attributes=FORMAT.attributes_from(metadata, headers),
            checksums=checksums_of(md5, metadata),
        )

    def _amended(self, path: str, options: WriteOptions) -> tuple[WriteOptions, dict[str, Any]]:
        """Give the options and the fields with which a new blob is as the one that it replaces."""
        try:
            current = self._properties(path)
        except FileNotFoundError:
            return options, {}
        kept = {"encryption_scope": current.encryption_scope}
        # An inferred tier follows the account's, and must go on doing so.
        if current.blob_tier and not current.blob_tier_inferred:
            from azure.storage.blob import StandardBlobTier

            tiers = {tier.value: tier for tier in StandardBlobTier}
            kept["standard_blob_tier"] = tiers.get(current.blob_tier)
        if current.tag_count:
            with self._container.translated():
                kept["tags"] = self._blob(path).get_blob_tags()
        given = {name: value for name, value in kept.items() if value}
        return objects.amended(options, entry_of(current).attributes), given

    def _make_folder(self, prefix: str) -> Entry:
        try:
            with self._container.translated():
                self._blob(prefix[:-1]).upload_blob(b"", metadata={FOLDER_FLAGS[0]: "true"})
        except ConditionError:
            if not self._is_folder(prefix):
                raise os_error(errno.EEXIST) from None
        return Entry(prefix, is_dir=True)

    def _own_first_attempt(self, path: str, options: WriteOptions) -> Entry:
        """After a lost reply, the winner of the race may be this very write."""
        if not objects.is_guarded(options):
            raise SourceChangedError("Another write to this name discarded the uploaded blocks")
        with contextlib.suppress(FileNotFoundError, PermissionError):
            current = self._properties(path)
            if FORMAT.is_own_write(current.metadata, options):
                return entry_of(current)
        raise objects.lost_race(options)


def _flaw(path: str) -> OSError | None:
    """Say why Azure would refuse this name, or take it for another."""
    if flaw := objects.encoding_flaw(path):
        return flaw
    if len(path) > 1024:
        return os_error(errno.ENAMETOOLONG, "Azure takes names of up to 1,024 characters")
    if re.search(r"\\|\.(/|\Z)", path):
        return os_error(errno.EINVAL, "Azure may alter a name with a backslash or a final dot")
    if re.search(r"[\x00-\x1f\x7f]", path):
        return os_error(errno.EINVAL, "Azure's naming rules forbid control characters")
    return None


def _is_plain(path: str) -> bool:
    return path[-1:] not in ("", "/") and _flaw(path) is None


def _block_id(upload: Upload, part: Part, md5: bytes) -> str:
    """It is of one length always, and differs between uploads and between contents."""
    return _block_stem(upload, part) + md5.hex()[:16]


def _block_stem(upload: Upload, part: Part) -> str:
    return f"{upload.id}{part.number:06}"


def _transit_check(md5: bytes) -> dict[str, str]:
    return {"Content-MD5": base64.b64encode(md5).decode()}


def _only_if(version: str | None) -> dict[str, Any]:
    from azure.core import MatchConditions

    if not version or not version.isalnum() or not version.isascii():
        raise SourceChangedError()
    return {"etag": f'"{version}"', "match_condition": MatchConditions.IfNotModified}


def _condition(options: WriteOptions) -> dict[str, Any]:
    from azure.core import MatchConditions

    if options.exclusive:
        return {"match_condition": MatchConditions.IfMissing}
    return {} if options.if_version is None else _only_if(options.if_version)
