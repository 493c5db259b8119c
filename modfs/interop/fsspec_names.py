"""Between modfs URIs and fsspec's names: `s3://bucket/key` is `s3/bucket/key`.

Consumers cut a name at `://` and `::`, so the scheme becomes the first component.
"""

from __future__ import annotations

import os
import re
from typing import Any

from modfs.errors import InvalidURIError
from modfs.host import uri as uris

PROTOCOL = "modfs"

_URI_START = re.compile(f"({uris.SCHEME.pattern})://")


def spelling(path: Any) -> str:
    """Give a name, a `modfs://` URL, a URI or a `modfs.Path` as a name, with its trailing slash."""
    text = uris.as_text(path).removeprefix(f"{PROTOCOL}://")
    start = _URI_START.match(text)
    if not start:
        return local_name(text) if hasattr(path, "__modfs_uri__") else text
    scheme, rest = start[1].lower(), text[start.end() :]
    if scheme == "file":
        if not rest.startswith("/"):
            raise InvalidURIError("Name a local file as modfs://file/absolute/path")
        return "file" + uris.unquote(rest)
    return f"{scheme}/{rest}"


def name_of(path: Any) -> str:
    """As `spelling`, without the trailing slash. `a//` is a directory of its own on a store."""
    text = spelling(path)
    return text if text.endswith("//") else text.removesuffix("/")


def local_name(path: Any) -> str:
    """Give the name of a path on this machine, which fsspec lets begin with `~` or `file://`."""
    text = os.path.expanduser(os.fspath(path).removeprefix("file://"))
    return "file" + os.path.join(os.getcwd(), text)


def uri_of(path: Any) -> str:
    scheme, _, rest = name_of(path).partition("/")
    if not uris.SCHEME.fullmatch(scheme):
        raise InvalidURIError(
            "A modfs name begins with its scheme, as in modfs://s3/bucket/key or modfs://file/tmp/a"
        )
    if scheme.lower() == "file":
        return "/" + rest.lstrip("/")
    return f"{scheme}://{rest}"


def below(name: str) -> str:
    """Give what the names inside a directory begin with."""
    return name if name.endswith("/") else name + "/"
