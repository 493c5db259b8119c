"""One FTP control connection, made when needed and dropped when its state is in doubt."""

from __future__ import annotations

import contextlib
import errno
import ftplib
import re
import socket
import ssl
from collections.abc import Iterator
from typing import NamedTuple

from modfs.plugin import marks, os_error, retryable
from modfs.toolkit.failures import CONNECT_SECONDS, connection_error
from modfs.toolkit.paths import refuse_respelling

_FAILURES = (ftplib.Error, EOFError, ConnectionError, TimeoutError, ssl.SSLError, UnicodeError)

# One reply code, 550, serves for all of these.
_PHRASES = (
    (re.compile("no such file|not found|cannot find|does ?n.t exist", re.I), errno.ENOENT),
    (re.compile("not a directory", re.I), errno.ENOTDIR),
    (re.compile("is a directory", re.I), errno.EISDIR),
    (re.compile("not empty", re.I), errno.ENOTEMPTY),
    (re.compile("(file|already) exists", re.I), errno.EEXIST),
    (re.compile("name too long", re.I), errno.ENAMETOOLONG),
    (re.compile("no space|quota", re.I), errno.ENOSPC),
    (re.compile("permission|privilege|denied|not permitted", re.I), errno.EACCES),
)


class RefusedError(PermissionError):
    """The server refused a command without saying why."""


class UnknownCommandError(OSError):
    pass


class Login(NamedTuple):
    host: str
    port: int
    username: str
    password: str
    account: str


class _SecureFtp(ftplib.FTP_TLS):
    def ntransfercmd(
        self, cmd: str, rest: int | str | None = None
    ) -> tuple[socket.socket, int | None]:
        """Most servers want data connections to resume the control connection's TLS session."""
        data, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        session = self.sock.session
        return self.context.wrap_socket(data, server_hostname=self.host, session=session), size


class Session:
    def __init__(
        self, login: Login, tls: ssl.SSLContext | None, encoding: str, timeout: float
    ) -> None:
        self._login = login
        self._tls = tls
        self._encoding = encoding
        self._timeout = timeout
        self._ftp: ftplib.FTP | None = None

    @contextlib.contextmanager
    def use(
        self, subject: str = "", *, repeatable: bool = True, vague: bool = False
    ) -> Iterator[ftplib.FTP]:
        """`subject` is the path in the command, which replies quote and must not be misread.

        With `vague`, the reason that a refusal gives is not to be believed.
        """
        ftp = self._ftp = self._ftp or self._connect()
        refuse_respelling(ftp.welcome or "", subject)
        try:
            yield ftp
        except ftplib.error_perm as error:
            raise self._refusal(str(error), subject, vague) from None
        except BaseException as error:
            if isinstance(error, ftplib.error_temp) and _is_refusal(str(error), subject):
                raise self._refusal(str(error), subject, vague) from None
            self.close()
            if not isinstance(error, _FAILURES):
                raise
            raise self._failure(error, repeatable) from None

    def close(self) -> None:
        ftp, self._ftp = self._ftp, None
        if ftp is not None:
            ftp.close()

    def _connect(self) -> ftplib.FTP:
        login = self._login
        ftp = _SecureFtp(context=self._tls) if self._tls else ftplib.FTP()
        ftp.encoding = self._encoding
        try:
            ftp.connect(login.host, login.port, min(self._timeout, CONNECT_SECONDS))
            assert ftp.sock is not None
            ftp.timeout = self._timeout
            ftp.sock.settimeout(self._timeout)
            ftp.login(login.username, login.password, login.account)
            if isinstance(ftp, ftplib.FTP_TLS):
                ftp.prot_p()
            ftp.voidcmd("TYPE I")
        except (*_FAILURES, OSError) as error:
            ftp.close()
            if isinstance(error, ftplib.error_perm):
                raise os_error(errno.EACCES, f"The login failed: {_one_line(error)}") from None
            raise self._failure(error, repeatable=True) from None
        return ftp

    def _refusal(self, reply: str, subject: str, vague: bool) -> OSError:
        message = f"The server answered: {_one_line(reply)}"
        if reply.startswith(("500", "502", "504")):
            return UnknownCommandError(errno.ENOTSUP, message)
        codes = [] if vague else _causes(reply, subject)
        # "Not found, or access denied" says neither. With 450, "not found" stands for any failure.
        if len(codes) != 1 or (reply.startswith("450") and codes == [errno.ENOENT]):
            return RefusedError(errno.EACCES, message)
        return os_error(codes[0])

    def _failure(self, error: BaseException, repeatable: bool) -> OSError:
        if isinstance(error, UnicodeError):
            message = f"A name is not {self._encoding}. Set the option encoding"
            return os_error(errno.EILSEQ, message)
        if isinstance(error, ftplib.Error):
            failure = os_error(errno.EIO, f"The server answered: {_one_line(error)}")
            retryable(failure)
        else:
            failure = connection_error(self._login.host, error)
        if not repeatable:
            marks(failure).retryable = False
        return failure


def _causes(reply: str, subject: str) -> list[int]:
    words = without(subject, reply)
    return [code for phrase, code in _PHRASES if phrase.search(words)]


def _is_refusal(reply: str, subject: str) -> bool:
    """450 should mean "busy", and is also used in place of 550."""
    return reply.startswith("450") and bool(_causes(reply, subject))


def without(subject: str, reply: str) -> str:
    """Give a reply's own words."""
    return reply.replace(subject, "") if len(subject) > 1 else reply


def _one_line(reply: object) -> str:
    return " ".join(str(reply).split())
