"""The errors of `os`, for a server with directories that refuses vaguely, or not at all."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable, Iterable, Iterator

from modfs.plugin import Entry, marks, os_error
from modfs.toolkit.paths import as_prefix, parent_prefix


def check_move(source: str, target: str, is_dir: bool, replaces_dir: bool | None) -> None:
    """Refuse as `os.replace` does. `replaces_dir` is None if nothing is at `target`."""
    # A server on top of an object store would move the files one by one.
    if is_dir and target.startswith(as_prefix(source)):
        raise os_error(errno.EINVAL, "A directory cannot move into itself")
    if replaces_dir not in (None, is_dir):
        raise os_error(errno.ENOTDIR if is_dir else errno.EISDIR)


class Directories:
    """Looks at a store through a plugin's own `stat` and `list_dir`."""

    def __init__(
        self, stat: Callable[[str], Entry], list_dir: Callable[[str], Iterable[Entry]]
    ) -> None:
        self._stat = stat
        self._list_dir = list_dir

    def find(self, path: str) -> Entry | None:
        try:
            return self._stat(path)
        except FileNotFoundError:
            return None

    def require_file(self, path: str) -> Entry:
        entry = self._stat(path)
        if entry.is_dir:
            raise os_error(errno.EISDIR)
        return entry

    def require_parent(self, path: str) -> None:
        if not self._stat(parent_prefix(path).removesuffix("/")).is_dir:
            raise os_error(errno.ENOTDIR)

    def require_free(self, path: str) -> None:
        if self.find(path) is not None:
            raise os_error(errno.EEXIST)

    def require_empty(self, path: str) -> None:
        """Many servers remove or replace a directory with all that it holds."""
        if any(True for _ in self._list_dir(as_prefix(path))):
            raise os_error(errno.ENOTEMPTY)

    def check_rename(self, source: str, target: str) -> tuple[Entry, Entry | None]:
        """Raise what `os.replace` would, or give what moves and what it replaces."""
        moved, replaced = self._stat(source), self.find(target)
        check_move(source, target, moved.is_dir, None if replaced is None else replaced.is_dir)
        if replaced is not None and replaced.is_dir and source != target:
            self.require_empty(target)
        if replaced is None and parent_prefix(source) != parent_prefix(target):
            self.require_parent(target)  # Apache would answer 500, which is retried.
        return moved, replaced

    @contextlib.contextmanager
    def creating(self, path: str, *, directory: bool = False) -> Iterator[None]:
        """If the server refuses inside the block, raise the reason that a disk would give."""
        try:
            yield
        except OSError as refusal:
            # Whoever may not look learns nothing more, and a server in trouble is not asked.
            if not marks(refusal).passing:
                with contextlib.suppress(PermissionError):
                    self.require_parent(path)
                    if (found := self.find(path)) and (directory or found.is_dir):
                        raise os_error(errno.EEXIST if directory else errno.EISDIR) from None
            raise

    @contextlib.contextmanager
    def renaming(self, moved: Entry, target: str) -> Iterator[None]:
        """Take a rename whose reply was lost for done if it is seen to be."""
        try:
            yield
        except OSError as refusal:
            if self.find(moved.path) is None:
                arrived = self.find(target)
                is_alike = arrived and (arrived.is_dir, arrived.size) == (moved.is_dir, moved.size)
                if is_alike and not isinstance(refusal, FileNotFoundError):
                    return
            raise
