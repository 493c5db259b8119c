"""What s3fs's files have beyond fsspec's."""

from __future__ import annotations

import abc
import errno
import io
from typing import Any

from fsspec.spec import AbstractBufferedFile

from modfs.interop import fsspec_files


class S3File(abc.ABC):
    """A binary file of `S3FileSystem.open`."""

    fs: Any
    path: str

    @property
    def s3(self) -> Any:
        return self.fs

    @property
    def bucket(self) -> str:
        return str(self.fs.split_path(self.path)[0])

    @property
    def key(self) -> str:
        return str(self.fs.split_path(self.path)[1])

    def metadata(self, refresh: bool = False, **options: Any) -> Any:
        return self.fs.metadata(self.path, refresh, **options)

    def getxattr(self, xattr_name: str, **options: Any) -> Any:
        return self.fs.getxattr(self.path, xattr_name, **options)

    def setxattr(self, copy_kwargs: Any = None, **pairs: str | None) -> None:
        if isinstance(self, Writer):
            raise NotImplementedError("cannot update metadata while file is open for writing")
        self.fs.setxattr(self.path, copy_kwargs=copy_kwargs, **pairs)

    def url(self, **options: Any) -> Any:
        return self.fs.url(self.path, **options)


class _Read(S3File):
    _file: Any

    @property
    def version_id(self) -> str | None:
        told = dict(self._file.entry.details).get("version_id") if self.fs.version_aware else None
        return self._file.version_id or told


class Reader(_Read, fsspec_files.Reader):
    def seek(self, loc: int, whence: int = io.SEEK_SET, /) -> int:
        try:
            return super().seek(loc, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            # s3fs raises `ValueError`, and a disk `OSError`. This is both.
            raise io.UnsupportedOperation("Seek before start of file") from None


class CachedReader(_Read, fsspec_files.CachedReader):
    pass


class Writer(S3File, fsspec_files.Writer):
    @property
    def version_id(self) -> str | None:
        """Once published, that of the newest stored version that has this content."""
        if not (self.fs.version_aware and self._file.version):
            return None
        history = self.fs._modfs.history(self.fs._uri(self.path))
        ours = (it.version_id for it in history if it.version == self._file.version)
        return next((str(found) for found in ours if found != "null"), None)


AbstractBufferedFile.register(Reader)
AbstractBufferedFile.register(Writer)
