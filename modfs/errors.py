"""The exceptions that modfs adds to the built-in `OSError` family."""

from __future__ import annotations

import errno
import io
import os
from typing import Any, Literal


class ModfsError(Exception):
    """The base of every exception that is particular to modfs."""


class UnsupportedOperationError(ModfsError, io.UnsupportedOperation):
    """The scheme lacks the operation, or the guarantee, that the call needs."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*((errno.ENOTSUP, *args) if len(args) == 1 else args))


class InvalidURIError(ModfsError, ValueError):
    """The text is neither a local path nor `scheme://authority/path`."""


class UnknownSchemeError(ModfsError, ValueError):
    """No plugin provides the scheme."""


class PluginError(ModfsError):
    """A plugin cannot be loaded, or broke the contract."""


class ConfigError(ModfsError, ValueError):
    """The configuration cannot be read, or holds a wrong key or value."""


class SourceChangedError(ModfsError, OSError):
    """The file is no longer the version that the call was working with."""

    def __init__(self, *args: Any) -> None:
        args = args or ("The file changed while it was in use",)
        super().__init__(*((errno.ESTALE, *args) if len(args) == 1 else args))


class TransferError(ModfsError, OSError):
    """A copy, move or sync was refused or had failures. `report` says what was done."""

    def __init__(self, message: str, report: Any) -> None:
        super().__init__(errno.EIO, message)
        self.report = report

    def __str__(self) -> str:
        return str(self.strerror)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.strerror, self.report)


def os_error(code: int, message: str | None = None) -> OSError:
    """Return the built-in `OSError` subclass for an `errno` code, such as `errno.ENOTEMPTY`."""
    return OSError(code, message or os.strerror(code))


class Marks:
    """What modfs has learnt about an error on its way up."""

    passing = False
    """The cause may go away, as an outage does."""
    retryable = False
    """It is passing, and the call may still be repeated."""
    throttled = False
    """The store is overloaded."""
    after_retry = False
    """An earlier attempt may have taken effect, and be the very cause of this error."""
    explained = False
    """It has its final `errno` and URI."""
    may_concern_store = False
    """What was not found may be the whole store."""
    side: Literal["source", "target"] | None = None
    """The end of a transfer at which it arose."""


def marks(error: BaseException) -> Marks:
    """Give an error's marks, to read or to set. They stay with it through pickling."""
    found: Marks = vars(error).setdefault("modfs_marks", Marks())
    return found
