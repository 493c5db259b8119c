"""`zip://path/to/archive.zip/member` and the same for `tar`, read-only.

fsspec's archive classes go through every member for each listing, and never notice that the
archive was replaced. These take their `fo` and `target_options`, and index the archive themselves.
"""

from __future__ import annotations

import calendar
import collections
import contextlib
import errno
import os
import re
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, ClassVar

from modfs.plugin import (
    Attributes,
    Backend,
    Checksum,
    Entry,
    InvalidURIError,
    Reader,
    SourceChangedError,
    os_error,
)
from modfs.toolkit import failures, fsspec_instances

_KEPT_OPEN = 8
_LEADING_NOISE = re.compile(r"(\.?/)*")


class _Archive:
    """One version of an archive. It is closed once the last reader has let go of it."""

    def __init__(self, file: IO[bytes], fingerprint: Any) -> None:
        self.file = file
        self.fingerprint = fingerprint
        self.members: dict[str, tuple[Entry, Any]] = {}
        self.children: dict[str, list[str]] = {"": []}
        for entry, member in self.scan():
            self._add(entry, member)

    def __del__(self) -> None:
        self.file.close()

    def scan(self) -> Iterator[tuple[Entry, Any]]:
        raise NotImplementedError

    def open(self, member: Any) -> IO[bytes]:
        raise NotImplementedError

    def _add(self, entry: Entry, member: Any) -> None:
        """Of two members with one name the later counts, as when unpacking."""
        name = entry.path.removesuffix("/") + "/" if entry.is_dir else entry.path
        name = _LEADING_NOISE.sub("", name, count=1)
        while name:
            known = name in self.members
            if member is not None or not known:
                self.members[name] = (entry._replace(path=name), member)
            if known:
                return
            head, slash, _ = name.removesuffix("/").rpartition("/")
            self.children.setdefault(head + slash, []).append(name)
            name, entry, member = head + slash, Entry("", is_dir=True), None


class _Zip(_Archive):
    def scan(self) -> Iterator[tuple[Entry, Any]]:
        self._zip = zipfile.ZipFile(self.file)
        for info in self._zip.infolist():
            mode = info.external_attr >> 16 if info.create_system == 3 else 0
            mtime_ns = _zip_time(info)
            yield (
                Entry(
                    info.filename,
                    size=info.file_size,
                    mtime_ns=mtime_ns,
                    is_dir=info.filename.endswith("/"),
                    attributes=Attributes(mtime_ns, mode & 0o777 or None),
                    checksums=(Checksum("crc32", f"{info.CRC:08x}"),),
                ),
                info,
            )

    def open(self, member: Any) -> IO[bytes]:
        if member.flag_bits & 1:
            raise os_error(errno.EACCES, "The member is encrypted")
        return self._zip.open(member)


def _zip_time(info: zipfile.ZipInfo) -> int | None:
    """A zip archive records local time, with no zone."""
    try:
        calendar.timegm(info.date_time)  # Raises on the zero month that some writers leave.
        return int(time.mktime((*info.date_time, 0, 0, -1))) * 10**9
    except ValueError:
        return None


class _Tar(_Archive):
    def scan(self) -> Iterator[tuple[Entry, Any]]:
        self._tar = tarfile.open(fileobj=self.file, tarinfo=_StrictHeader)  # noqa: SIM115
        members = self._tar.getmembers()
        by_name = {os.path.normpath(member.name): member for member in members}
        for member in members:
            content = _followed(member, by_name)
            mtime_ns = round(member.mtime * 10**6) * 1000
            yield (
                Entry(
                    member.name,
                    size=content.size if content.isreg() else 0,
                    mtime_ns=mtime_ns,
                    is_dir=member.isdir(),
                    attributes=Attributes(mtime_ns, content.mode & 0o777),
                    special=not (content.isreg() or member.isdir()),
                ),
                content,
            )

    def open(self, member: Any) -> IO[bytes]:
        file = self._tar.extractfile(member)
        assert file is not None
        return file


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and lists too little."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"damaged or cut short: {error}") from None


def _followed(member: tarfile.TarInfo, by_name: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo:
    """Follow links within the archive, as far as a kernel would."""
    for _ in range(40):
        if not (member.issym() or member.islnk()):
            break
        folder = os.path.dirname(member.name) if member.issym() else ""
        member = by_name.get(os.path.normpath(os.path.join(folder, member.linkname)), member)
    return member


class _ArchiveBackend(Backend):
    api = (1, 0)
    features = frozenset({"pinned_read"})
    archive_class: ClassVar[type[_Archive]]

    def __init__(
        self,
        authority: str,
        *,
        fo: str | None = None,
        target_options: dict[str, Any] | None = None,
    ) -> None:
        if fo and authority:
            raise InvalidURIError("The option fo names the archive: write scheme:///member")
        super().__init__(authority)
        self._remote: Any = None
        self._fo = fo and os.path.expanduser(fo)
        if fo and "://" in fo:
            import fsspec

            with failures.translated():
                protocol = fsspec.core.split_protocol(fo)[0]
                source = fsspec.get_filesystem_class(protocol)
                options = source._get_kwargs_from_urls(fo) | (target_options or {})
                self._remote = fsspec_instances.create(source, options)
        self._open: collections.OrderedDict[str, _Archive] = collections.OrderedDict()

    def stat(self, path: str) -> Entry:
        archive, name = self._find(path)
        if not name:
            return Entry(path, is_dir=True)
        if name not in archive.members:
            raise os_error(errno.ENOENT)
        return archive.members[name][0]._replace(path=path)

    def list_dir(self, prefix: str) -> Iterable[Entry]:
        archive, inside = self._find(prefix)
        names = archive.children.get(inside, [])
        return self._listing(archive, prefix, inside, [inside, *names])

    def list_tree(self, prefix: str) -> Iterable[Entry]:
        archive, inside = self._find(prefix)
        # In the archive's own order, since going back in a compressed tar means starting again.
        names = [name for name in archive.members if name.startswith(inside)]
        return self._listing(archive, prefix, inside, names)

    def open_reader(self, path: str) -> Reader:
        archive, name = self._find(path)
        if not name:
            raise os_error(errno.EISDIR)
        if name not in archive.members:
            raise os_error(errno.ENOENT)
        entry, member = archive.members[name]
        if entry.special:
            raise os_error(errno.EINVAL, "The member is neither a file nor a link to one")
        with failures.translated():
            handle = (archive, archive.open(member))
        return Reader(entry._replace(path=path), handle, sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        archive, file = reader.handle
        try:
            with failures.translated(repeatable=False):
                file.seek(offset)
                data: bytes = file.read(length)
        finally:
            self._check_unchanged(archive)
        if len(data) != length:
            raise os_error(errno.EIO, "The archive is cut short")
        return data

    def close_reader(self, reader: Reader) -> None:
        reader.handle[1].close()

    def flush_caches(self) -> None:
        self._open.clear()

    def close(self) -> None:
        self._open.clear()
        if self._remote is not None:
            fsspec_instances.release(self._remote)

    def _listing(
        self, archive: _Archive, prefix: str, inside: str, names: list[str]
    ) -> list[Entry]:
        entries = [archive.members[name][0] for name in names if name in archive.members]
        return [entry._replace(path=prefix + entry.path[len(inside) :]) for entry in entries]

    def _find(self, path: str) -> tuple[_Archive, str]:
        """Give the current version of the archive that holds `path`, and the name inside it."""
        where, name = (self._fo, path) if self._fo else _split(f"{self.authority}/{path}")
        with failures.translated():
            fingerprint = self._fingerprint(where)
            archive = self._open.pop(where, None)
            if archive is None or archive.fingerprint != fingerprint:
                archive = self._read_index(where, fingerprint)
        self._open[where] = archive
        if len(self._open) > _KEPT_OPEN:
            self._open.popitem(last=False)
        return archive, name

    def _read_index(self, where: str, fingerprint: Any) -> _Archive:
        if self._remote is None:
            file = open(where, "rb")  # noqa: SIM115
            fingerprint = _disk_fingerprint(os.fstat(file.fileno()))
        else:
            file = self._remote.open(where, "rb")
        try:
            return self.archive_class(file, fingerprint)
        except (EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
            reason = str(error).splitlines()[0].rstrip(":")
            raise os_error(
                errno.EIO, f"The archive is damaged or of another kind ({reason})"
            ) from error

    def _fingerprint(self, where: str) -> Any:
        if self._remote is None:
            return _disk_fingerprint(os.stat(where))
        fsspec_instances.forget_listings(self._remote)
        return fsspec_instances.fingerprint(self._remote.info(where))

    def _check_unchanged(self, archive: _Archive) -> None:
        if self._remote is None:
            # Unlinking changes the ctime, but the open file keeps its bytes.
            same = (
                _disk_fingerprint(os.fstat(archive.file.fileno()))[:-1] == archive.fingerprint[:-1]
            )
        else:
            same = False
            with contextlib.suppress(FileNotFoundError), failures.translated():
                same = self._fingerprint(self._fo or "") == archive.fingerprint
        if not same:
            raise SourceChangedError()


def _disk_fingerprint(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _split(whole: str) -> tuple[str, str]:
    """The archive is the first component that is a file on disk."""
    for slash in re.finditer(r"(?<=[^/])(/|\Z)", whole):
        if not stat.S_ISDIR(os.stat(whole[: slash.start()]).st_mode):
            return whole[: slash.start()], whole[slash.end() :]
    raise os_error(errno.EINVAL, "This is a folder on disk. Add the name of an archive")


class ZipBackend(_ArchiveBackend):
    api = (1, 0)
    archive_class = _Zip


class TarBackend(_ArchiveBackend):
    api = (1, 0)
    archive_class = _Tar
