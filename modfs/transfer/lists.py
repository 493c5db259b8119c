"""A list of the names to transfer, which are then looked up one by one instead of listed."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from modfs.errors import ModfsError
from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import Entry
from modfs.toolkit.paths import lineage, parent_prefix

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')


class ListError(ModfsError, ValueError):
    """A list of names makes no sense."""


def lines_in(content: bytes) -> list[bytes]:
    """Give the lines of a text file, as any editor saves it, in UTF-8."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16").encode()
    if b"\0" in content:
        raise ValueError("it holds zero bytes")
    # Where lines end in a line feed, a carriage return is a character: macOS has `Icon\r` files.
    ending = rb"\r?\n|\r\Z" if b"\n" in content else rb"\r(?!\])"
    return re.split(ending, content.removeprefix(codecs.BOM_UTF8))


def names_in(content: bytes) -> list[str]:
    """Names that end in NUL are exact. Lines may be the cells of a spreadsheet's one column."""
    is_exact = b"\0" in content and content[:2] not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    pieces = content.split(b"\0") if is_exact else filter(bytes.strip, lines_in(content))
    names = [piece.decode(errors="surrogateescape") for piece in pieces if piece]
    if is_exact:
        return names
    for separator in ",;\t":
        if all(name.endswith(separator) for name in names):  # Further columns, all empty.
            names = list(filter(None, (name.rstrip(separator) for name in names)))
    cells = ((name, _QUOTED_CELL.fullmatch(name)) for name in names)
    return [cell[1].replace('""', '"') if cell else name for name, cell in cells]


class NameList:
    """A directory stands for all that it holds, unless the list names something inside it."""

    def __init__(self, names: Iterable[str], *, must_exist: bool = True) -> None:
        self.must_exist = must_exist
        self._children: defaultdict[str, dict[str, None]] = defaultdict(dict, {"": {}})
        has_root = False
        for given in names:
            if given.startswith("/") or ".." in given.split("/"):
                raise ListError(f"The list names '{given}'; write names relative to the source")
            name = re.sub(r"\A(?:\./+)*(?:\.\Z)?", "", given).removesuffix("/")
            has_root |= bool(given) and not name
            for each in (*lineage(name), name) if name else ():
                self._children[parent_prefix(each)][each] = None
        if has_root and not self._children[""]:
            del self._children[""]

    def children(self, directory: str) -> Iterable[str] | None:
        """Give the whole names of those that count, or None if all do."""
        return self._children.get(directory)

    def names_below(self, name: str) -> Iterator[str]:
        pending = [name]
        while pending:
            if inner := self._children.get(name := pending.pop()):
                pending += inner
            else:
                yield name


class Picker:
    """Stands in for the listing of each directory of which only some names count."""

    def __init__(self, names: NameList, mount: Mount, prefix: str, *, is_source: bool) -> None:
        self._names = names
        self._mount = mount
        self._prefix = prefix
        self._is_source = is_source
        self.failures: deque[tuple[str, OSError]] = deque()
        """Of the names in a source."""

    def __call__(self, directory: str) -> list[Entry] | None:
        if (children := self._names.children(directory[len(self._prefix) :])) is None:
            return None
        # On a disk, a name that others pass through is a directory and nothing else.
        names = [it for it in children if self._mount.is_flat or f"{it}/" not in children]
        found = map_ordered(self._look, names, min(self._mount.overlap, len(names)))
        return list({entry.path: entry for entry in found if entry is not None}.values())

    def _look(self, name: str) -> Entry | None:
        path, is_passed_through = self._prefix + name, name.endswith("/")
        if is_passed_through and self._mount.is_flat:
            return Entry(path, is_dir=True)
        try:
            if is_passed_through and self._is_source:
                return self._mount.filesystem.stat(path)._replace(link=None)
            return self._mount.filesystem.stat(path.removesuffix("/"))
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
            if not (self._is_source or is_absent):
                raise
            if self._is_source and (self._names.must_exist or not is_absent):
                for each in self._names.names_below(name):
                    reason = (error.strerror or str(error)) + _likely_cause(each) * is_absent
                    self.failures.append((each, OSError(error.errno, reason)))
            return None


def _likely_cause(name: str) -> str:
    """Any of these may be part of a real name, so none is put right unasked."""
    if name != name.strip():
        return ". The list has a space before or after this name"
    if "\\" in name:
        return ". Write / between a name's parts"
    if re.search(r"[\udc80-\udcff]", name):
        return ". Save the list as UTF-8"
    return ". Keep only the column of names in the list" * any(it in name for it in ",;\t")
