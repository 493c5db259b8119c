"""A URI that has been resolved to a mount, and the way back from paths to URIs."""

from __future__ import annotations

import errno
import os
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from modfs.errors import TransferError, marks
from modfs.host import uri as uris
from modfs.redaction import redact_uri
from modfs.toolkit.paths import as_prefix

if TYPE_CHECKING:
    from modfs.host.mount import Mount

_Error = TypeVar("_Error", bound=BaseException)

_ERRNO_OF_CLASS = (
    (FileNotFoundError, errno.ENOENT),
    (FileExistsError, errno.EEXIST),
    (IsADirectoryError, errno.EISDIR),
    (NotADirectoryError, errno.ENOTDIR),
    (PermissionError, errno.EACCES),
    (TimeoutError, errno.ETIMEDOUT),
    (ConnectionRefusedError, errno.ECONNREFUSED),
    (ConnectionError, errno.ECONNRESET),
    (OSError, errno.EIO),
)


class Location(NamedTuple):
    mount: Mount
    path: str
    uri: str
    """In the caller's form. It may hold a password: print `shown`."""

    def __repr__(self) -> str:
        return f"Location({self.shown!r})"

    @property
    def prefix(self) -> str:
        return as_prefix(self.path)

    @property
    def shown(self) -> str:
        return redact_uri(self.uri)

    @property
    def absolute_uri(self) -> str:
        """The same place from any working directory."""
        is_plain_path = self.mount.scheme == uris.LOCAL_SCHEME and not uris.is_quoted(self.uri)
        return "/" + uris.system_text(self.path) if is_plain_path else self.uri

    def child(self, relative: str) -> Location:
        return Location(self.mount, self.prefix + relative, uris.join(self.uri, relative))

    def at(self, path: str) -> Location:
        """Give another path of the same mount, in the caller's form if it lies below this one."""
        if path == self.path:
            return self
        prefix = self.prefix
        if path.startswith(prefix):
            return self.child(path[len(prefix) :])
        if self.mount.scheme == uris.LOCAL_SCHEME and not uris.is_quoted(self.uri):
            return Location(self.mount, path, "/" + uris.system_text(path))
        root = f"{self.mount.scheme}://{self.mount.authority}/"
        return Location(self.mount, path, uris.join(root, path))

    def features_in_force(self) -> frozenset[str]:
        """Give the declared features that hold here. The plugin may ask its store."""
        features = self.mount.features
        if "unmet_features" in self.mount.native:
            try:
                features -= self.mount.native["unmet_features"](self.path)
            except OSError as error:
                raise self.explain(error) from None
        return features

    def explain(self, error: _Error) -> _Error:
        return explain(error, self.uri, self.path)


def explain(error: _Error, uri: str, path: str = "") -> _Error:
    """Give an `OSError` its `errno` and URI, unless it has been given them already."""
    if not isinstance(error, OSError) or isinstance(error, TransferError):
        return error
    if marks(error).explained:
        return error
    if error.errno is None or error.strerror is None:
        code = error.errno or next(n for kind, n in _ERRNO_OF_CLASS if isinstance(error, kind))
        message = " ".join(map(str, error.args))
        names_only_the_path = message.strip("/") in ("", path.strip("/"))
        error.errno = code
        error.strerror = os.strerror(code) if names_only_the_path else message
    error.args = (error.errno, error.strerror)
    error.filename = redact_uri(uri)
    del error.filename2
    marks(error).explained = True
    return error
