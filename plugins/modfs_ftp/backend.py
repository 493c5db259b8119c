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
import shutil
import ssl
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, BinaryIO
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
    temporary_name,
)
from modfs.toolkit import retry
from modfs.toolkit.directories import check_move
from modfs.toolkit.paths import is_temporary, parent_prefix
from modfs_ftp.facts import Facts
from modfs_ftp.listing import Lister, may_be_altered
from modfs_ftp.session import Login, RefusedError, Session, UnknownCommandError

_BLOCK = 2**18
_FITS_BUFFERS = 2**15


class FtpBackend(Backend):
    api = (1, 1)
    features = frozenset({"real_directories", "resolves_dots"})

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
        self._renames: dict[str, bool] = {}
        """By directory: whether the account may rename there."""
        self._held: dict[str, tuple[IO[bytes], int]] = {}
        """Staged files and their sizes, kept here because the server would keep them for ever."""

    def locate(self, path: str) -> tuple[str, str]:
        return self._identity, posixpath.normpath("/" + path.lstrip("/"))[1:]

    def is_cached_view(self, prefix: str) -> bool:
        """Where hidden files are held back here, no other route to the folder would show one."""
        return not self._may_rename(prefix + temporary_name())

    def stat(self, path: str) -> Entry:
        if path in self._held:
            return Entry(path, self._held[path][1])
        entry = self._facts(path).entry(path)
        if entry.is_dir and path:
            parent, _, name = path.rpartition("/")
            return entry._replace(link=self._lister.links(_absolute(parent)).get(name))
        return entry

    def list_dir(self, prefix: str) -> Iterable[Entry]:
        children = self._lister.children(_absolute(prefix))
        entries = {name: facts.entry(prefix + name) for name, facts in children.items()}
        if self._lister.hides_links and any(entry.is_dir for entry in entries.values()):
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
        entry = facts.entry(path)
        # Nothing else would ask for an empty file's bytes, and it may be a folder that is shut.
        if not entry.size and self._retrieve(entry, 0, 0):
            raise SourceChangedError()
        return Reader(entry, facts, sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        if length < reader.entry.size and reader.handle.unique is None:
            retry.outwait_second(reader.entry)
        try:
            data = self._retrieve(reader.entry, offset, length)
        except (FileNotFoundError, IsADirectoryError, RefusedError):
            self._check_unchanged(reader)
            raise
        self._check_unchanged(reader)
        if len(data) != length:
            raise retryable(os_error(errno.EIO, "The server sent another range than was asked"))
        return data

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        if not is_temporary(path) or self._may_stage(path):
            return self._store(path, source, options.size)
        spool = tempfile.SpooledTemporaryFile(2**23)  # noqa: SIM115
        shutil.copyfileobj(source, spool)
        self._held[path] = spool, spool.tell()
        return self.stat(path)

    def delete(self, path: str) -> None:
        if path in self._held:
            self._held.pop(path)[0].close()
            return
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
        except (FileExistsError, RefusedError):
            if self._kind(path):
                raise os_error(errno.EEXIST) from None
            self._explain_target(path)
            raise
        self._check_name(path)

    def rmdir(self, path: str) -> None:
        # Some servers remove a directory with all that it holds.
        if self._lister.children(_absolute(path), times=False):
            raise os_error(errno.ENOTEMPTY)
        self._command("RMD", path, repeatable=False)

    def rename(self, source: str, target: str) -> None:
        moves_directory = source not in self._held and self._facts(source).kind == "dir"
        replaced = self._kind(target)
        onto_directory = replaced == "dir" if replaced else None
        check_move(_absolute(source), _absolute(target), moves_directory, onto_directory)
        if source in self._held:
            spool, size = self._held[source]
            spool.seek(0)
            # A server may deny the renaming of any absent name. This one is there to ask about.
            self._renames[parent_prefix(source)] = bool(replaced) and self._may_rename(target)
            stages = self._renames[parent_prefix(source)]
            self._store(source if stages else target, spool, size)
            self.delete(source)
            if not stages:
                return
        try:
            with self._session.use(_absolute(target), repeatable=False) as ftp:
                ftp.rename(_absolute(source), _absolute(target))
        except PermissionError as error:
            if not replaced and isinstance(error, RefusedError):
                self._explain_target(target)
            raise os_error(errno.EACCES, f"Cannot rename /{source}: {error.strerror}") from None
        self._check_name(target)

    def close(self) -> None:
        for path in list(self._held):
            self.delete(path)
        self._session.close()

    def _facts(self, path: str) -> Facts:
        return self._lister.facts(_absolute(path))

    def _kind(self, path: str) -> str | None:
        """Give the kind of what is in the way. A folder for uploads may not be listable."""
        found = self._lister.glance(_absolute(path))
        if found is not None:
            self._check_name(path)
        return found.kind if found else None

    def _check_name(self, path: str) -> None:
        if may_be_altered(_absolute(path)):
            self._facts(path)

    def _store(self, path: str, source: IO[bytes], size: int | None) -> Entry | None:
        # A server that cannot create the file may stop reading, and leave a large one hanging.
        if (size or 0) > _FITS_BUFFERS:
            with contextlib.suppress(PermissionError):
                self._explain_target(path)
        try:
            with self._session.use(_absolute(path)) as ftp:
                ftp.storbinary(f"STOR {_absolute(path)}", source, _BLOCK)
        except (FileExistsError, RefusedError):
            self._explain_target(path)
            raise
        try:
            entry = self._facts(path).entry(path)
        except (FileNotFoundError, PermissionError):
            if self._renames.get(parent_prefix(path), True):
                raise
            return None  # A drop box may show nothing of what it was given.
        # A server takes a broken data connection for the end of the file.
        if entry.size != size:
            raise retryable(os_error(errno.EIO, f"The server kept {entry.size} of {size} bytes"))
        return entry

    def _may_stage(self, path: str) -> bool:
        folder = parent_prefix(path)
        if folder not in self._renames:
            if not (allowed := self._may_rename(path)):
                self._explain_target(path)
            self._renames[folder] = allowed
        return self._renames[folder]

    def _may_rename(self, path: str) -> bool:
        """Begin a rename and drop it. Servers check the right before they look for the file."""
        try:
            with self._session.use(_absolute(path)) as ftp:
                ftp.sendcmd(f"RNFR {_absolute(path)}")
                with contextlib.suppress(ftplib.error_perm):
                    ftp.sendcmd("NOOP")
        except (RefusedError, FileNotFoundError, NotADirectoryError):
            return is_temporary(path)  # It is absent, so only a refusal in so many words counts.
        except (PermissionError, UnknownCommandError):
            return False
        return True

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
        if self._facts(parent_prefix(path)).kind != "dir":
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
            complaints = (ftplib.error_temp, ftplib.error_perm) if length else ()
            with contextlib.suppress(*complaints):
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
