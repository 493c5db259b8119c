"""Small, sound plugins over dictionaries, for the kit to pass and for faulty ones to spoil."""

import bisect
import collections
import itertools
import secrets
import threading
import time
import zlib
from operator import attrgetter

from modfs.plugin import (
    Attributes,
    Backend,
    Checksum,
    Entry,
    PartLimits,
    SourceChangedError,
)
from modfs.toolkit.pages import page_of

VOLUMES = collections.defaultdict(dict)
UPLOADS = {}
LOCK = threading.RLock()
VERSIONS = itertools.count()


def new_uri():
    return f"toy://{secrets.token_hex(4)}"


class ReadOnly(Backend):
    """The least that loads."""

    api = (1, 0)

    def __init__(self, authority):
        self.files = VOLUMES[authority]

    def stat(self, path):
        return self._find(path)[0]

    def read(self, path, offset, length):
        return self._find(path)[1][offset:][:length]

    def _find(self, path):
        try:
            return self.files[path]
        except KeyError:
            raise FileNotFoundError from None


class FiveMethods(ReadOnly):
    """Declares nothing, and gives no version."""

    def list_tree(self, prefix):
        return [entry for entry, _ in list(self.files.values()) if entry.path.startswith(prefix)]

    def write(self, path, source, options):
        data = source.read()
        self.files[path] = Entry(path, len(data), time.time_ns()), data

    def delete(self, path):
        self.files.pop(path, None)


class Rich(FiveMethods):
    """An object store with every guarantee and most fast paths."""

    features = frozenset(
        {
            "atomic_rename",
            "atomic_write",
            "conditional_write",
            "durable_write",
            "exclusive_write",
            "keeps_attributes",
            "verified_write",
        }
    )
    max_concurrency = None
    part_limits = PartLimits(min_size=1000, preferred_size=2**16)

    def list_page(self, prefix, recursive, cursor, limit):
        entries = sorted(FiveMethods.list_tree(self, prefix), key=attrgetter("path"))

        def scan(start):
            first = bisect.bisect_left(entries, start, key=attrgetter("path"))
            return itertools.islice(entries, first, None)

        return page_of(scan, prefix, recursive, cursor, limit)

    def read_file(self, path):
        return self._find(path)

    def write(self, path, source, options):
        return self._publish(path, source.read(), options)

    def copy(self, origin, path, options):
        entry, data = self._find(origin.entry.path)
        if entry.version != origin.entry.version:
            raise SourceChangedError
        attributes = options.attributes or entry.attributes
        return self._publish(path, data, options._replace(attributes=attributes))

    def rename(self, source, target):
        with LOCK:
            entry, data = self._find(source)
            del self.files[source]
            self.files[target] = entry._replace(path=target), data

    def delete_many(self, paths):
        for path in paths:
            self.files.pop(path, None)
        return {}

    def begin_upload(self, path, options):
        upload_id = secrets.token_hex(8)
        UPLOADS[upload_id] = {}
        return upload_id

    def upload_part(self, upload, part, source):
        data = source.read()
        self._verify(data, part.crc32)
        UPLOADS[upload.id][part.number] = data
        return part

    def complete_upload(self, upload, parts):
        if upload.id not in UPLOADS:
            raise FileNotFoundError
        data = b"".join(UPLOADS[upload.id][part.number] for part in parts)
        entry = self._publish(upload.path, data, upload.options)
        del UPLOADS[upload.id]
        return entry

    def abort_upload(self, upload):
        UPLOADS.pop(upload.id, None)

    def _find(self, path):
        with LOCK:
            return super()._find(path)

    def _verify(self, data, crc32):
        if crc32 not in (None, zlib.crc32(data)):
            raise OSError("Wrong checksum")

    def _publish(self, path, data, options):
        self._verify(data, options.crc32)
        with LOCK:
            old = self.files.get(path)
            if options.exclusive and old:
                raise FileExistsError
            if options.if_version not in (None, old and old[0].version):
                raise SourceChangedError
            entry = Entry(
                path,
                len(data),
                time.time_ns(),
                version=str(next(VERSIONS)),
                attributes=options.attributes or Attributes(),
                checksums=(Checksum("crc32", f"{zlib.crc32(data):08x}"),),
            )
            self.files[path] = entry, data
        return entry
