"""The part of the fsspec adapter that copies and moves, through the engine."""

from __future__ import annotations

import contextlib
import errno
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import isfilelike

from modfs import transfer
from modfs.errors import TransferError
from modfs.host.threads import map_ordered
from modfs.interop.fsspec_content import Content, writing_mode
from modfs.interop.fsspec_keywords import Labels, labels_from, refuse
from modfs.interop.fsspec_names import below, local_name
from modfs.interop.fsspec_queries import CALLS_AT_ONCE, overlapped
from modfs.interop.fsspec_transfers import Step, is_chained, plan
from modfs.storage import read_many


class Copying(Content):
    _marks_directories = True
    """Whether a directory outlives its files, as fsspec has it. On a store that takes a marker."""
    _keeps_times = True
    """Whether files that are named in a list keep their times and modes, at a request each."""

    _local: Copying | None = None

    @property
    def _disk(self) -> Copying:
        if self._local is None:
            disk = Copying(skip_instance_cache=True)
            disk._own = self._own
            self._local = disk
        return self._local

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        callback: Any = DEFAULT_CALLBACK,
        **options: Any,
    ) -> None:
        try:
            steps = plan(self, path1, self, path2, recursive, maxdepth)
        except FileNotFoundError:
            if on_error != "ignore":
                raise
            return
        _Route(self, self, self._labels(options), on_error == "ignore").run(steps, callback)

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        version_id: str | None = None,
        **options: Any,
    ) -> None:
        refuse(options)
        if version_id is not None:
            self.get_file(rpath, lpath, callback, version_id=version_id)
            return
        steps = plan(self, rpath, self._disk, _on_disk(lpath), recursive, maxdepth)
        _Route(self, self._disk, labels_from()).run(steps, callback)

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        mode: str = "overwrite",
        **options: Any,
    ) -> None:
        route = _Route(self._disk, self, self._labels(options))
        if mode == "overwrite" and not self._holds_whole_writes:
            route.run(plan(self._disk, _on_disk(lpath), self, rpath, recursive, maxdepth), callback)
            return
        # With a depth, the plan goes file by file.
        steps = plan(self._disk, _on_disk(lpath), self, rpath, recursive, maxdepth or sys.maxsize)
        callback.set_size(len(steps))
        for step in callback.wrap(steps):
            self.put_file(self._disk._uri(step.source), step.target, mode=mode, **options)

    def cp_file(
        self, path1: Any, path2: Any, callback: Any = DEFAULT_CALLBACK, **options: Any
    ) -> None:
        _Route(self, self, self._labels(options)).one(path1, path2, callback)

    def get_file(
        self,
        rpath: Any,
        lpath: Any = None,
        callback: Any = DEFAULT_CALLBACK,
        outfile: Any = None,
        version_id: str | None = None,
        **options: Any,
    ) -> None:
        refuse(options)
        outfile = lpath if isfilelike(lpath) else outfile
        if outfile is None:
            route = _Route(self, self._disk, labels_from())
            route.one(rpath, local_name(lpath), callback, version_id)
            return
        with self.open(rpath, version_id=version_id) as reader:
            callback.set_size(reader.size)
            while data := reader.read(self.blocksize):
                outfile.write(data)
                callback.relative_update(len(data))

    def put_file(
        self,
        lpath: Any,
        rpath: Any,
        callback: Any = DEFAULT_CALLBACK,
        mode: str = "overwrite",
        **options: Any,
    ) -> None:
        source, route = local_name(lpath), _Route(self._disk, self, self._labels(options))
        if (mode == "overwrite" and not self._holds_whole_writes) or self._disk.isdir(source):
            route.one(source, rpath, callback)
        else:
            route.stream(source, rpath, writing_mode(mode), callback)

    def mv(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        """Remove no source but those that were moved, which fsspec's copy and `rm` would."""
        route = _Route(self, self, self._labels(options))
        if path1 == path2 or (self._names(path1) == self._names(path2)):
            return
        named = [name for name in self._names(path1) if not self._is_pattern(name)]
        kinds = dict(zip(named, overlapped(lambda n: self.info(n)["type"], named), strict=True))
        steps = [
            step._replace(is_dir=kinds.get(step.source) == "directory")
            if step.is_dir is None
            else step
            for step in plan(
                self, path1, self, path2, recursive or "directory" in kinds.values(), maxdepth
            )
        ]
        in_turn = is_chained(steps) or any(step.is_dir and step.whole for step in steps)
        list(map(route.move, steps) if in_turn else overlapped(route.move, steps))
        for step in reversed(steps):
            if step.is_dir and not step.whole:
                self._remove_if_empty(step.source)


class _Route:
    """Carries out steps between two filesystems, which may spell their names differently."""

    def __init__(
        self, source: Copying, target: Copying, labels: Labels, passes_absent: bool = False
    ) -> None:
        self._source, self._target = source, target
        self._labels, self._passes_absent = labels, passes_absent
        self._modfs = source._modfs

    def run(self, steps: list[Step], callback: Any) -> None:
        """Files that keep their names go to the engine together, a directory's at a time."""
        callback.set_size(len(steps))
        if self._source is self._target and is_chained(steps):
            for step in callback.wrap(steps):
                self._run_step(step)
            return
        if len(steps) > 1 and self._source._keeps_times != self._target._keeps_times:
            steps = self._without_small_files(steps, callback)
        groups: dict[object, list[Step]] = defaultdict(list)
        for step in steps:
            folder, _, name = step.target.rpartition("/")
            is_plain = not step.is_dir and "?" not in name and not self._passes_absent
            keeps_name = is_plain and name == step.source.rpartition("/")[2]
            groups[folder if keeps_name else step].append(step)
        for group in overlapped(self._run_group, groups.values()):
            callback.relative_update(len(group))

    def _without_small_files(self, steps: list[Step], callback: Any) -> list[Step]:
        """Carry small files in batches. Give the steps that are left, failed reads among them."""
        files = [it for it in steps if not it.is_dir and not self._source._stored(it.source)[1]]
        uris = (self._source._uri(step.source) for step in files)
        found = read_many.read_small(self._modfs.host, uris, read_many.MEMORY // 2)

        def write(pair: tuple[Step, tuple[str, read_many.Found]]) -> Step | None:
            step, (_, data) = pair
            if not isinstance(data, bytes):
                return None
            self._modfs.write_bytes(self._target._uri(step.target), data, **self._labels)
            return step

        done = set()
        for step in filter(None, map_ordered(write, zip(files, found, strict=True), CALLS_AT_ONCE)):
            done.add(step)
            callback.relative_update()
        return [step for step in steps if step not in done]

    def _run_group(self, steps: list[Step]) -> list[Step]:
        if len(steps) > 1:
            sources = [self._source._uri(step.source) for step in steps]
            folder = below(self._target._uri(steps[0].target.rpartition("/")[0]))
            # One of them is a directory, which the engine tells before it copies anything.
            with contextlib.suppress(IsADirectoryError), _as_its_cause():
                transfer.copy(self._modfs.host, sources, folder, **self._labels)
                return steps
        list(overlapped(self._run_step, steps))
        return steps

    def _run_step(self, step: Step) -> None:
        try:
            if not step.is_dir:
                try:
                    return self._copy_file(step.source, step.target)
                except IsADirectoryError:
                    if step.is_dir is False or not self._source.isdir(step.source):
                        raise
            if step.whole:
                self._copy_tree(step.source, step.target)
            else:
                self._make_directory(step.target)
        except FileNotFoundError:
            if not self._passes_absent:
                raise

    def one(self, source: Any, target: Any, callback: Any, version_id: str | None = None) -> None:
        """Copy to exactly the name `target`, and count the bytes."""
        found = self._source.info(source, version_id=version_id)
        callback.set_size(found["size"])
        if found["type"] == "directory":
            self._make_directory(target)
            return
        uri = self._target._uri(target)
        with contextlib.suppress(PermissionError):  # Writing does not take the right to list.
            if self._target.isdir(target):
                raise self._target._error(errno.EISDIR, uri)
        self._copy_file(source, target, callback, version_id)

    def _copy_file(
        self, source: Any, target: Any, callback: Any = None, version_id: str | None = None
    ) -> None:
        uri, version_id = self._source._stored(source, version_id)
        if version_id is not None:
            self.stream(source, target, "wb", callback or DEFAULT_CALLBACK, version_id)
            return
        progress = callback and (lambda progress: callback.absolute_update(progress.bytes_done))
        with _as_its_cause():
            self._modfs.copy(uri, self._target._uri(target), progress=progress, **self._labels)

    def stream(
        self, source: Any, target: Any, mode: str, callback: Any, version_id: str | None = None
    ) -> None:
        """For what the engine does not offer: an old version, a condition, a transaction."""
        with (
            self._source.open(source, version_id=version_id) as reader,
            self._target._open_whole(target, mode, **self._labels) as writer,
        ):
            callback.set_size(reader.size)
            shutil.copyfileobj(reader, writer, reader.blocksize)
            callback.absolute_update(reader.size)

    def _make_directory(self, name: Any) -> None:
        if self._target._marks_directories:
            self._target.makedirs(name, exist_ok=True)

    def _copy_tree(self, source: str, target: str) -> None:
        origin, there = below(self._source._uri(source)), self._target._uri(target)
        location = self._modfs.host.locate(there)
        marks = self._target._marks_directories and location.mount.is_flat
        if marks := marks and not self._target.exists(target):
            self._make_directory(target)
        try:
            with _as_its_cause():
                if location.path:
                    self._modfs.copy(origin, there, recursive=True, **self._labels)
                else:  # To `copy`, a bucket's root always means "into".
                    inside = [entry.path for entry in self._modfs.scandir(origin)]
                    transfer.copy(self._modfs.host, inside, below(there), True, **self._labels)
        except BaseException:
            if marks:
                with contextlib.suppress(OSError):
                    self._target._remove_if_empty(target)
            raise

    def move(self, step: Step) -> None:
        source, target = self._source._uri(step.source), self._target._uri(step.target)
        has_labels = self._labels["headers"] or self._labels["metadata"]
        if step.is_dir and not step.whole:
            self._make_directory(step.target)
        elif step.is_dir and not self._modfs.host.locate(target).path:
            inside = [entry.path for entry in self._modfs.scandir(source)]
            with _as_its_cause():
                transfer.move(self._modfs.host, inside, below(target), **self._labels)
            self._source._remove_if_empty(step.source)
        elif has_labels or (step.is_dir and self._target.isdir(step.target)):
            with _as_its_cause():
                transfer.move(self._modfs.host, source, target, **self._labels)
        else:
            self._modfs.rename(source, target)


@contextlib.contextmanager
def _as_its_cause() -> Iterator[None]:
    """fsspec's callers catch `FileNotFoundError` and its kin."""
    try:
        yield
    except TransferError as error:
        causes = [failure.error for failure in error.report.failures]
        if causes and isinstance(causes[0], FileNotFoundError | PermissionError):
            raise causes[0] from error
        raise


def _on_disk(paths: Any) -> Any:
    several = isinstance(paths, list | tuple)
    return [local_name(path) for path in paths] if several else local_name(paths)
