"""The operations of the `file` scheme. Paths are absolute, less their leading slash."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from modfs.plugin import (
    Attributes,
    Backend,
    Entry,
    InvalidURIError,
    Origin,
    Part,
    Reader,
    Sink,
    Upload,
    WriteOptions,
)
from modfs.toolkit.staging import Writer, WriterOperations
from modfs_file import (
    batches,
    copying,
    durability,
    entries,
    leases,
    machine,
    metadata,
    mounts,
    names,
    reading,
    uploads,
    writers,
)
from modfs_file.spelling import file_of, for_system, from_system

_LACKING_ON_VIEWS = frozenset(
    {
        "append_in_place",
        "atomic_rename",
        "atomic_write",
        "conditional_write",
        "keeps_attributes",
        "pinned_read",
    }
)
"""Behind such a mount a file is replaced whole, has no mode, and is renamed by a copy."""


class FileBackend(WriterOperations, Backend):
    """Files on this machine."""

    api = (1, 1)
    features = frozenset(
        {
            "append_in_place",
            "atomic_rename",
            "atomic_write",
            "conditional_write",
            "copies_across_authorities",
            "durable_write",
            "exclusive_write",
            "fork_safe",
            "keeps_attributes",
            "machine_root",
            "no_network",
            "pinned_read",
            "real_directories",
        }
    )
    max_concurrency = None
    low_latency = True

    def __init__(self, authority: str) -> None:
        if authority.lower() not in ("", "localhost"):
            raise InvalidURIError(
                f"A file URI cannot name the host {authority!r}: write file:///absolute/path, "
                "with three slashes, or a plain path"
            )
        super().__init__(authority)

    # Bound directly, because these two are so short that one more call shows.
    stat = staticmethod(entries.stat)
    read_file = staticmethod(reading.read_file)
    copy_files = staticmethod(batches.copy_files)
    list_versions = staticmethod(entries.list_versions)
    lasting_version = staticmethod(entries.lasting_version)

    def list_dir(self, prefix: str) -> Iterator[Entry]:
        return entries.list_dir(prefix)

    def locate(self, path: str) -> tuple[str, str]:
        return f"file:{machine.identity()}", from_system(names.true_spelling(file_of(path)))[1:]

    def folds_names(self, prefix: str) -> bool:
        return names.folds_names(file_of(prefix))

    def is_cached_view(self, prefix: str) -> bool:
        return mounts.is_view(file_of(prefix))

    def unmet_features(self, path: str) -> frozenset[str]:
        return _LACKING_ON_VIEWS if mounts.is_view(file_of(path)) else frozenset()

    def is_being_written(self, path: str) -> bool | None:
        return leases.is_being_written(file_of(path))

    def read_live(self, path: str, offset: int, length: int) -> bytes:
        return reading.read_live(path, offset, length)

    def open_reader(self, path: str) -> Reader:
        return reading.open_reader(path)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        handle: reading.Version | reading.Stream = reader.handle
        return handle.read(offset, length)

    def read_into(self, reader: Reader, offset: int, buffer: memoryview) -> int:
        handle: reading.Version | reading.Stream = reader.handle
        return handle.read_into(offset, buffer)

    def close_reader(self, reader: Reader) -> None:
        reading.close_reader(reader)

    def open_region(self, path: str) -> memoryview:
        return reading.open_region(path)

    def close_region(self, region: memoryview) -> None:
        reading.close_region(region)

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        return writers.write(path, source, options)

    def open_writer(self, path: str, options: WriteOptions) -> Writer:
        return writers.open_writer(path, options)

    def begin_upload(self, path: str, options: WriteOptions) -> str:
        return uploads.begin(path, options)

    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        return uploads.store_part(upload, part, source)

    def stream_part(self, upload: Upload, part: Part, fill: Callable[[Sink], object]) -> None:
        with uploads.sink_into(upload) as sink:
            fill(sink)

    def copy_part(self, upload: Upload, part: Part, origin: Origin) -> Part:
        return uploads.copy_part(upload, part, origin.entry)

    def confirm_parts(self, upload: Upload, parts: Sequence[Part]) -> list[Part]:
        return uploads.confirm_parts(upload, parts)

    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry | None:
        return uploads.complete(upload, parts)

    def abort_upload(self, upload: Upload) -> None:
        uploads.abort(upload)

    def sync_files(self, paths: Sequence[str]) -> None:
        durability.sync_files([file_of(path) for path in paths])

    def delete(self, path: str) -> None:
        names.delete(file_of(path))

    def mkdir(self, path: str) -> None:
        os.mkdir(file_of(path))

    def rmdir(self, path: str) -> None:
        os.rmdir(file_of(path))

    def rename(self, source: str, target: str) -> None:
        names.rename(file_of(source), file_of(target))

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry | None:
        return copying.copy(origin.entry, path, options)

    def set_attributes(self, path: str, attributes: Attributes) -> None:
        metadata.set_attributes(file_of(path), attributes)

    def read_link(self, path: str) -> str | None:
        text = names.read_link(file_of(path))
        return text and from_system(text)

    def make_link(self, path: str, text: str) -> None:
        names.make_link(file_of(path), for_system(text))

    def make_hard_link(self, source: str, target: str) -> None:
        names.make_hard_link(file_of(source), file_of(target))

    def copy_extended_attributes(self, source: str, target: str) -> None:
        metadata.copy_extended_attributes(file_of(source), file_of(target))
