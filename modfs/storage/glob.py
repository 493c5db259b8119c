"""`glob`: matching `* ? [] **` while listing only what can match."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence

from modfs.host import threads
from modfs.host import uri as uris
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Entry
from modfs.storage import walk

_MAGIC = re.compile(r"[*?[]")
_ROOT = re.compile(rf"{uris.SCHEME.pattern}://[^/]*")


def matching_entries(host: Host, pattern: str) -> list[Entry]:
    """Give the matches sorted by URI, as users see them."""
    return sorted(_scan(host, pattern), key=lambda entry: (entry.path, entry.is_dir))


def matching_uris(host: Host, pattern: str) -> list[str]:
    """As `matching_entries`, in a fraction of the memory."""
    return sorted({entry.path for entry in _scan(host, pattern)})


def _scan(host: Host, pattern: str) -> Iterable[Entry]:
    root = _ROOT.match(pattern)
    magic = _MAGIC.search(pattern, root.end() if root else 0)
    if magic is None:
        entry = walk.look(host.locate(pattern))
        return [entry._replace(path=pattern, size=max(0, entry.size))] if entry else []
    cut = pattern.rfind("/", 0, magic.start()) + 1
    base = host.locate(pattern[:cut] or "./")
    rest = pattern[cut:]
    if uris.is_quoted(pattern):
        rest = re.sub(r"(%[0-9A-Fa-f]{2})+", _unquoted_literal, rest)
    found = (
        walk.for_user(base, entry)
        for entry in _matches(base, rest.removesuffix("/").split("/"))
        if entry.is_dir or not rest.endswith("/")
    )
    return found if cut else (entry._replace(path=_without_dot(entry.path)) for entry in found)


def _unquoted_literal(quoted: re.Match[str]) -> str:
    return _MAGIC.sub(r"[\g<0>]", uris.unquote(quoted[0]))


def _without_dot(path: str) -> str:
    """Drop the leading `./`, unless the name would then read as a URI."""
    return path if ":" in path.split("/")[1] else path[2:]


def _matches(base: Location, segments: Sequence[str]) -> Iterator[Entry]:
    directories = [base]
    while True:
        # Names without a wildcard need no listing.
        literal = 0
        while literal < len(segments) - 1 and not _MAGIC.search(segments[literal]):
            literal += 1
        way, segments = "".join(f"{name}/" for name in segments[:literal]), segments[literal:]
        last = len(segments) == 1 or segments[0] == "**"

        def search(
            directory: Location, way: str = way, rest: Sequence[str] = segments
        ) -> list[Entry]:
            return list(_search(directory.child(way), rest))

        levels: Iterable[Iterable[Entry]] = (
            _search(it.child(way), segments) for it in directories[:1]
        )
        if len(directories) > 1:
            levels = threads.map_ordered(search, directories, base.mount.overlap)
        found = (entry for level in levels for entry in level)
        if last:
            yield from found
            return
        directories = [base.at(entry.path) for entry in found if entry.is_dir]
        segments = segments[1:]


def _search(directory: Location, segments: Sequence[str]) -> Iterator[Entry]:
    """Give the matches of the first segment, or of all of them if the first is `**`."""
    first, prefix = segments[0], directory.prefix
    magic = _MAGIC.search(first)
    if magic is None:
        yield from filter(None, [walk.look(directory.child(first))])
        return
    try:
        if first == "**":
            for entry in walk.descendants(directory):
                if _path_matches(entry.path[len(prefix) :].removesuffix("/").split("/"), segments):
                    yield entry
        else:
            for entry in walk.children(directory, first[: magic.start()]):
                if fnmatch.fnmatchcase(entry.path[len(prefix) :].removesuffix("/"), first):
                    yield entry
    except OSError as error:
        # A missing store is an error, and so is a directory that vanishes deeper down.
        absent = error.errno in walk.ABSENT and error.filename == directory.shown
        if not (absent and _store_exists(directory)):
            raise


def _store_exists(location: Location) -> bool:
    try:
        location.mount.filesystem.stat("")
    except FileNotFoundError:
        return False
    except PermissionError:
        pass
    return True


def _path_matches(names: Sequence[str], segments: Sequence[str]) -> bool:
    """Track how many names each run of segments can use up, so that `**` never backtracks."""
    used = {0}
    for index, segment in enumerate(segments):
        if not used:
            break
        if segment == "**":
            at_least = min(used) + (index == len(segments) - 1)
            used = set(range(at_least, len(names) + 1))
        else:
            used = {
                n + 1 for n in used if n < len(names) and fnmatch.fnmatchcase(names[n], segment)
            }
    return len(names) in used
