"""Every modfs scheme as one fsspec filesystem: `modfs://s3/bucket/key`."""

from __future__ import annotations

import contextlib
import errno
import io
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.utils import isfilelike

from modfs import transfer
from modfs.errors import ConfigError, UnsupportedOperationError, os_error
from modfs.filesystem import ModularFileSystem
from modfs.host import threads
from modfs.interop.fsspec_files import Deferred, Reader, TextWriter, Writer
from modfs.interop.fsspec_names import local_name, name_of, names_of, spelling, uri_of
from modfs.interop.fsspec_queries import Queries
from modfs.interop.fsspec_transfers import Step, plan

T = TypeVar("T")

_FILES_AT_ONCE = 16

# Consumers pass these to any filesystem. pandas adds `anon` when it retries after a refusal.
_IGNORED_OPTIONS = {
    "anon",
    "asynchronous",
    "auto_mkdir",
    "listings_expiry_time",
    "loop",
    "max_paths",
    "use_listings_cache",
}


class ModfsFileSystem(Queries):
    """`config` is that of `ModularFileSystem`. Without it, the default instance serves."""

    def __init__(self, config: Mapping[str, Mapping[str, Any]] | None = None, **options: Any):
        if unknown := sorted(options.keys() - _IGNORED_OPTIONS):
            raise ConfigError(
                f"modfs has no storage option {unknown[0]!r}. Give options by scheme, as in "
                '{"config": {"s3": {"endpoint_url": "..."}}}'
            )
        super().__init__()
        self._own = None if config is None else ModularFileSystem(config)

    def to_dict(self, *, include_password: bool = True) -> dict[str, Any]:
        described: dict[str, Any] = super().to_dict(include_password=include_password)
        if not include_password:
            described.pop("config", None)
            described["args"] = []
        return described

    # Content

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
        **_: Any,
    ) -> Any:
        """fsspec's own `open` never closes the file beneath a compressor."""
        name = name_of(path)
        compress = compr[get_compression(name, compression)] if compression else None
        binary_mode = mode.replace("t", "").replace("b", "") + "b"
        file: Any
        if binary_mode == "rb":
            file = self._open(name)
            file = compress(file, mode="r") if compress else file
        else:
            deferred = self._intrans if autocommit is None else not autocommit
            if compress and "+" in mode:
                raise UnsupportedOperationError("A compressed file is read or written, not both")
            file = self._open_to_write(uri_of(name), binary_mode, deferred)
            file = file if "+" in mode else Writer(self, name, file, compress)
        if "b" in mode:
            return file
        wrapper = io.TextIOWrapper if binary_mode == "rb" else TextWriter
        return wrapper(file, encoding or "utf-8", errors, newline)

    def _open(self, path: Any, mode: str = "rb", **options: Any) -> Any:
        """fsspec's caching filesystems call this in place of `open`."""
        if mode != "rb":
            return self.open(path, mode, **options)
        return Reader(self, name_of(path), self._modfs.open_random(uri_of(path)))

    def _open_to_write(self, uri: str, mode: str, deferred: bool) -> Any:
        # fsspec promises this error at the open, and a store only gives it at the close.
        if "x" in mode and self._modfs.exists(uri):
            raise self._error(errno.EEXIST, uri)
        if not deferred:
            return self._modfs.open(uri, mode)
        pending = Deferred(self._modfs, uri, mode)
        self.transaction.files.append(pending)
        return pending.file

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        if not start and end is None:
            return self._modfs.read_bytes(uri_of(path))
        return self._read_slices(path, [slice(start, end)])[0]

    def cat_ranges(
        self,
        paths: Sequence[Any],
        starts: Any,
        ends: Any,
        max_gap: int | None = None,
        on_error: str = "return",
        **_: Any,
    ) -> list[Any]:
        """Read the ranges of each file together, and from one version of it."""
        starts, ends = (x if isinstance(x, list) else [x] * len(paths) for x in (starts, ends))
        wanted: dict[str, dict[int, slice]] = defaultdict(dict)
        for index, (path, start, end) in enumerate(zip(paths, starts, ends, strict=True)):
            wanted[name_of(path)][index] = slice(start, end)

        def read(name: str) -> dict[int, bytes | OSError]:
            slices = wanted[name]
            try:
                blocks = self._read_slices(name, list(slices.values()))
            except OSError as error:
                if on_error != "return":
                    raise
                return dict.fromkeys(slices, error)
            return dict(zip(slices, blocks, strict=True))

        results = {i: block for found in _overlapped(read, wanted) for i, block in found.items()}
        return [results[index] for index in range(len(paths))]

    def _read_slices(self, path: Any, slices: Sequence[slice]) -> list[bytes]:
        with self._modfs.open_random(uri_of(path)) as file:
            spans = [range(file.size)[each] for each in slices]
            return file.read_ranges([(span.start, len(span)) for span in spans])

    def pipe_file(self, path: Any, value: Any, mode: str = "overwrite", **_: Any) -> None:
        if mode == "overwrite" and not self._intrans:
            self._modfs.write_bytes(uri_of(path), value)
            return
        with self.open(path, _writing_mode(mode)) as file:
            file.write(value)

    # Directories and removal

    def mkdir(self, path: Any, create_parents: bool = True, **_: Any) -> None:
        if create_parents:
            self.makedirs(path)
        else:
            self._modfs.mkdir(uri_of(path))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        self._modfs.makedirs(uri_of(path), exist_ok)

    def rmdir(self, path: Any) -> None:
        self._modfs.rmdir(uri_of(path))

    def rm_file(self, path: Any) -> None:
        self._modfs.remove(uri_of(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        emptied: set[str] = set()

        def remove(name: str) -> None:
            try:
                self.rm_file(name)
            except IsADirectoryError:
                if not recursive:
                    raise
                self._remove_tree(name, maxdepth)
                emptied.add(name)

        levels: dict[int, set[str]] = defaultdict(set)
        for each in names_of(path):
            for name in self._doomed(each):
                levels[name.count("/")].add(name)
        for _, names in sorted(levels.items()):
            list(_overlapped(remove, [n for n in names if not _has_ancestor_in(n, emptied)]))

    def _doomed(self, name: str) -> list[str]:
        """Only `*` makes a pattern here, so that removing `a[1].txt` twice spares `a1.txt`."""
        return self.expand_path(name) if "*" in name else [name]

    def _remove_tree(self, name: str, maxdepth: int | None) -> None:
        if maxdepth is None:
            self._modfs.rmtree(uri_of(name))
            return
        for folder, _, files in self.walk(name, maxdepth, topdown=False, detail=True):
            for info in files.values():
                self.rm_file(info["name"])
            self._remove_if_empty(folder)

    def _remove_if_empty(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):  # On a store it goes with its last file.
            if not self.ls(name):
                self.rmdir(name)

    # Transfers, all through the engine

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        callback: Any = DEFAULT_CALLBACK,
        **_: Any,
    ) -> None:
        steps = plan(self, _each(spelling, path1), _each(spelling, path2), recursive, maxdepth)

        def run(step: Step) -> None:
            try:
                if not step.is_dir:
                    self._modfs.copy(uri_of(step.source), uri_of(step.target))
                elif step.whole:
                    self._copy_tree(step.source, step.target)
                else:
                    self.makedirs(step.target, exist_ok=True)
            except FileNotFoundError:
                if on_error != "ignore":
                    raise

        callback.set_size(len(steps))
        for _done in _overlapped(run, steps):
            callback.relative_update()

    def _copy_tree(self, source: str, target: str) -> None:
        """In fsspec a directory outlives its files, so on a store a new one needs a marker."""
        features = self._modfs.host.locate(uri_of(target)).mount.features
        marks = "real_directories" not in features and not self.exists(target)
        if marks:
            self.makedirs(target, exist_ok=True)
        try:
            self._modfs.copy(uri_of(source), uri_of(target), recursive=True)
        except BaseException:
            if marks:
                with contextlib.suppress(OSError):
                    self._remove_if_empty(target)
            raise

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **_: Any,
    ) -> None:
        self.copy(rpath, _each(local_name, lpath), recursive, maxdepth, callback=callback)

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        mode: str = "overwrite",
        **_: Any,
    ) -> None:
        sources = _each(local_name, lpath)
        if mode == "overwrite" and not self._intrans:
            self.copy(sources, rpath, recursive, maxdepth, callback=callback)
            return
        # With a depth, the plan goes file by file.
        steps = plan(self, sources, _each(spelling, rpath), recursive, maxdepth or sys.maxsize)
        callback.set_size(len(steps))
        for step in callback.wrap(steps):
            self.put_file(uri_of(step.source), step.target, mode=mode)

    def cp_file(self, path1: Any, path2: Any, callback: Any = DEFAULT_CALLBACK, **_: Any) -> None:
        source = self.info(path1)
        callback.set_size(source["size"])
        if source["type"] == "directory":
            self.makedirs(path2, exist_ok=True)
        elif self.isdir(path2):
            raise self._error(errno.EISDIR, uri_of(path2))
        else:
            self._modfs.copy(
                uri_of(path1),
                uri_of(path2),
                progress=lambda progress: callback.absolute_update(progress.bytes_done),
            )

    def get_file(
        self,
        rpath: Any,
        lpath: Any = None,
        callback: Any = DEFAULT_CALLBACK,
        outfile: Any = None,
        **_: Any,
    ) -> None:
        if outfile is not None or isfilelike(lpath):
            super().get_file(rpath, lpath, callback, outfile)
        else:
            self.cp_file(rpath, local_name(lpath), callback)

    def put_file(
        self,
        lpath: Any,
        rpath: Any,
        callback: Any = DEFAULT_CALLBACK,
        mode: str = "overwrite",
        **_: Any,
    ) -> None:
        source = local_name(lpath)
        if (mode == "overwrite" and not self._intrans) or self.isdir(source):
            self.cp_file(source, rpath, callback)
            return
        with self.open(source) as reader, self.open(rpath, _writing_mode(mode)) as writer:
            shutil.copyfileobj(reader, writer)

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> None:
        """Remove no source but those that were moved, which fsspec's copy and `rm` would."""
        sources, targets = _each(spelling, path1), _each(spelling, path2)
        if sources == targets:
            return
        for name in names_of(sources):
            if "*" not in name:
                recursive |= self.info(name)["type"] == "directory"
        steps = plan(self, sources, targets, recursive, maxdepth)
        for source, target, is_dir, whole in steps:
            if is_dir and not whole:
                self.makedirs(target, exist_ok=True)
            elif is_dir and self.isdir(target):
                transfer.move(self._modfs.host, uri_of(source), uri_of(target))
            else:
                self._modfs.rename(uri_of(source), uri_of(target))
        for step in reversed(steps):
            if step.is_dir and not step.whole:
                self._remove_if_empty(step.source)

    def _error(self, code: int, uri: str) -> BaseException:
        return self._modfs.host.locate(uri).explain(os_error(code))


def _overlapped(call: Callable[[Any], T], items: Collection[Any]) -> Iterator[T]:
    return threads.map_ordered(call, items, min(len(items), _FILES_AT_ONCE))


def _each(convert: Any, paths: Any) -> Any:
    several = isinstance(paths, list | tuple)
    return [convert(path) for path in paths] if several else convert(paths)


def _writing_mode(mode: str) -> str:
    if mode not in ("overwrite", "create"):
        raise ValueError(f"mode must be 'overwrite' or 'create', not {mode!r}")
    return "xb" if mode == "create" else "wb"


def _has_ancestor_in(name: str, directories: set[str]) -> bool:
    return any(name[:end] in directories for end, char in enumerate(name) if char == "/")
