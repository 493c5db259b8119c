"""`local_path` for writing: a private folder, whose files are published if the block succeeds."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import pathlib
import shutil
import stat
import tempfile
from typing import Any, NamedTuple

from xxhash import xxh3_128

from modfs.errors import os_error
from modfs.files import held_back, local_paths, revising, unclosed
from modfs.files.endings import Opened, is_an_end, is_quiet
from modfs.files.transaction import Transaction
from modfs.files.writable import WritableFile
from modfs.host import forks, threads
from modfs.host import uri as uris
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Attributes, Entry, WriteOptions
from modfs.storage import caching, verify


class _Original(NamedTuple):
    entry: Entry
    digest: bytes
    """Of the local copy, before the block. Its times could miss a store to a mapped page."""
    mode: int


class Draft:
    """Names are relative to the directory. A single file has the name `""`."""

    def __init__(self, host: Host, location: Location, revises: bool) -> None:
        self._host, self._location, self._revises = host, location, revises
        self._generation: int | None = None

    def __enter__(self) -> pathlib.Path:
        if self._generation is not None:
            raise ValueError("The local path is already in use")
        location = self._location
        revising.require_writable(location)
        self._is_directory = location.path[-1:] in ("", "/") or location.uri.endswith("/")
        if local_paths.is_directory(location, self._revises) and not self._is_directory:
            if not self._revises:
                message = "It is a directory: end the URI with / to write into it"
                raise location.explain(os_error(errno.EISDIR, message))
            self._is_directory = True
        is_local = location.mount.scheme == uris.LOCAL_SCHEME
        self._cache = None if is_local else caching.through_cache(self._host, location)[1]
        self._directories: dict[str, Entry] = {}
        self._path = pathlib.Path(tempfile.mkdtemp(prefix="modfs-"), local_paths.name_of(location))
        try:
            self._originals = self._prepare()
        except BaseException:
            self._remove_folder()
            raise
        self._generation, self._opened, self._site = (
            forks.generation,
            Opened(),
            unclosed.call_site(),
        )
        unclosed.watch(self)
        return self._path

    def __del__(self) -> None:
        if self._give_up():
            self._warn()

    def _give_up(self) -> bool:
        is_ours, self._generation = self._generation == forks.generation, None
        return is_ours

    def _warn(self) -> None:
        cause = f"The block of {self._location.shown} was never left, so nothing was published"
        unclosed.warn(f"{cause}. What was written is kept in {self._path}", self._site)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:  # `ExitStack.close` in a `finally` clause tells of none.
            self._close_under(self._opened.failure())
        else:
            self._end(error)

    def _close_under(self, error: BaseException | None) -> None:
        self._end(error)
        if error is not None:
            error.add_note(f"{self._location.shown} was not published, since this was in flight")
            raise error

    def _end(self, error: BaseException | None) -> None:
        if not self._give_up():
            return
        if error is None or is_an_end(error):
            try:
                self._publish()
            except BaseException as failure:
                self._say_where(failure)
                raise
            finally:
                if self._cache is not None:  # The next `local_path` reads through it.
                    self._cache.on_change(self._location.path)
        self._remove_folder()
        if error is not None and is_quiet(error):
            cause = f"{self._location.shown} was cut short by {type(error).__name__}"
            unclosed.warn(f"{cause}, so it is discarded: leave the block first", self._site)

    def _prepare(self) -> dict[str, _Original]:
        self._path.touch()
        self._usual_mode = _mode_of(self._path)
        self._path.unlink()
        if not self._revises:
            if self._is_directory:
                self._path.mkdir()
            return {}
        if self._is_directory:
            note = self._directories.__setitem__
            return dict(local_paths.copy_tree(self._location, self._path, self._bring, note))
        return {"": self._bring(self._location, self._path)}

    def _bring(self, location: Location, target: pathlib.Path) -> _Original:
        with target.open("xb") as file:
            entry = revising.download(self._host, location.uri, file)
        if entry.attributes and entry.attributes.mode is not None:
            target.chmod(entry.attributes.mode | stat.S_IRUSR | stat.S_IWUSR)
        return _Original(entry, _digest_of(target), _mode_of(target))

    def _publish(self) -> None:
        files, directories = self._written()
        originals, mount = self._originals, self._location.mount
        changed = [name for name in files if self._is_changed(name)]
        if swapped := (originals.keys() & directories) | (self._directories.keys() & files):
            message = "A file and a directory cannot take each other's place: use another name"
            raise self._at(min(swapped)).explain(os_error(errno.EEXIST, message))
        gone = self._directories.keys() - directories
        # What a link leads to is not the block's to remove.
        links = {name for name in gone if self._directories[name].link is not None}
        removed = _outside(links, originals.keys() - files)
        width = mount.width(caching.FILES_AT_ONCE)
        with Transaction(self._host) as transaction:
            opened = (
                (name, transaction._hold(self._at(name), self._options(name))) for name in changed
            )
            for _ in threads.map_ordered(self._stage, opened, width):
                pass
            if self._revises:
                for _ in threads.map_ordered(self._require_unchanged, [*changed, *removed], width):
                    pass
        for name in removed:
            self._delete(name)
        for name in reversed(_outside(links, gone)):
            self._remove_directory(name)
        holding = {str(parent) for name in files for parent in pathlib.PurePath(name).parents}
        for name in directories:
            if (name or ".") not in holding and mount.can("makedirs"):
                mount.filesystem.makedirs(self._at(name).path)

    def _written(self) -> tuple[list[str], list[str]]:
        """Give the names of the files and of the directories."""
        path, location = self._path, self._location
        # Such as the log of a database that is still open, which holds its last commits.
        beside = [it.name for it in path.parent.iterdir() if it != path and it.lstat().st_size]
        if beside:
            message = (
                f"{min(beside)} was written beside it, and would be lost: "
                "close the file inside the block, or ask for a directory"
            )
            raise location.explain(os_error(errno.EBUSY, message))
        if name := held_back.unfinished_below(path.parent):
            message = f"{name} is still open, so its end may be missing: close it inside the block"
            raise location.explain(os_error(errno.EBUSY, message))
        if not path.exists():
            raise location.explain(os_error(errno.ENOENT, "The block left nothing at its path"))
        if path.is_dir() != self._is_directory:
            message = "A URI that ends in / takes a directory, and any other a file"
            raise location.explain(
                os_error(errno.EISDIR if path.is_dir() else errno.ENOTDIR, message)
            )
        if not self._is_directory:
            return [""], []
        found = dict(caching.files_below(self._host.locate(path)))
        for name, entry in found.items():
            if entry.special:
                raise self._at(name).explain(os_error(errno.ESPIPE, "It is not a regular file"))
        directories = {name for name, entry in found.items() if entry.is_dir}
        return sorted(found.keys() - directories), ["", *sorted(directories)]

    def _is_changed(self, name: str) -> bool:
        original, path = self._originals.get(name), self._path / name
        return (
            original is None
            or (original.entry.size, original.mode) != (path.stat().st_size, _mode_of(path))
            or original.digest != _digest_of(path)
        )

    def _at(self, name: str) -> Location:
        return self._location.child(name) if name else self._location

    def _entry(self, name: str) -> Entry | None:
        return self._originals[name].entry if name in self._originals else None

    def _options(self, name: str) -> WriteOptions:
        options = WriteOptions()
        if self._revises:
            options = revising.options_for(self._at(name), self._entry(name))
        before = self._originals[name].mode if name in self._originals else self._usual_mode
        if (mode := _mode_of(self._path / name)) == before:
            return options
        return options._replace(attributes=(options.attributes or Attributes())._replace(mode=mode))

    def _require_unchanged(self, name: str) -> None:
        revising.require_unchanged(self._at(name), self._entry(name))

    def _stage(self, opened: tuple[str, WritableFile]) -> None:
        name, file = opened
        with (self._path / name).open("rb") as source:
            before = _state_of(self._path / name)
            shutil.copyfileobj(source, file, verify.chunk_size(self._location.mount))
        if _state_of(self._path / name) != before:
            raise self._at(name).explain(os_error(errno.EBUSY, "It is still being written"))
        file.commit()

    def _delete(self, name: str) -> None:
        location, version = self._at(name), self._originals[name].entry.version
        try:
            with contextlib.suppress(FileNotFoundError):
                if version is not None and location.mount.can("delete_version"):
                    location.mount.filesystem.delete_version(location.path, version)
                else:
                    location.mount.filesystem.delete(location.path)
        except OSError as error:
            raise location.explain(error) from None

    def _remove_directory(self, name: str) -> None:
        """One stays if someone else has put a file into it."""
        location, is_link = self._at(name), self._directories[name].link is not None
        filesystem = location.mount.filesystem
        try:
            (filesystem.delete if is_link else filesystem.rmdir)(location.path)
        except OSError as error:
            if location.explain(error).errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise

    def _say_where(self, failure: BaseException) -> None:
        if not any(self._path.parent.iterdir()):
            self._remove_folder()
            return
        kept = f"What was written is kept in {self._path}"
        self._location.explain(failure)
        if isinstance(failure, OSError) and failure.strerror:
            failure.strerror = f"{failure.strerror}. {kept}"
            failure.args = (failure.errno, failure.strerror)
        else:
            failure.add_note(kept)

    def _remove_folder(self) -> None:
        shutil.rmtree(self._path.parent, ignore_errors=True)


def _outside(folders: set[str], names: set[str]) -> list[str]:
    return sorted(it for it in names if folders.isdisjoint(map(str, pathlib.PurePath(it).parents)))


def _digest_of(path: pathlib.Path) -> bytes:
    algorithm: Any = xxh3_128
    with path.open("rb") as file:
        return bytes(hashlib.file_digest(file, algorithm).digest())


def _mode_of(path: pathlib.Path) -> int:
    return path.stat().st_mode & 0o777


def _state_of(path: pathlib.Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
