"""Each plugin here is a sound one with a single fault, and names the case that must catch it."""

import contextlib
import io
import re
import threading
import time
import unicodedata

import pytest

from modfs import ModularFileSystem, PluginError
from modfs.plugin import Entry, Page, Reader
from modfs.testing import Store
from modfs.testing.case import run_case
from modfs.testing.cases import CASES
from modfs.testing.workspace import Workspace
from tests.testing.toys import UPLOADS, FiveMethods, Rich, new_uri

FAULTY = []


def caught_by(name, route="native"):
    (case,) = [case for case in CASES if case.name == name]

    def note(backend):
        FAULTY.append(pytest.param(backend, case, route, id=backend.__name__))
        return backend

    return note


@caught_by("reading.a_range_is_exact.whole")
class ShortReads(FiveMethods):
    def read(self, path, offset, length):
        return super().read(path, offset, length and min(length, 65536))


@caught_by("reading.a_range_is_exact.middle")
class IgnoresTheOffset(FiveMethods):
    def read(self, path, offset, length):
        return super().read(path, 0, length)


@caught_by("reading.a_range_is_exact.middle")
class ReaderOffByOne(Rich):
    def open_reader(self, path):
        return Reader(*self._find(path))

    def read_at(self, reader, offset, length):
        return reader.handle[max(offset - 1, 0) :][:length]


@caught_by("reading.a_range_is_exact.middle", "derived")
class FaultBehindAFastPath(Rich):
    def open_reader(self, path):
        return Reader(*self._find(path))

    def read_at(self, reader, offset, length):
        return reader.handle[offset:][:length]

    def read(self, path, offset, length):
        return super().read(path, 0, length)


@caught_by("reading.a_reader_never_mixes_two_versions.same_size")
class UnpinnedReader(Rich):
    def open_reader(self, path):
        return Reader(self.stat(path))

    def read_at(self, reader, offset, length):
        return self.read(reader.entry.path, offset, length)


@caught_by("reading.another_instance_sees_the_same_files")
class KeepsFilesInTheInstance(FiveMethods):
    def __init__(self, authority):
        self.files = {}


@caught_by("listing.a_listing_shows_changes_at_once.another_clients")
class StaleListing(FiveMethods):
    def __init__(self, authority):
        super().__init__(authority)
        self.listings = {}

    def list_tree(self, prefix):
        return self.listings.setdefault(prefix, super().list_tree(prefix))

    def write(self, path, source, options):
        self.listings.clear()
        super().write(path, source, options)


@caught_by("listing.a_listing_goes_past_its_first_page")
class OnlyTheFirstThousand(FiveMethods):
    def list_tree(self, prefix):
        return super().list_tree(prefix)[:1000]


@caught_by("listing.pages_of_any_size_add_up.2")
class SkipsAnEntryBetweenPages(Rich):
    def list_page(self, prefix, recursive, cursor, limit):
        page = super().list_page(prefix, recursive, cursor, limit + 1)
        return Page(page.entries[:limit], page.cursor)


@caught_by("listing.a_prefix_is_not_a_pattern")
class MatchesPrefixesWithLike(FiveMethods):
    def list_tree(self, prefix):
        pattern = re.escape(prefix).replace("_", ".")
        return [entry for entry in super().list_tree("") if re.match(pattern, entry.path)]


@caught_by("listing.a_listing_agrees_with_stat.flat")
class ListsNoSizes(FiveMethods):
    def list_tree(self, prefix):
        return [entry._replace(size=0) for entry in super().list_tree(prefix)]


@caught_by("listing.empty_directories_are_listed")
class DropsMarkers(FiveMethods):
    def list_tree(self, prefix):
        return [entry for entry in super().list_tree(prefix) if not entry.path.endswith("/")]


@caught_by("writing.an_overwrite_leaves_only_the_new_bytes.shorter")
class NeverTruncates(FiveMethods):
    def write(self, path, source, options):
        old = self.files.get(path, (None, b""))[1]
        super().write(path, io.BytesIO(source.read() + old[options.size :]), options)


@caught_by("writing.what_is_written_is_read.every_byte")
class TranslatesNewlines(FiveMethods):
    def write(self, path, source, options):
        super().write(path, io.BytesIO(source.read().replace(b"\r", b"\n")), options)


class Streaming(FiveMethods):
    features = frozenset({"atomic_write"})

    def open_writer(self, path, options):
        return path, []

    def write_chunk(self, writer, data):
        writer[1].append(bytes(data))

    def commit_writer(self, writer):
        self.write(writer[0], io.BytesIO(b"".join(writer[1])), None)

    def abort_writer(self, writer):
        pass


@caught_by("writing.abort_changes_nothing.existing_file")
class AbortPublishes(Streaming):
    def abort_writer(self, writer):
        self.commit_writer(writer)


@caught_by("writing.a_chunk_is_taken_before_its_buffer_is_reused")
class KeepsTheCallersBuffer(Streaming):
    def write_chunk(self, writer, data):
        writer[1].append(memoryview(data))


@caught_by("situations.remove.file")
class DeletesByPrefix(FiveMethods):
    def delete(self, path):
        for entry in self.list_tree(path):
            super().delete(entry.path)


@caught_by("situations.read_bytes.absent")
class AbsentReadsAsEmpty(Rich):
    def read_file(self, path):
        return self.files.get(path, (Entry(path), b""))


@caught_by("situations.rename_from.file")
class RenameLeavesItsSource(Rich):
    def rename(self, source, target):
        entry, data = self._find(source)
        self.files[target] = entry._replace(path=target), data


@caught_by("moving.a_copy_never_takes_a_later_version")
class CopiesWhateverIsThere(Rich):
    def copy(self, origin, path, options):
        return self._publish(path, self._find(origin.entry.path)[1], options)


@caught_by("moving.a_batch_deletes_only_what_it_names")
class BatchStopsAtAnAbsentFile(Rich):
    def delete_many(self, paths):
        for path in paths:
            if self.files.pop(path, None) is None:
                break
        return {}


@caught_by("names.an_odd_name_is_exact_or_refused.hash")
class CutsAtHash(FiveMethods):
    def write(self, path, source, options):
        super().write(path.partition("#")[0], source, options)

    def _find(self, path):
        return super()._find(path.partition("#")[0])


@caught_by("names.similar_names_are_distinct_unless_they_fold.unicode")
class NormalisesInSilence(FiveMethods):
    def write(self, path, source, options):
        super().write(unicodedata.normalize("NFC", path), source, options)

    def _find(self, path):
        return super()._find(unicodedata.normalize("NFC", path))


@caught_by("guarantees.a_source_that_breaks_changes_nothing.existing_file")
class FalseAtomicWrite(FiveMethods):
    features = frozenset({"atomic_write"})

    def write(self, path, source, options):
        data = b""
        while True:
            super().write(path, io.BytesIO(data), options)
            if not (chunk := source.read(2**20)):
                return
            data += chunk


@caught_by("concurrency.a_file_is_whole_at_every_moment_of_a_write")
class TornWhileItWrites(Rich):
    def _publish(self, path, data, options):
        super()._publish(path, data[: len(data) // 2], options._replace(crc32=None))
        time.sleep(0.1)
        return super()._publish(path, data, options)


@caught_by("guarantees.sync_stores_all_so_far_for_another_client")
class FalseDurableWrite(Rich):
    """Holds overwrites back in a cache of its own."""

    def write(self, path, source, options):
        if path in self.files:
            self.files = dict(self.files)
        return super().write(path, source, options)


@caught_by("guarantees.an_exclusive_write_loses_to_a_file_made_meanwhile.with_bytes")
class FalseExclusiveWrite(Rich):
    def _publish(self, path, data, options):
        return super()._publish(path, data, options._replace(exclusive=False))


@caught_by("concurrency.one_exclusive_racer_wins")
class ChecksThenWrites(Rich):
    def _publish(self, path, data, options):
        if options.exclusive and path in self.files:
            raise FileExistsError
        time.sleep(0.2)
        return super()._publish(path, data, options._replace(exclusive=False))


@caught_by("guarantees.a_conditional_write_loses_to_an_edit_made_meanwhile")
class FalseConditionalWrite(Rich):
    def _publish(self, path, data, options):
        return super()._publish(path, data, options._replace(if_version=None))


@caught_by("guarantees.bytes_that_miss_their_checksum_are_rejected")
class FalseVerifiedWrite(Rich):
    def _verify(self, data, crc32):
        pass


@caught_by("guarantees.time_and_mode_come_back")
class FalseKeepsAttributes(Rich):
    def _publish(self, path, data, options):
        return super()._publish(path, data, options._replace(attributes=None))


@caught_by("guarantees.a_version_changes_with_every_edit")
class VersionIsTheSize(Rich):
    def stat(self, path):
        entry = super().stat(path)
        return entry._replace(version=str(entry.size))


@caught_by("guarantees.a_time_is_in_nanoseconds")
class TimeInSeconds(FiveMethods):
    def stat(self, path):
        return super().stat(path)._replace(mtime_ns=int(time.time()))


@caught_by("parts.parts_arrive_in_any_order_and_show_only_when_complete")
class JoinsPartsAsTheyCame(Rich):
    def complete_upload(self, upload, parts):
        data = b"".join(UPLOADS.pop(upload.id).values())
        return self._publish(upload.path, data, upload.options._replace(crc32=None))


@caught_by("parts.an_exclusive_upload_loses_to_a_file_made_meanwhile")
class UploadsIgnoreConditions(Rich):
    def complete_upload(self, upload, parts):
        options = upload.options._replace(exclusive=False)
        return super().complete_upload(upload._replace(options=options), parts)


@caught_by("concurrency.threads_share_one_reader")
class SharesAPositionBetweenThreads(Rich):
    def read(self, path, offset, length):
        self.position = offset
        time.sleep(0.02)
        return super().read(path, self.position, length)


@caught_by("concurrency.a_forked_child_works_and_leaves_its_parent_working")
class FalseForkSafe(Rich):
    features = Rich.features | {"fork_safe"}

    def __init__(self, authority):
        super().__init__(authority)
        self.closing = threading.Event()
        self.connection = threading.Thread(target=self.closing.wait, daemon=True)
        self.connection.start()

    def _find(self, path):
        if not self.connection.is_alive():
            raise ConnectionError("The connection's thread is gone")
        return super()._find(path)

    def close(self):
        self.closing.set()


def run(backend, case, route):
    fs = ModularFileSystem()
    fs.register("toy", backend)
    with contextlib.ExitStack() as cleanup:
        workspace = cleanup.enter_context(Workspace(fs, Store(new_uri())))
        try:
            run_case(workspace, case, route)
        except (AssertionError, OSError, PluginError) as error:
            with contextlib.suppress(OSError):  # The same fault may spoil the clean-up.
                cleanup.close()
            return error
    return None


@pytest.mark.parametrize(("backend", "case", "route"), FAULTY)
def test_the_case_fails_with_the_fault_and_passes_without(backend, case, route):
    assert run(backend.__base__, case, route) is None
    assert run(backend, case, route) is not None
