"""`ftp://user@host:port/path`.

This takes the options of fsspec's FTP class but speaks through ftplib, because that class reports
a refusal as "not found" or an empty listing, and accepts any TLS certificate.
"""

from __future__ import annotations

import contextlib
import errno
import ftplib
import posixpath
import re
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

from modfs.plugin import (
    Backend,
    ConfigError,
    Entry,
    InvalidURIError,
    Reader,
    Secret,
    SourceChangedError,
    WriteOptions,
    os_error,
    retryable,
)
from modfs_ftp.listing import Facts, Lister
from modfs_ftp.session import Login, RefusedError, Session

_BLOCK = 2**18


class FtpBackend(Backend):
    api = (1, 0)
    features = frozenset({"real_directories"})

    def __init__(
        self,
        authority: str,
        *,
        host: str | None = None,
        port: int = 21,
        username: str | None = None,
        password: Secret | None = None,
        acct: str = "",
        tls: bool = False,
        ca_bundle: Path | None = None,
        encoding: str = "utf-8",
        timeout: float = 30,
    ) -> None:
        super().__init__(authority)
        login = _login(authority, Login(host or "", port, username or "", password or "", acct))
        self._identity = f"ftp://{login.username}@{login.host}:{login.port}"
        try:
            context = ssl.create_default_context(cafile=ca_bundle) if tls else None
        except OSError as error:
            raise ConfigError(f"Cannot load the option ca_bundle: {error}") from None
        self._session = Session(login, context, encoding, timeout)
        self._lister = Lister(self._session)

    def locate(self, path: str) -> tuple[str, str]:
        return self._identity, posixpath.normpath("/" + path.lstrip("/"))[1:]

    def stat(self, path: str) -> Entry:
        entry = self._facts(path).entry(path)
        if entry.is_dir and path:
            parent, _, name = path.rpartition("/")
            return entry._replace(link=self._lister.links(_absolute(parent)).get(name))
        return entry

    def list_dir(self, prefix: str) -> Iterable[Entry]:
        children = self._lister.children(_absolute(prefix))
        entries = {name: facts.entry(prefix + name) for name, facts in children.items()}
        if any(entry.is_dir for entry in entries.values()):
            for name, text in self._lister.links(_absolute(prefix)).items():
                if name in entries and entries[name].is_dir:
                    entries[name] = entries[name]._replace(link=text)
        return entries.values()

    def open_reader(self, path: str) -> Reader:
        facts = self._facts(path)
        if facts.kind == "dir":
            raise os_error(errno.EISDIR)
        if facts.kind != "file":
            raise os_error(errno.EINVAL, "The server does not show this as a file")
        return Reader(facts.entry(path), facts, sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        try:
            data = self._retrieve(reader.entry, offset, length)
        except (FileNotFoundError, IsADirectoryError, RefusedError):
            self._check_unchanged(reader)
            raise
        self._check_unchanged(reader)
        if len(data) != length:
            raise retryable(os_error(errno.EIO, "The server sent another range than was asked"))
        return data

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        try:
            with self._session.use(_absolute(path)) as ftp:
                ftp.storbinary(f"STOR {_absolute(path)}", source, _BLOCK)
        except RefusedError:
            self._explain_target(path)
            raise
        # A server takes a broken data connection for the end of the file.
        entry = self.stat(path)
        if entry.size != options.size:
            message = f"The server kept {entry.size} of {options.size} bytes"
            raise retryable(os_error(errno.EIO, message))
        return entry

    def delete(self, path: str) -> None:
        try:
            self._command("DELE", path)
        except PermissionError:
            if self._facts(path).kind == "dir":
                raise os_error(errno.EISDIR) from None
            raise

    def mkdir(self, path: str) -> None:
        if self._kind(path):
            raise os_error(errno.EEXIST)
        try:
            self._command("MKD", path, repeatable=False)
        except RefusedError:
            self._explain_target(path)
            raise

    def rmdir(self, path: str) -> None:
        # Some servers remove a directory with all that it holds.
        if self._lister.children(_absolute(path), times=False):
            raise os_error(errno.ENOTEMPTY)
        self._command("RMD", path, repeatable=False)

    def rename(self, source: str, target: str) -> None:
        moves_directory = self._facts(source).kind == "dir"
        replaced = self._kind(target)
        if replaced and (replaced == "dir") != moves_directory:
            raise os_error(errno.ENOTDIR if moves_directory else errno.EISDIR)
        try:
            with self._session.use(_absolute(target), repeatable=False) as ftp:
                ftp.rename(_absolute(source), _absolute(target))
        except RefusedError:
            if not replaced:
                self._explain_target(target)
            raise

    def close(self) -> None:
        self._session.close()

    def _facts(self, path: str) -> Facts:
        return self._lister.facts(_absolute(path))

    def _kind(self, path: str) -> str | None:
        try:
            return self._facts(path).kind
        except FileNotFoundError:
            return None

    def _check_unchanged(self, reader: Reader) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._facts(reader.entry.path) == reader.handle:
                return
        raise SourceChangedError()

    def _command(self, verb: str, path: str, *, repeatable: bool = True) -> None:
        with self._session.use(_absolute(path), repeatable=repeatable) as ftp:
            ftp.voidcmd(f"{verb} {_absolute(path)}")

    def _explain_target(self, path: str) -> None:
        """Raise what a disk would, if that is why the server would not create `path`."""
        if self._facts(path.rstrip("/").rpartition("/")[0]).kind != "dir":
            raise os_error(errno.ENOTDIR)
        if self._kind(path) == "dir":
            raise os_error(errno.EISDIR)

    def _retrieve(self, entry: Entry, offset: int, length: int) -> bytes:
        to_the_end = offset + length == entry.size
        path = _absolute(entry.path)
        with self._session.use(path) as ftp:
            try:
                connection, unwanted = ftp.transfercmd(f"RETR {path}", offset or None), 0
            except ftplib.error_perm as error:
                if not offset or not str(error).startswith(("500", "502", "504")):
                    raise
                connection, unwanted = ftp.transfercmd(f"RETR {path}"), offset
            with connection, connection.makefile("rb") as stream:
                while unwanted and (skipped := stream.read(min(unwanted, _BLOCK))):
                    unwanted -= len(skipped)
                # A byte past the end shows a server that accepted the offset and ignored it.
                data = stream.read(length + to_the_end)
            # Hanging up in mid-file draws a complaint.
            with contextlib.suppress(ftplib.error_temp, ftplib.error_perm):
                ftp.voidresp()
        return data


def _absolute(path: str) -> str:
    if "\r" in path or "\n" in path or "\0" in path:
        raise os_error(errno.EINVAL, "FTP cannot carry a name with a line break")
    return "/" + path.rstrip("/")


def _login(authority: str, configured: Login) -> Login:
    """The URI beats the options. A configured password is for the configured user and host."""
    user, _, address = authority.rpartition("@")
    username, _, password = map(unquote, user.partition(":"))
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname or configured.host, parts.port or configured.port
    except ValueError:
        raise InvalidURIError(
            "Write ftp://user@host:port/path, with a / in a password as %2F"
        ) from None
    if not host:
        raise InvalidURIError("Name a server: ftp://host/path")
    if configured.host and configured.host.lower() != host.lower():
        configured = Login(host, port, "", "", "")
    if not password and (not configured.username or username in ("", configured.username)):
        password = configured.password
    if re.search("[\r\n]", username + password):
        raise InvalidURIError("FTP cannot carry a login with a line break")
    return Login(host, port, username or configured.username, password, configured.account)
