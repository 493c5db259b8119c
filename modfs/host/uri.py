"""Splitting, joining and showing URIs. Nothing here trims, expands or cuts at `#` or `?`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import Protocol, TypeAlias

from modfs.errors import InvalidURIError
from modfs.redaction import redact_uri

LOCAL_SCHEME = "file"
_IS_UTF8 = sys.getfilesystemencoding() == "utf-8"

SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+._-]*")
_AFTER_SCHEME = re.compile(r"([^/?#]*)/?(.*)", re.DOTALL)


class HasURI(Protocol):
    def __modfs_uri__(self) -> str: ...


URILike: TypeAlias = "str | os.PathLike[str] | HasURI"


def as_text(uri: URILike) -> str:
    if isinstance(uri, str):
        return uri
    if hasattr(uri, "__modfs_uri__"):
        return uri.__modfs_uri__()
    return os.fsdecode(uri)


def split(
    uri: str, is_scheme: Callable[[str], bool], is_own_scheme: Callable[[str], bool]
) -> tuple[str, str, str]:
    """Give the scheme in lower case, the authority, and the path as a plugin sees it.

    `is_own_scheme` leaves out the bridged schemes, many of which are plain words such as `data`.
    """
    scheme, colon, rest = uri.partition(":")
    if not colon or "/" in scheme:
        return LOCAL_SCHEME, "", local_path(uri)
    if rest[:2] == "//" and SCHEME.fullmatch(scheme):
        return _split_after_scheme(scheme.lower(), rest[2:])
    if "://" in uri and "/" not in uri.partition("://")[0]:
        raise InvalidURIError(
            f"{_mistyped(uri)!r} does not start with a scheme: write scheme://authority/path, "
            "or put ./ before a local name"
        )
    if rest[:1] in ("", "/") and is_scheme(scheme.lower()):
        raise InvalidURIError(
            f"{redact_uri(f'{scheme}:/{rest}').replace('://', ':/', 1)!r} needs two slashes after "
            f"{scheme}: (pathlib drops one: use a str or modfs.Path), or ./ first if it is local"
        )
    if is_own_scheme(scheme.lower()) and not _starts_with_existing_name(uri):
        raise InvalidURIError(
            f"A URI needs two slashes, as in {redact_uri(f'{scheme}://{rest}')!r}; "
            "put ./ before a new local name"
        )
    return LOCAL_SCHEME, "", local_path(uri)


def _mistyped(uri: str) -> str:
    start, _, rest = uri.partition("://")
    return start + redact_uri(f"https://{rest}").removeprefix("https")


def _starts_with_existing_name(path: str) -> bool:
    """Writes create parents, so a mistyped place would silently become a local folder."""
    return os.path.lexists(path.partition("/")[0])


def _split_after_scheme(scheme: str, rest: str) -> tuple[str, str, str]:
    match = _AFTER_SCHEME.match(rest)
    assert match is not None
    authority, path = match.groups()
    if scheme == LOCAL_SCHEME:
        if not rest:
            raise InvalidURIError("file:// names no path: write file:///absolute/path")
        return scheme, authority, local_path("/" + system_text(unquote(_utf8_text(path))))
    return scheme, authority, path


def local_path(path: str) -> str:
    """Make a path absolute, less its leading slash. `..` stays: a link may stand before it."""
    if not path:
        raise InvalidURIError("The path is empty: write . for the current directory")
    if "\0" in path:
        raise InvalidURIError(f"{path!r} holds a null character, which no local name can")
    if path[0] != "/":
        if path[:2] in ("~", "~/") and not _starts_with_existing_name(path):
            raise InvalidURIError(
                f"The ~ in {path!r} is not expanded: use os.path.expanduser or $HOME, "
                "or put ./ before a new local name"
            )
        path = f"{os.getcwd()}/{path}"
    if not _IS_UTF8:
        path = _utf8_path(path)
    if "//" not in path and "/." not in path:
        return path[1:]
    *parents, last = path.split("/")
    return "/".join(
        [*(name for name in parents if name not in ("", ".")), "" if last == "." else last]
    )


def system_text(text: str) -> str:
    """Spell a local path as `os` does. Plugins get its bytes read as UTF-8, under any locale."""
    return text if _IS_UTF8 else os.fsdecode(text.encode(errors="surrogateescape"))


def _utf8_text(text: str) -> str:
    try:
        return text if _IS_UTF8 else os.fsencode(text).decode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text  # The locale has no spelling for it.


def _utf8_path(path: str) -> str:
    """Take each name as `os` would, unless only the file of that name in UTF-8 exists."""
    known = ""
    for name in path.split("/")[1:]:
        as_os, as_utf8 = f"{known}/{_utf8_text(name)}", f"{known}/{name}"
        is_absent = as_os != as_utf8 and not os.path.lexists(system_text(as_os))
        known = as_utf8 if is_absent and os.path.lexists(system_text(as_utf8)) else as_os
    return known


def is_quoted(uri: str) -> bool:
    return uri[:7].lower() == "file://"


def unquote(text: str) -> str:
    from urllib.parse import unquote

    return unquote(text, errors="surrogateescape")


def join(uri: str, relative: str) -> str:
    """Put a literal path below a URI."""
    if is_quoted(uri):
        from urllib.parse import quote

        relative = quote(relative, errors="surrogateescape")
    elif not _IS_UTF8 and not re.match(f"{SCHEME.pattern}://", uri):
        relative = system_text(relative)
    return as_directory(uri) + relative


def join_typed(uri: str, name: str) -> str:
    """As `join`, for a name from the user, which below a local path is spelled as `os` does."""
    is_local = is_quoted(uri) or not re.match(f"{SCHEME.pattern}://", uri)
    return join(uri, _utf8_text(name) if is_local else name)


def as_directory(uri: str) -> str:
    """Give the URI with the slash after which the names inside it follow."""
    lacks_authority = uri.endswith("://") and uri.count("/") == 2
    return uri if uri.endswith("/") and not lacks_authority else uri + "/"
