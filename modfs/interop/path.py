"""`modfs.Path`: pathlib's interface on every scheme."""

from __future__ import annotations

import errno
import glob
import os
import pathlib
import posixpath
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal, Self

from pathlib_abc import ReadablePath, WritablePath

from modfs.errors import UnsupportedOperationError, os_error
from modfs.filesystem import default_filesystem
from modfs.host.location import Location
from modfs.interop.pure_path import Pattern, PurePath, parse, pattern_text
from modfs.plugin import Entry
from modfs.storage import walk


class PathInfo:
    """What kind of thing a path is. A listing fills it in; otherwise the first question does."""

    def __init__(self, uri: str, entry: Entry | None = None) -> None:
        self._uri = uri
        self._found, self._is_known = entry, entry is not None or "\0" in uri

    @property
    def _entry(self) -> Entry | None:
        # Before Python 3.12, `cached_property` holds one lock for all paths, even across a fork.
        if not self._is_known:
            self._found, self._is_known = walk.look(_locate(self._uri)), True
        return self._found

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        if follow_symlinks and self._entry and self._entry.special and self.is_symlink():
            return os.path.exists(self._uri)  # It may lead nowhere, or to a device.
        return self._entry is not None

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        is_dir = bool(self._entry and self._entry.is_dir)
        return is_dir and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        is_file = bool(self._entry and not (self._entry.is_dir or self._entry.special))
        return is_file and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return self._entry is not None and self._entry.link is not None


class Path(PurePath, ReadablePath, WritablePath):  # type: ignore[misc]
    """A URI or a local path, served by the default `ModularFileSystem`."""

    _info: PathInfo | None = None

    @classmethod
    def cwd(cls) -> Self:
        return cls(os.getcwd())

    @classmethod
    def home(cls) -> Self:
        return cls(pathlib.Path.home())

    @classmethod
    def from_uri(cls, uri: str) -> Self:
        path = cls(re.sub(r"^file:/(?!/)", "file:///", uri))
        if not path.is_absolute() or uri.startswith("/"):
            raise ValueError(f"{path!r} is no absolute URI")
        return path

    def absolute(self) -> Self:
        return self if self._anchor else self.with_segments(os.getcwd(), self)

    def resolve(self, strict: bool = False) -> Self:
        """Resolve a local path. A URI is literal, so it stays as it is."""
        if not self._is_uri:
            return self.with_segments(os.path.realpath(self, strict=strict))
        if strict:
            self.stat()
        return self

    def expanduser(self) -> Self:
        return self if self._anchor else self.with_segments(pathlib.Path(self).expanduser())

    # Asking. Only `info` remembers.

    @property
    def info(self) -> PathInfo:
        self._info = self._info or PathInfo(self._text)
        return self._info

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return PathInfo(self._text).exists(follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return PathInfo(self._text).is_dir(follow_symlinks=follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return PathInfo(self._text).is_file(follow_symlinks=follow_symlinks)

    def is_symlink(self) -> bool:
        return PathInfo(self._text).is_symlink()

    def is_fifo(self) -> bool:
        return not self._is_uri and pathlib.Path(self).is_fifo()

    def is_socket(self) -> bool:
        return not self._is_uri and pathlib.Path(self).is_socket()

    def is_block_device(self) -> bool:
        return not self._is_uri and pathlib.Path(self).is_block_device()

    def is_char_device(self) -> bool:
        return not self._is_uri and pathlib.Path(self).is_char_device()

    def is_junction(self) -> bool:
        return False

    def is_mount(self) -> bool:
        """The root of a bucket or a server counts as one."""
        return not self._names and self.exists() if self._is_uri else os.path.ismount(self)

    def lstat(self) -> os.stat_result:
        return self.stat(follow_symlinks=False)

    def owner(self, *, follow_symlinks: bool = True) -> str:
        import pwd

        status = os.stat(self._on_disk("owner"), follow_symlinks=follow_symlinks)
        return pwd.getpwuid(status.st_uid).pw_name

    def group(self, *, follow_symlinks: bool = True) -> str:
        import grp

        status = os.stat(self._on_disk("group"), follow_symlinks=follow_symlinks)
        return grp.getgrgid(status.st_gid).gr_name

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        """On a store, only the kind, size and times mean anything."""
        if not self._is_uri:
            return os.stat(self, follow_symlinks=follow_symlinks)
        entry = default_filesystem().stat(self._text)
        mode = stat.S_IFDIR | 0o755 if entry.is_dir else stat.S_IFREG | 0o644
        if entry.link is not None and not follow_symlinks:
            mode, entry = stat.S_IFLNK | 0o777, entry._replace(size=len(os.fsencode(entry.link)))
        nanoseconds = entry.mtime_ns or 0
        times = {f"st_{kind}time": nanoseconds / 1e9 for kind in "amc"}
        exact_times = {f"{name}_ns": nanoseconds for name in times}
        fields = (mode, 0, 0, 1, 0, 0, entry.size, *[nanoseconds // 10**9] * 3)
        return os.stat_result(fields, times | exact_times)

    def samefile(self, other_path: str | os.PathLike[str]) -> bool:
        paths = self, self.with_segments(other_path)
        if not any(path._is_uri for path in paths):
            return os.path.samefile(*paths)
        return self._place() == paths[1]._place()

    def _place(self) -> tuple[str, str]:
        self.stat()
        location = _locate(self._text)
        return location.mount.filesystem.locate(location.path)

    def readlink(self) -> Self:
        text = default_filesystem().stat(self._text).link
        if text is None:
            raise _locate(self._text).explain(os_error(errno.EINVAL, "Not a symbolic link"))
        return self.with_segments(text)

    def iterdir(self) -> Iterator[Self]:
        for entry in default_filesystem().scandir(self._text):
            child = self._of(self._anchor, (*self._names, entry.name.strip("/")))
            child._info = PathInfo(child._text, entry)
            yield child

    def glob(
        self,
        pattern: Pattern,
        *,
        case_sensitive: bool | None = None,
        recurse_symlinks: bool = False,
    ) -> Iterator[Self]:
        """As in Python 3.13, a final `**` gives files too, and the directory where it starts."""
        if recurse_symlinks:
            raise UnsupportedOperationError(
                "** never enters a link: use walk(follow_symlinks=True)"
            )
        pattern = pattern_text(pattern)
        anchor, segments = parse(pattern)
        if case_sensitive is False:
            segments = tuple(map(_in_any_case, segments))
        if anchor:
            raise NotImplementedError("Non-relative patterns are unsupported")
        if not segments:
            raise ValueError(f"Unacceptable pattern: {pattern!r}")
        found = self._matches("/".join(segments) + "/" * pattern.endswith("/"))
        if segments[-1] == "**":
            while segments[-1:] == ("**",):
                segments = segments[:-1]
            if segments:
                found |= self._matches("/".join(segments) + "/")
            elif found or self.is_dir():
                found.add(self)
        return iter(sorted(found))

    def _matches(self, pattern: str) -> set[Self]:
        base = self._anchor + "".join(f"{glob.escape(name)}/" for name in self._names)
        return set(map(self.with_segments, default_filesystem().glob((base or "./") + pattern)))

    def rglob(self, pattern: Pattern, **options: Any) -> Iterator[Self]:
        return self.glob(posixpath.join("**", pattern_text(pattern)), **options)

    def walk(
        self,
        top_down: bool = True,
        on_error: Callable[[OSError], object] | None = None,
        follow_symlinks: bool = False,
    ) -> Iterator[tuple[Self, list[str], list[str]]]:
        """Without `on_error`, a directory that cannot be listed raises."""
        levels = default_filesystem().walk(self._text, top_down, on_error, follow_symlinks)
        for folder, dirs, files in levels:
            yield self.with_segments(folder), dirs, files

    # Content

    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *,
        readahead: int | None = None,
        compression: str | None = None,
    ) -> Any:
        arguments = self._text, mode, buffering, encoding, errors, newline
        return default_filesystem().open(*arguments, readahead=readahead, compression=compression)

    def local_path(
        self, mode: Literal["r", "w", "r+"] = "r", *, directory: bool = False
    ) -> AbstractContextManager[pathlib.Path]:
        """A path has no final slash, so `directory` says that one is to be written."""
        text = self._text.removesuffix("/") + "/" if directory else self._text
        return default_filesystem().local_path(text, mode)

    def __open_reader__(self) -> Any:
        return self.open("rb")

    def __open_writer__(self, mode: str) -> Any:
        return self.open(f"{mode}b")

    def read_bytes(self) -> bytes:
        return default_filesystem().read_bytes(self._text)

    def read_text(
        self, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> str:
        return default_filesystem().read_text(self._text, encoding or "utf-8", errors, newline)

    def write_bytes(self, data: bytes | bytearray | memoryview) -> int:
        return default_filesystem().write_bytes(self._text, data)

    def write_text(
        self,
        data: str,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> int:
        if not isinstance(data, str):
            raise TypeError(f"data must be str, not {type(data).__name__}")
        with self.open("w", -1, encoding, errors, newline) as file:
            return int(file.write(data))

    # Changing names

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        """Create an empty file. On a store, one that exists keeps its time."""
        if not self._is_uri:
            if not self.parent.exists():
                self.parent.mkdir(parents=True, exist_ok=True)
            self._local().touch(mode, exist_ok)
        elif not (exist_ok and self.exists()):
            exclusive = "exclusive_write" in _locate(self._text).mount.features or not exist_ok
            try:
                default_filesystem().open_writable(self._text, exclusive=exclusive).close()
            except FileExistsError:
                if not exist_ok:
                    raise

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        """`mode` counts only for a local path."""
        if not self._is_uri:
            self._local().mkdir(mode, parents, exist_ok)
            return
        try:
            default_filesystem().mkdir(self._text)
        except FileNotFoundError:
            if not parents:
                raise
            default_filesystem().makedirs(self._text)
        except FileExistsError:
            if not (exist_ok and self.is_dir()):
                raise

    def rmdir(self) -> None:
        default_filesystem().rmdir(self._text)

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            default_filesystem().remove(self._text)
        except FileNotFoundError:
            if not missing_ok:
                raise

    def symlink_to(self, target: str | os.PathLike[str], target_is_directory: bool = False) -> None:
        location = _locate(self._text)
        try:
            if self.exists(follow_symlinks=False):
                raise os_error(errno.EEXIST)
            location.mount.filesystem.make_link(location.path, os.fspath(target))
        except OSError as error:
            raise location.explain(error) from None

    def hardlink_to(self, target: str | os.PathLike[str]) -> None:
        os.link(self.with_segments(target)._on_disk("hardlink_to"), self._on_disk("hardlink_to"))

    def chmod(self, mode: int, *, follow_symlinks: bool = True) -> None:
        self._on_disk("chmod").chmod(mode, follow_symlinks=follow_symlinks)

    def lchmod(self, mode: int) -> None:
        self.chmod(mode, follow_symlinks=False)

    def replace(self, target: str | os.PathLike[str]) -> Self:
        """Give a file or directory another name, on any scheme."""
        renamed = self.with_segments(target)
        default_filesystem().rename(self._text, renamed._text)
        return renamed

    rename = move = replace

    def move_into(self, target_dir: str | os.PathLike[str]) -> Self:
        return self.move(self._inside(target_dir))

    def copy(self, target: str | os.PathLike[str]) -> Self:
        """Copy a file or directory to the name `target`. Only a file may be there already."""
        copied = self.with_segments(target)
        if copied.is_dir():
            code = errno.EEXIST if self.is_dir() else errno.EISDIR
            raise _locate(copied._text).explain(os_error(code))
        default_filesystem().copy(self._text, copied._text, recursive=True)
        return copied

    def copy_into(self, target_dir: str | os.PathLike[str]) -> Self:
        return self.copy(self._inside(target_dir))

    def _local(self) -> pathlib.Path:
        """Going by the host refuses `s3:/bucket`, which pathlib would take for a folder."""
        return pathlib.Path("/" + _locate(self._text).path)

    def _on_disk(self, method: str) -> pathlib.Path:
        if self._is_uri:
            raise UnsupportedOperationError(f"{method} needs a local path, and {self!r} is none")
        return self._local()

    def _inside(self, directory: str | os.PathLike[str]) -> Self:
        if self.name in ("", ".", ".."):
            raise ValueError(f"{self!r} has no name to keep")
        return self.with_segments(directory, self._of("", (self.name,)))


def _in_any_case(segment: str) -> str:
    def widened(term: re.Match[str]) -> str:
        if members := term["members"]:
            # A `-` between the two spellings would make a range.
            letters = "".join(re.findall(r"[^\W\d_]-[^\W\d_]|[^\W\d_]", members)).swapcase()
            body, dash = (members[:-1], "-") if members.endswith("-") else (members, "")
            return f"[{term['negated']}{body}{letters}{dash}]"
        other = term[0].swapcase()
        return f"[{term[0]}{other}]" if len(other) == 1 and other != term[0] else term[0]

    return re.sub(r"\[(?P<negated>!?)(?P<members>\]?[^\]]*)\]|.", widened, segment, flags=re.S)


def _locate(uri: str) -> Location:
    return default_filesystem().host.locate(uri)
