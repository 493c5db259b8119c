"""The four function tables through which every call reaches a plugin.

A slot is native, derived or missing, and a missing one raises `UnsupportedOperationError`. Slots
follow `modfs.plugin.Operations`, with the host's checks applied, so callers can rely on more:

- In a returned `Entry`, a directory's path is its prefix: it ends in `/`, or is `""` for the root.
- A directory may be named with or without its trailing slash.
- Every scheme fails alike on a directory, a file and an absent path.
- Writes create parents, and raise if their options ask for a guarantee that is not declared.
- Errors carry no URI yet: `Location.explain` adds it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol

from modfs.plugin import Attributes, Entry, Origin, Part, Reader, Upload, WriteOptions


class ListDir(Protocol):
    def __call__(self, prefix: str, name_start: str = "", /) -> Iterator[Entry]: ...


@dataclass(frozen=True, slots=True)
class FilesystemOps:
    stat: Callable[[str], Entry]
    list_dir: ListDir
    """The children whose names begin with `name_start`, temporary files included."""
    list_tree: Callable[[str], Iterator[Entry]]
    """All below a prefix, never through a link. Directories that hold files may be left out."""
    locate: Callable[[str], tuple[str, str]]
    folds_names: Callable[[str], bool]
    mkdir: Callable[[str], None]
    makedirs: Callable[[str], None]
    rmdir: Callable[[str], None]
    delete: Callable[[str], None]
    delete_many: Callable[[Sequence[str]], Mapping[str, OSError]]
    """Checks nothing first. Without real directories, a prefix removes that directory's marker."""
    delete_version: Callable[[str, str], None]
    rename: Callable[[str, str], None]
    """Raises `DeclinedError` unless native: the transfer engine is its derivation."""
    copy: Callable[[Origin, str, WriteOptions], Entry | None]
    """Raises `DeclinedError` unless native: the transfer engine is its derivation."""
    set_attributes: Callable[[str, Attributes], None]
    read_link: Callable[[str], str | None]
    make_link: Callable[[str, str], None]
    sync_files: Callable[[Sequence[str]], None]
    flush_caches: Callable[[], None]


@dataclass(frozen=True, slots=True)
class RandomAccessFileOps:
    read_file: Callable[[str], tuple[Entry, bytes]]
    read_files: Callable[[Sequence[str]], Sequence[tuple[Entry, bytes] | None]]
    open_reader: Callable[[str], Reader]
    read_at: Callable[[Reader, int, int], bytes]
    """Takes any range, and is short only at the end of the file."""
    read_into: Callable[[Reader, int, memoryview], int]
    close_reader: Callable[[Reader], None]


@dataclass(frozen=True, slots=True)
class WritableFileOps:
    write: Callable[[str, BinaryIO, WriteOptions], Entry | None]
    """Needs `options.size`. Spools `source` first if the plugin could not survive its failure."""
    write_files: Callable[[Sequence[tuple[str, bytes, WriteOptions]]], Sequence[Entry | None]]
    open_writer: Callable[[str, WriteOptions], Any]
    write_chunk: Callable[[Any, memoryview], None]
    flush_writer: Callable[[Any], None]
    sync_writer: Callable[[Any], None]
    prepare_writer: Callable[[Any], None]
    commit_writer: Callable[[Any], Entry | None]
    abort_writer: Callable[[Any], None]
    begin_upload: Callable[[str, WriteOptions], str]
    upload_part: Callable[[Upload, Part, BinaryIO], Part]
    copy_part: Callable[[Upload, Part, Origin], Part]
    confirm_parts: Callable[[Upload, Sequence[Part]], Iterable[Part]]
    complete_upload: Callable[[Upload, Sequence[Part]], Entry | None]
    """Fills in `options.size`, and `options.crc32` if every part has one."""
    abort_upload: Callable[[Upload], None]


@dataclass(frozen=True, slots=True)
class MemoryRegionOps:
    open_region: Callable[[str], memoryview]
    close_region: Callable[[memoryview], None]
