"""Turns what a client library raises into the contract's errors."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator

from modfs.plugin import (
    ConfigError,
    DeclinedError,
    InvalidURIError,
    PluginError,
    UnsupportedOperationError,
    os_error,
    retryable,
)

CONNECT_SECONDS = 5
"""How long to wait for a connection, so that a wrong address fails soon."""

_STATUS_CODES = {
    400: errno.EINVAL,
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    407: errno.EACCES,
    410: errno.ENOENT,
    413: errno.EFBIG,
    414: errno.ENAMETOOLONG,
    423: errno.EBUSY,
    451: errno.EACCES,
    507: errno.ENOSPC,
}


def status_error(status: int, message: str = "") -> OSError:
    """Give the error for an HTTP status. By default the message names the status."""
    if not message:
        from http.client import responses

        message = f"The server answered {status} {responses.get(status, '')}".rstrip()
        if status in (401, 403):
            message += ": credentials are missing, wrong or expired"
    error = os_error(_STATUS_CODES.get(status, errno.EIO), message)
    if status in (408, 423, 425, 429, 500, 502, 503, 504):
        return retryable(error, throttled=status in (429, 503))
    return error


def connection_error(host: str | None, error: BaseException) -> OSError:
    """Describe a failed exchange by its root cause, since the errors around that quote URLs."""
    cause: BaseException | None = error
    while cause and type(cause).__module__ not in ("builtins", "socket", "ssl"):
        cause = cause.__cause__ or cause.__context__
    detail = str(cause) if isinstance(cause, OSError) else type(error).__name__
    message = f"The connection to {host} failed: {detail}"
    if type(cause).__name__ == "SSLCertVerificationError":
        return os_error(errno.EIO, message)
    if isinstance(cause, TimeoutError):
        return retryable(os_error(errno.ETIMEDOUT, message))
    refused = isinstance(cause, ConnectionRefusedError)
    return retryable(os_error(errno.ECONNREFUSED if refused else errno.ECONNABORTED, message))


@contextlib.contextmanager
def translated(*, repeatable: bool = True) -> Iterator[None]:
    """Let only the contract's errors out of a call to an fsspec package."""
    try:
        yield
    except (ConfigError, DeclinedError, InvalidURIError, PluginError):
        raise
    except NotImplementedError as error:
        raise UnsupportedOperationError("The fsspec package lacks this operation") from error
    except Exception as error:
        failure = _as_os_error(error)
        if repeatable and isinstance(failure, ConnectionError | TimeoutError):
            retryable(failure)
        if failure is error:
            raise
        if failure is error.__cause__:
            raise failure from None
        raise failure from error


def _as_os_error(error: Exception) -> OSError:
    if isinstance(error, FileNotFoundError):
        # Several packages report any failure as "not found", and keep the truth as its cause.
        cause = error.__cause__
        status = _status(cause)
        if status not in (None, 404, 410):
            return status_error(status or 0, f"The server answered {status}")
        if isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError):
            return cause if status is None else error
    if isinstance(error, OSError):
        return error
    if (status := _status(error)) is not None:
        return status_error(status, f"The server answered {status}")
    return os_error(errno.EIO, f"{type(error).__name__}: {error}")


def _status(error: BaseException | None) -> int | None:
    """Find the HTTP status in an error of aiohttp, requests or httpx."""
    status = getattr(error, "status", None)
    status = status or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) else None
