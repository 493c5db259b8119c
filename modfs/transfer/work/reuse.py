"""Having the store copy the bytes that it holds already, so that they need not travel.

Whatever it copies is held against the source. When in doubt, everything is sent.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from modfs.plugin import DeclinedError, Entry, Origin, Part, Reader
from modfs.storage import verify
from modfs.toolkit.checksums import CRCS, Hash, new_hash
from modfs.transfer.control import Meter
from modfs.transfer.model import Base, Copy, Divided, Done, SentPart
from modfs.transfer.route import Route
from modfs.transfer.versions import is_steady
from modfs.transfer.work.compare import have_one_content
from modfs.transfer.work.files import finished, write_options

_SAMPLES = 8
_SAMPLE_SIZE = 4096


def copy_renamed(route: Route, copy: Copy, base: Base, meter: Meter) -> Done | None:
    """Copy a whole file from its old name, or give None if it must be sent."""
    source, target = copy.source, route.target
    old = Entry(base.path, base.size, version=base.version)
    with contextlib.suppress(OSError, DeclinedError):
        if not is_steady(route.source, source):
            return None
        if source.version != base.source_version and not have_one_content(
            route, source, old, meter
        ):
            return None
        if source.attributes is None:
            source = route.source.filesystem.stat(source.path)
        options = write_options(route, copy, source)
        if not target.is_flat:
            old = target.filesystem.stat(base.path)
        if (old.version, source.version) != (base.version, copy.source.version):
            return None
        written = target.filesystem.copy(Origin(target.authority, old), copy.path, options)
        # Some stores copy whatever is there now, and not the version that they were asked for.
        if route.target_is_near or (written and written.version == base.version):
            is_right = True
        else:
            is_right = have_one_content(route, source, target.filesystem.stat(copy.path), meter)
        if is_right:
            done = finished(options, source.size, "renamed", True, source.version, written)
            return done._replace(reused=source.size)
    return None


def promising_base(route: Route, base: Base, reader: Reader, parts: Sequence[Part]) -> Entry | None:
    """Give the base if a few small reads suggest that a fair share of its parts are unchanged."""
    shared = [part for part in parts if part.offset + part.size <= base.size]
    sampled = shared[:: max(len(shared) // _SAMPLES, 1)][:_SAMPLES]
    with contextlib.suppress(OSError), verify.opened(route.target, base.path) as old:
        alike = 0
        for part in sampled if old.entry.size == base.size else ():
            offset = part.offset + part.size // 2
            length = min(_SAMPLE_SIZE, part.offset + part.size - offset)
            ours = route.source.random_access.read_at(reader, offset, length)
            alike += ours == route.target.random_access.read_at(old, offset, length)
            if alike >= len(sampled) / 4:
                return old.entry
    return None


def reuse_part(
    route: Route, file: Divided, part: Part, hash_source: Callable[[Hash], int]
) -> SentPart | None:
    """Copy a part from the base. Give None if it differs, and must be sent in its place.

    `hash_source` feeds the source's part to a hash, and gives its CRC32.
    """
    if file.base is None or part.offset + part.size > file.base.size:
        return None
    try:
        origin = Origin(route.target.authority, file.base)
        copied = route.target.writable.copy_part(file.upload, part, origin)
    except (DeclinedError, OSError):  # If the store is at fault, the upload will meet it too.
        return None
    for algorithm, digest, _ in (it for it in copied.checksums if it.algorithm not in CRCS):
        crc = hash_source(ours := new_hash(algorithm))
        if ours.hexdigest() == digest and copied.crc32 in (None, crc):
            return SentPart(copied._replace(crc32=crc, checksums=()), f"{crc:08x}", is_reused=True)
        break
    return None
