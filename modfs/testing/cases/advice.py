"""What a sound plugin loses, and could have. These cases advise, and never fail."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable

from modfs.errors import PluginError, SourceChangedError
from modfs.plugin import API, OPERATIONS, WriteOptions
from modfs.testing.case import Group
from modfs.testing.cases.guarantees import ATTRIBUTES
from modfs.testing.content import NEW, OLD, breaking_source
from modfs.testing.expect import AdviceError, NotApplicableError
from modfs.testing.sandbox import Sandbox

cases = Group("advice")


def _once(box: Sandbox) -> None:
    if box.route == "derived":
        raise NotApplicableError("advice is about the plugin as it is")


@cases.case()
def every_defined_operation_counts(box: Sandbox) -> None:
    _once(box)
    backend = box.mount.backend
    newer = [name for name, it in OPERATIONS.items() if it.since > backend.api]
    if ignored := [name for name in newer if callable(getattr(backend, name, None))]:
        raise AdviceError(f"modfs ignores {', '.join(ignored)}: say api = {API} to have them used")


@cases.case("write")
def a_writable_store_has_every_command(box: Sandbox) -> None:
    _once(box)
    losses = {
        "list_dir": "without a way to list, there is no ls, glob or sync",
        "delete": "without delete, there is no rm, mv or sync --delete",
        "durable_write": "without durable_write, a move into the store and a file's sync raise",
    }
    if lost := [loss for need, loss in losses.items() if not box.has(need)]:
        raise AdviceError("; ".join(lost))


@cases.case("native:write_files")
def batches_are_used(box: Sandbox) -> None:
    _once(box)
    if not (box.has("atomic_write") and (box.has("verified_write") or box.has("no_network"))):
        raise AdviceError("write_files is unused without atomic_write and verified_write")


@cases.case("write", "list_dir")
def a_sync_can_skip_unchanged_files(box: Sandbox) -> None:
    _once(box)
    box.given({"file": OLD}, shared=True)
    entry, (listed,) = box.fs.stat(box.uri("file")), box.fs.scandir(box.uri())
    if entry.version is None and not entry.checksums:
        raise AdviceError("entries have no version or checksum, so a sync reads every file")
    if entry.version is not None and listed.version is None:
        raise AdviceError("stat gives a version and a listing does not, which slows a sync")


def _is_refused(box: Sandbox, options: WriteOptions, refusal: type[Exception]) -> bool:
    try:
        box.mount.native["write"](box.path("file"), io.BytesIO(NEW), options)
    except refusal:
        return box.fs.read_bytes(box.uri("file")) == OLD
    return False


def _survives_a_broken_source(box: Sandbox) -> bool:
    size = min(2**20, box.mount.part_limits.preferred_size)
    with contextlib.suppress(OSError):
        box.mount.native["write"](
            box.path("file"), breaking_source(bytes(size)), WriteOptions(size)
        )
    return box.fs.read_bytes(box.uri("file")) == OLD


def _keeps_attributes(box: Sandbox) -> bool:
    options = WriteOptions(len(NEW), attributes=ATTRIBUTES)
    box.mount.native["write"](box.path("file"), io.BytesIO(NEW), options)
    kept = box.fs.stat(box.uri("file")).attributes
    return kept is not None and kept[:2] == ATTRIBUTES[:2]


def _sorts_pages(box: Sandbox) -> bool:
    if not box.has("native:list_page"):
        return False
    box.given(dict.fromkeys(("t0", "b", "t/a", "z", "t.a", "a", "t-1"), b""))
    page = box.mount.native["list_page"](box.path() + "/", True, None, 100)
    return (paths := [entry.path for entry in page.entries]) == sorted(paths)


_WRITE = WriteOptions(len(NEW), write_id="0" * 16)
SIGNS: dict[str, Callable[[Sandbox], bool]] = {
    "atomic_write": _survives_a_broken_source,
    "exclusive_write": lambda box: _is_refused(
        box, _WRITE._replace(exclusive=True), FileExistsError
    ),
    "conditional_write": lambda box: _is_refused(
        box, _WRITE._replace(if_version="0"), SourceChangedError
    ),
    "verified_write": lambda box: _is_refused(box, _WRITE._replace(crc32=0), OSError),
    "keeps_attributes": _keeps_attributes,
    "sorted_pages": _sorts_pages,
}


@cases.case("native:write", each={feature: feature for feature in SIGNS})
def a_guarantee_that_seems_to_hold_is_declared(box: Sandbox, feature: str) -> None:
    _once(box)
    if feature in box.mount.backend.features or feature in box.mount.features:
        return
    box.given({"file": OLD})
    # The plugin has not promised to understand what it is asked here.
    with box.without_retries(), contextlib.suppress(OSError, PluginError):
        if SIGNS[feature](box):
            raise AdviceError(f"{feature} held in one trial: declare it, if it always does")
