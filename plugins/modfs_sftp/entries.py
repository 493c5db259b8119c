"""Describing and listing what is on the server."""

from __future__ import annotations

import errno
import posixpath
from collections import deque
from collections.abc import Iterator

from modfs.plugin import Attributes, Entry, os_error
from modfs_sftp.diagnosis import ancestors, explained
from modfs_sftp.protocol import Message, Reply, Status, name, string
from modfs_sftp.session import Request, Session

_PAGES_IN_FLIGHT = 4


def describe(path: str, status: Status, link: str | None = None) -> Entry:
    """There is no `version`: an edit that keeps the size and the second leaves no trace."""
    mtime_ns = None if status.mtime is None else status.mtime * 10**9
    return Entry(
        path,
        status.size if status.is_file else 0,
        mtime_ns,
        status.is_dir,
        attributes=Attributes(mtime_ns, status.mode & 0o777),
        link=link,
        special=not (status.is_file or status.is_dir),
    )


def stat(session: Session, path: str) -> Entry:
    with explained(session, "/" + path):
        status = session.call(Message.LSTAT, name("/" + path)).status()
        if not status.is_link:
            return describe(path, status)
        return _describe_link(path, status, _follow(session, path), (FileNotFoundError,))


def list_dir(session: Session, prefix: str) -> Iterator[Entry]:
    directory = "/" + prefix.removesuffix("/")
    with explained(session, "/" + prefix + "."):
        handle = string(session.call(Message.OPENDIR, name(directory)).string())
    try:
        is_empty = True
        for page in _pages(session, handle):
            is_empty = False
            yield from _describe_page(session, prefix, page)
        if is_empty:
            # OpenSSH leaves out all that it cannot stat, even `.`, and reports no error.
            session.look(f"/{prefix}.")
    finally:
        session.send(Message.CLOSE, handle)


def true_spelling(session: Session, file: str) -> str:
    """Resolve links and dots in as much of the path as exists."""
    for known in (file, *ancestors(file)):
        if reply := session.send(Message.REALPATH, name(known)).attempt():
            rest = file[len(known) :].lstrip("/")
            return posixpath.normpath(posixpath.join(reply.only_name(), rest))
    return posixpath.normpath(file)


def folds_names(session: Session, prefix: str) -> bool:
    """See whether the nearest directory with a letter in its name answers to the other case."""
    for directory in ancestors(f"/{prefix}."):
        above, _, last = directory.rpartition("/")
        if last.swapcase() != last and (status := session.look(directory)):
            return session.look(f"{above}/{last.swapcase()}") == status
    return False


def _pages(session: Session, handle: bytes) -> Iterator[Reply]:
    requests = deque(session.send(Message.READDIR, handle) for _ in range(2))
    while requests:
        try:
            yield requests.popleft().result()
        except EOFError:
            continue  # A server that answers out of order may have put a page in a later reply.
        while len(requests) < _PAGES_IN_FLIGHT:
            requests.append(session.send(Message.READDIR, handle))


def _describe_page(session: Session, prefix: str, page: Reply) -> Iterator[Entry]:
    links = []
    for _ in range(page.uint32()):
        child, _, status = page.text(), page.string(), page.status()
        if "/" in child or not child:
            raise os_error(errno.EPROTO, f"The server listed the impossible name {child!r}")
        if status.is_link:
            links.append((prefix + child, status, _follow(session, prefix + child)))
        elif child not in (".", ".."):
            yield describe(prefix + child, status)
    for path, status, requests in links:
        try:
            # A link into a closed directory is itself in plain view.
            yield _describe_link(path, status, requests, (FileNotFoundError, PermissionError))
        except FileNotFoundError:
            continue


def _follow(session: Session, path: str) -> tuple[Request, Request]:
    file = name("/" + path)
    return session.send(Message.READLINK, file), session.send(Message.STAT, file)


def _describe_link(
    path: str, own: Status, requests: tuple[Request, Request], dead_ends: tuple[type[OSError], ...]
) -> Entry:
    text = requests[0].result().only_name()
    try:
        return describe(path, requests[1].result().status(), text)
    except dead_ends:
        return describe(path, own, text)._replace(attributes=None)
