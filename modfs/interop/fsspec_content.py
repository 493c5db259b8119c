"""The part of the fsspec adapter that reads, writes and removes."""

from __future__ import annotations

import contextlib
import errno
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.utils import read_block

from modfs.errors import UnsupportedOperationError, os_error
from modfs.files.random_access import RandomAccessFile
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.interop.fsspec_files import CachedReader, Deferred, Reader, TextWriter, Writer
from modfs.interop.fsspec_keywords import LABELS, Labels, labels_from, refuse
from modfs.interop.fsspec_queries import Queries, overlapped
from modfs.storage import remove, walk


class Content(Queries):
    _reader_class = Reader
    _cached_reader_class = CachedReader
    _writer_class = Writer

    def _labels(self, options: Mapping[str, Any]) -> Labels:
        return labels_from(options)

    @property
    def _holds_whole_writes(self) -> bool:
        """Whether `pipe` and `put` now wait for a transaction's end, as opened files do."""
        return bool(self._intrans)

    def _open_whole(self, path: Any, mode: str, **options: Any) -> Any:
        autocommit = None if self._holds_whole_writes else True
        return self.open(path, mode, autocommit=autocommit, **options)

    # Files

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        autocommit: bool | None = None,
        **options: Any,
    ) -> Any:
        """fsspec's own `open` never closes the file beneath a compressor."""
        name = self._name(path)
        compress = compr[get_compression(name, compression)] if compression else None
        binary_mode = mode.replace("t", "").replace("b", "") + "b"
        file: Any
        pending = None
        if binary_mode == "rb":
            file = self._open_reader(name, block_size, cache_options, **options)
            file = compress(file, mode="r") if compress else file
        else:
            uri, labels = self._uri(name), self._labels(options)
            if compress and "+" in mode:
                raise UnsupportedOperationError("A compressed file is read or written, not both")
            # fsspec promises this error at the open, and a store only gives it at the close.
            if "x" in mode and self._modfs.exists(uri):
                raise self._error(errno.EEXIST, uri)
            if self._intrans if autocommit is None else not autocommit:
                pending = Deferred(self._modfs, uri, binary_mode, labels)
                self.transaction.files.append(pending)
            file = pending.file if pending else self._open_writable(uri, binary_mode, labels)
            if "+" not in mode:
                file = self._writer_class(self, name, file, compress)
                file.blocksize = block_size or file.blocksize
                file._pending = pending if autocommit is not None else None
        if "b" not in mode:
            wrapper = io.TextIOWrapper if binary_mode == "rb" else TextWriter
            file = wrapper(file, encoding or "utf-8", errors, newline)
        if pending:
            pending.face = file
        return file

    def _open(self, path: Any, mode: str = "rb", **options: Any) -> Any:
        """fsspec's caching filesystems call this in place of `open`."""
        return self.open(path, mode, **options)

    def _open_reader(
        self,
        name: str,
        block_size: Any,
        cache_options: Any,
        cache_type: str | None = None,
        version_id: str | None = None,
        **options: Any,
    ) -> Any:
        refuse({key: value for key, value in options.items() if key not in LABELS})
        block_size = None if block_size == "default" else block_size
        file = self._open_random(name, version_id)
        size = options.get("size")
        if cache_type in (None, "readahead") and (size is None or size == file.size):
            return self._reader_class(self, name, file, 0, block_size)
        caching = {
            "block_size": block_size,
            "cache_type": cache_type or "readahead",
            "size": size,
            "cache_options": cache_options,
        }
        return self._cached_reader_class(self, name, file, 0, caching)

    def _open_random(self, path: Any, version_id: str | None) -> RandomAccessFile:
        uri, version_id = self._stored(path, version_id)
        return self._modfs.open_random(uri, version_id=version_id)

    def _open_writable(self, uri: str, mode: str, labels: Labels) -> Any:
        return self._modfs.open(uri, mode, **labels)

    # Whole files and ranges

    def cat_file(
        self,
        path: Any,
        start: int | None = None,
        end: int | None = None,
        version_id: str | None = None,
        **options: Any,
    ) -> bytes:
        refuse(options)
        if start or end is not None:
            return self._read_slices(path, version_id, [slice(start, end)])[0]
        uri, version_id = self._stored(path, version_id)
        return self._modfs.read_bytes(uri, version_id=version_id)

    def cat(
        self, path: Any, recursive: bool = False, on_error: str = "raise", **options: Any
    ) -> Any:
        if path in ([], ()):
            return {}
        names = self.expand_path(path, recursive, options.pop("maxdepth", None))
        if not isinstance(path, list | tuple | set) and names == [self._name(path)]:
            return self.cat_file(names[0], **options)
        named, results = () if recursive else set(self._names(path)), {}
        for name, result in self._read_all(names, options).items():
            if not isinstance(result, Exception):
                results[name] = result
            elif on_error == "omit" or (name not in named and self._is_directory(name, result)):
                continue
            elif on_error == "return":
                results[name] = result
            else:
                raise result
        return results

    def _is_directory(self, name: str, result: object) -> bool:
        return isinstance(result, IsADirectoryError | FileNotFoundError) and self.isdir(name)

    def _read_all(self, names: list[str], options: dict[str, Any]) -> dict[str, Any]:
        def read(name: str) -> bytes | OSError:
            try:
                return self.cat_file(name, **options)
            except OSError as error:
                return error

        if options:
            return dict(zip(names, overlapped(read, names), strict=True))
        stored = {name: self._stored(name) for name in names}
        current = {name: uri for name, (uri, version) in stored.items() if version is None}
        old = [name for name in names if name not in current]
        batched = (data for _, data in self._modfs.read_many(current.values(), errors="yield"))
        found = dict(zip([*current, *old], [*batched, *overlapped(read, old)], strict=True))
        return {name: found[name] for name in names}

    def cat_ranges(
        self,
        paths: Sequence[Any],
        starts: Any,
        ends: Any,
        max_gap: int | None = None,
        on_error: str = "return",
        version_id: str | None = None,
        **options: Any,
    ) -> list[Any]:
        """Read the ranges of each file together, and from one version of it."""
        refuse(options)
        starts, ends = (
            x if isinstance(x, list | tuple) else [x] * len(paths) for x in (starts, ends)
        )
        wanted: dict[str, dict[int, slice]] = defaultdict(dict)
        for index, (path, start, end) in enumerate(zip(paths, starts, ends, strict=True)):
            wanted[self._name(path)][index] = slice(start, end)

        def read(name: str) -> dict[int, bytes | OSError]:
            slices = wanted[name]
            try:
                blocks = self._read_slices(name, version_id, list(slices.values()))
            except OSError as error:
                if on_error != "return":
                    raise
                return dict.fromkeys(slices, error)
            return dict(zip(slices, blocks, strict=True))

        results = {i: block for found in overlapped(read, wanted) for i, block in found.items()}
        return [results[index] for index in range(len(paths))]

    def _read_slices(
        self, path: Any, version_id: str | None, slices: Sequence[slice]
    ) -> list[bytes]:
        with self._open_random(path, version_id) as file:
            spans = [range(file.size)[each] for each in slices]
            return file.read_ranges([(span.start, len(span)) for span in spans])

    def read_block(
        self, fn: Any, offset: int, length: int | None, delimiter: bytes | None = None
    ) -> bytes:
        with self.open(fn) as file:
            rest = max(0, file.size - offset)
            length = rest if length is None else min(length, rest)
            return bytes(read_block(file, offset, length, delimiter)) if rest else b""

    def pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **options: Any) -> None:
        if mode == "overwrite" and not self._holds_whole_writes:
            self._modfs.write_bytes(self._uri(path), value, **self._labels(options))
            return
        with self._open_whole(path, writing_mode(mode), **options) as file:
            file.write(value)

    def pipe(
        self, path: Any, value: Any = None, callback: Any = DEFAULT_CALLBACK, **options: Any
    ) -> None:
        def write(name: Any) -> None:
            self.pipe_file(name, files[name], **options)

        files = path if isinstance(path, Mapping) else {path: value}
        callback.set_size(len(files))
        # A transaction publishes in the order of opening.
        for _done in map(write, files) if self._holds_whole_writes else overlapped(write, files):
            callback.relative_update()

    # Directories and removal

    def mkdir(self, path: Any, create_parents: bool = True, **options: Any) -> None:
        refuse(options)
        if create_parents:
            self.makedirs(path)
        else:
            self._modfs.mkdir(self._uri(path))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        self._modfs.makedirs(self._uri(path), exist_ok)

    def rmdir(self, path: Any) -> None:
        self._modfs.rmdir(self._uri(path))

    def rm_file(self, path: Any) -> None:
        self._modfs.remove(self._uri(path))

    def rm(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        refuse(options)
        emptied: set[str] = set()
        levels: dict[int, set[str]] = defaultdict(set)
        for each in self._names(path):
            for name in self.expand_path(each) if self._is_pattern(each) else [each]:
                levels[name.count("/")].add(name)
        for _, level in sorted(levels.items()):
            names = [name for name in level if not _has_ancestor_in(name, emptied)]
            kinds = list(overlapped(lambda name: self._kinds(name, recursive), names))
            self._remove_files([n for n, kind in zip(names, kinds, strict=True) if "file" in kind])
            trees = [n for n, kind in zip(names, kinds, strict=True) if "directory" in kind]
            list(overlapped(lambda name: self._remove_tree(name, maxdepth), trees))
            emptied.update(trees)

    def _is_pattern(self, name: str) -> bool:
        """For `rm` and `mv`. Not `[`, so that removing `a[1].txt` twice spares `a1.txt`."""
        return "*" in name

    def _kinds(self, name: str, recursive: bool) -> tuple[str, ...]:
        """Say what `rm` is to remove under a name. On a store it can be a file and a directory."""
        location = self._modfs.host.locate(self._uri(name))
        try:
            entry = walk.look(location)
        except PermissionError:  # The right to remove a file does not imply the right to look.
            if recursive:
                raise
            return ("file",)
        if entry is None:
            raise location.explain(os_error(errno.ENOENT))
        if entry.is_dir and entry.link is None:
            if not recursive:
                raise location.explain(os_error(errno.EISDIR))
            return ("directory",)
        return ("file", "directory") if recursive and location.mount.is_flat else ("file",)

    def _remove_files(self, names: Sequence[str]) -> None:
        stores: dict[Mount, dict[str, Location]] = defaultdict(dict)
        for name in names:
            location = self._modfs.host.locate(self._uri(name))
            stores[location.mount][location.path] = location
        for mount, files in stores.items():
            try:
                errors = remove.remove_names(mount, list(files))
            except OSError as error:
                raise next(iter(files.values())).explain(error) from None
            for path, failure in errors.items():
                raise files[path].explain(failure)

    def _remove_tree(self, name: str, maxdepth: int | None) -> None:
        if maxdepth is None:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # It was only a file.
                self._modfs.rmtree(self._uri(name))
            return
        for folder, _, files in self.walk(name, maxdepth, topdown=False, detail=True):
            self._remove_files([info["name"] for info in files.values()])
            self._remove_if_empty(folder)

    def _remove_if_empty(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):  # On a store it goes with its last file.
            if not self.ls(name):
                self._modfs.rmdir(self._uri(name))

    def _error(self, code: int, uri: str) -> BaseException:
        return self._modfs.host.locate(uri).explain(os_error(code))


def writing_mode(mode: str) -> str:
    if mode not in ("overwrite", "create"):
        raise ValueError(f"mode must be 'overwrite' or 'create', not {mode!r}")
    return "xb" if mode == "create" else "wb"


def _has_ancestor_in(name: str, directories: set[str]) -> bool:
    return any(name[:end] in directories for end, char in enumerate(name) if char == "/")
