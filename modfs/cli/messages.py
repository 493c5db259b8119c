"""An error as one line: the URI, the cause and the cure."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping

from modfs.cli.sources import brace_hint
from modfs.errors import InvalidURIError, ModfsError, SourceChangedError
from modfs.plugin import TransferEvent
from modfs.redaction import redact, redact_uri

_LACKS_SCHEME = re.compile(r"[^/:]+:[^/]*@[^/]+/|[\w-]+(\.[\w-]+)+(:\d+)?/[^?]*\?[^/]*=")
_CHECK_CONNECTION = "Check the endpoint and the network"
_FREE_SPACE = "Free some space and run the command again"
_CURES = {
    errno.ENOENT: "Check the spelling",
    errno.ENOTDIR: "Check the path: part of it is a file",
    errno.EISDIR: "Name a file",
    errno.EEXIST: "Choose another name, or remove it first",
    errno.ENOTEMPTY: "Choose another name, or remove it first",
    errno.EACCES: "Check its permissions and your credentials",
    errno.EPERM: "Check its permissions and your credentials",
    errno.EROFS: "Write somewhere else",
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EFBIG: "Raise the limit on file size, or write somewhere else",
    errno.ENAMETOOLONG: "Choose a shorter name",
    errno.ELOOP: "Mend the link",
    errno.EMFILE: "Lower --jobs, or raise ulimit -n",
    errno.ECONNREFUSED: _CHECK_CONNECTION,
    errno.ECONNRESET: _CHECK_CONNECTION,
    errno.EHOSTUNREACH: _CHECK_CONNECTION,
    errno.ENETUNREACH: _CHECK_CONNECTION,
    errno.ETIMEDOUT: _CHECK_CONNECTION,
}


def describe(
    error: BaseException, uri: str | None = None, cures: Mapping[int, str] | None = None
) -> str:
    """Word `error`. `uri` is what the command was working on, should the error not say."""
    if isinstance(named := getattr(error, "filename", None), str):
        uri = named
    if isinstance(error, OSError):
        cause = error.strerror or str(error) or type(error).__name__
    elif isinstance(error, ModfsError):
        cause = str(error)
    else:
        cause = f"Unexpected {type(error).__name__}: {error}. --debug shows where it arose"
    return failure_line(uri, cause, error, cures)


def event_failure(event: TransferEvent) -> str:
    at_fault = getattr(event.error, "filename", None) or event.source or event.target
    return failure_line(at_fault, event.reason, event.error)


def failure_line(
    uri: str | None, cause: str, error: BaseException | None, cures: Mapping[int, str] | None = None
) -> str:
    cause, shown = re.sub(r"\s*\n\s*", " ", cause.strip()), redact(uri) if uri else ""
    braces = {errno.ENOENT: hint} if (hint := brace_hint(shown)) else {}
    if cure := _cure(cause, error, {**_CURES, **(cures or {}), **braces}):
        cause = f"{cause.removesuffix('.')}. {cure}"
    if isinstance(error, FileNotFoundError) and _LACKS_SCHEME.match(shown):
        shown = redact_uri(f"https://{shown}").removeprefix("https://")
    names_it = cause.startswith(f"{shown}: ") or (
        isinstance(error, InvalidURIError) and repr(shown) in cause
    )
    return f"{shown}: {cause}" if shown and not names_it else cause


def _cure(cause: str, error: BaseException | None, cures: Mapping[int, str]) -> str | None:
    if isinstance(error, SourceChangedError):
        return "Run the command again"
    # A cause in a plugin's own words carries its own cure.
    if isinstance(error, OSError) and error.errno and cause.endswith(os.strerror(error.errno)):
        return cures.get(error.errno)
    return None
