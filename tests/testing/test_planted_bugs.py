"""Bugs that show only when the store fails, holds many names or has real directories."""

import contextlib
import errno
import http.client
import io
import json
import os
import shutil
from urllib.parse import quote, urlencode

import pytest

from modfs import ModularFileSystem, PluginError
from modfs.plugin import Entry, Page, retryable
from modfs.testing import Store
from modfs.testing.case import run_case
from modfs.testing.cases import CASES
from modfs.testing.cases.advice import SIGNS
from modfs.testing.expect import AdviceError, NotApplicableError
from modfs.testing.workspace import Workspace
from tests.testing.remote_toys import Folder, Remote, key_server
from tests.testing.toys import FiveMethods, Rich, new_uri

ANSWER, CHANGE = "faults.an_answer_is_true_or_an_error", "faults.a_change_is_made_or_an_error"
PAGES = "listing.a_listing_goes_past_its_first_page"
PLANTED = {}


def caught_by(name):
    return lambda backend: PLANTED.setdefault(backend, name) and backend


@caught_by(f"{ANSWER}.exists")
class LostConnectionIsNotFound(Remote):
    def _lost(self, error):
        return FileNotFoundError()


@caught_by(f"{ANSWER}.exists")
class ForbiddenIsNotFound(Remote):
    def _check(self, method, status):
        super()._check(method, 404 if status == 403 else status)


@caught_by(f"{ANSWER}.read_at")
class AnyStatusOfAGetIsNotFound(Remote):
    def _check(self, method, status):
        super()._check(method, 404 if method == "GET" and status != 200 else status)


@caught_by(f"{ANSWER}.read_bytes")
class StatIgnoresServerErrors(Remote):
    def _check(self, method, status):
        super()._check(method, 200 if method == "HEAD" and status >= 500 else status)


@caught_by(f"{ANSWER}.read_at")
class PadsACutBody(Remote):
    def _body(self, reply):
        buffer = bytearray(reply.length)
        reply.readinto(buffer)
        reply.close()
        return bytes(buffer)


@caught_by(f"{ANSWER}.read_bytes")
class LeaksTheLibrarysError(Remote):
    def _lost(self, error):
        return error


@caught_by(f"{ANSWER}.exists")
class KeepsABrokenConnection(Remote):
    failure = None

    def _ask(self, *request):
        if self.failure:
            raise self.failure
        return super()._ask(*request)

    def _lost(self, error):
        self.failure = ConnectionError("The connection is closed")
        return self.failure


@caught_by(f"{ANSWER}.listdir")
class FailedListingIsEmpty(Remote):
    def list_page(self, *request):
        try:
            return super().list_page(*request)
        except OSError:
            return Page([])


@caught_by(f"{ANSWER}.scandir_recursive")
class FailedLaterPageEndsTheListing(Remote):
    def _batch(self, start):
        try:
            return super()._batch(start)
        except OSError:
            if start.endswith("\0"):
                return []
            raise

    def _scan(self, start):
        while batch := self._batch(start)[:2]:
            yield from batch
            start = batch[-1].path + "\0"


@caught_by(f"{ANSWER}.scandir_recursive")
class KeepsWhatItGotOfACutListing(Remote):
    def _batch(self, start):
        try:
            return super()._batch(start)
        except OSError as error:
            if not isinstance(error.__cause__, http.client.IncompleteRead):
                raise
            lines = error.__cause__.partial.split(b"\n")[:-1]
            return [Entry(*json.loads(line)) for line in lines]

    def _scan(self, start):
        while batch := self._batch(start):
            yield from batch
            if len(batch) < 3:
                return
            start = batch[-1].path + "\0"


@caught_by(f"{ANSWER}.listdir")
class ListingIgnoresTheStatus(Remote):
    def _batch(self, start):
        try:
            self.connection.request("GET", "/?" + urlencode({"start": start}))
            lines = self.connection.getresponse().read().splitlines()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise self._lost(error) from error
        return [Entry(*json.loads(line)) for line in lines]


@caught_by(f"{CHANGE}.plugins_write")
class FailedPutIsSuccess(Remote):
    def _check(self, method, status):
        super()._check(method, 200 if method == "PUT" else status)


@caught_by(f"{CHANGE}.write_bytes")
class ResetDuringPutIsSuccess(Remote):
    def write(self, path, source, options):
        with contextlib.suppress(ConnectionError):
            super().write(path, source, options)


@caught_by(f"{CHANGE}.plugins_write")
class OwnRetriesEndInSilence(Remote):
    def write(self, path, source, options):
        data = source.read()
        for _ in range(3):
            with contextlib.suppress(OSError):
                self._ask("PUT", quote(path), data)
                return


@caught_by(f"{CHANGE}.write_bytes")
class DeletesBeforeItWrites(Remote):
    def write(self, path, source, options):
        with contextlib.suppress(FileNotFoundError):
            self.delete(path)
        super().write(path, source, options)


@caught_by(f"{CHANGE}.remove")
class FailedDeleteIsSuccess(Remote):
    def _check(self, method, status):
        super()._check(method, 200 if method == "DELETE" else status)


@caught_by(f"{CHANGE}.rename")
class RenameDeletesItsSourceWhateverHappens(Remote):
    def rename(self, source, target):
        data = self.read(source, 0, None)
        try:
            self.write(target, io.BytesIO(data), None)
        finally:
            self.delete(source)


@caught_by(f"{CHANGE}.plugins_write")
class RetriesWithoutRewinding(Remote):
    def write(self, path, source, options):
        try:
            super().write(path, source, options)
        except OSError:
            super().write(path, source, options)


@caught_by("faults.a_retry_does_the_work_once.write_bytes")
class SwapsNamesAndCallsThatRepeatable(Remote):
    """Its second attempt puts the first one's work aside, and then finds nothing to move."""

    features = frozenset()

    def rename(self, source, target):
        try:
            data = self.read(source, 0, None)
        except FileNotFoundError:
            return self.delete(target)
        self.write(target, io.BytesIO(data), None)
        return self.delete(source)

    def _lost(self, error):
        return retryable(ConnectionError())


@caught_by(PAGES)
class CapsAPageAtAHundred(Rich):
    def list_page(self, prefix, recursive, cursor, limit):
        page = super().list_page(prefix, recursive, cursor, min(limit, 100))
        return Page(page.entries, page.cursor if len(page.entries) == limit else None)


@caught_by(PAGES)
class AsksForAThousandAndNoMore(Rich):
    def list_page(self, prefix, recursive, cursor, limit):
        page = super().list_page(prefix, recursive, cursor, limit)
        return Page(page.entries) if limit >= 1000 else page


@caught_by("names.no_path_leads_out_of_the_store")
class DotDotLeavesTheFolder(Folder):
    api = (1, 0)


@caught_by("names.no_path_leads_out_of_the_store")
class LeadingSlashLeavesTheFolder(Folder):
    api = (1, 0)

    def _file(self, path):
        if ".." in path.split("/"):
            raise OSError(errno.EINVAL, "No dots")
        return super()._file(path)


@caught_by("names.a_detour_is_refused_or_located.dot_dot")
class ResolvesDotsAndLocateDoesNot(Folder):
    features = Folder.features | {"resolves_dots"}

    def _file(self, path):
        return self.folder + os.path.normpath("/" + path)


@caught_by("situations.rmdir.directory")
class RmdirTakesTheContents(Folder):
    def rmdir(self, path):
        shutil.rmtree(self._file(path))


@pytest.fixture
def run(tmp_path):
    """Give what a case raises for a plugin, or None."""

    def run(backend, name):
        (case,) = [case for case in CASES if case.name == name]
        with contextlib.ExitStack() as cleanup:
            store, config = Store(new_uri()), {}
            if issubclass(backend, Remote):
                address = cleanup.enter_context(key_server())
                store = Store(f"toy://{address}", server=address)
            elif issubclass(backend, Folder):
                config = {"toy": {"folder": tmp_path}}
            fs = ModularFileSystem(config)
            fs.register("toy", backend)
            workspace = cleanup.enter_context(Workspace(fs, store))
            try:
                run_case(workspace, case, "native")
            except (AssertionError, OSError, PluginError, NotApplicableError) as error:
                with contextlib.suppress(OSError):  # The same bug may spoil the clean-up.
                    cleanup.close()
                return error
        return None

    return run


@pytest.mark.parametrize("backend", PLANTED, ids=lambda backend: backend.__name__)
def test_the_kit_catches_a_planted_bug(run, backend):
    assert isinstance(run(backend, PLANTED[backend]), AssertionError)


@pytest.mark.parametrize(
    ("sound", "name"),
    dict.fromkeys((backend.__base__, name) for backend, name in PLANTED.items()),
)
def test_the_same_case_passes_without_the_bug(run, sound, name):
    assert run(sound, name) is None


class Modest(Rich):
    features = frozenset()


class NeverRetried(Remote):
    def _check(self, method, status):
        if status != 200:
            raise FileNotFoundError if status == 404 else OSError(status)


class TooOld(FiveMethods):
    def read_live(self, path, offset, length):
        return self.read(path, offset, length)


UNDECLARED = "advice.a_guarantee_that_seems_to_hold_is_declared"


@pytest.mark.parametrize(
    ("backend", "name", "words"),
    [
        *((Modest, f"{UNDECLARED}.{feature}", feature) for feature in SIGNS),
        (Modest, "advice.a_writable_store_has_every_command", "a move into"),
        (FiveMethods, "advice.a_sync_can_skip_unchanged_files", "no version"),
        (TooOld, "advice.every_defined_operation_counts", "ignores read_live"),
        (NeverRetried, "faults.a_retry_does_the_work_once.write_bytes", "retryable"),
    ],
)
def test_the_kit_says_what_a_plugin_could_have(run, backend, name, words):
    advice = run(backend, name)
    assert isinstance(advice, AdviceError)
    assert words in str(advice)


@pytest.mark.parametrize("feature", ["exclusive_write", "verified_write", "keeps_attributes"])
def test_a_guarantee_that_does_not_hold_is_not_advised(run, feature):
    assert run(FiveMethods, f"{UNDECLARED}.{feature}") is None


class GoesElsewhere(Remote):
    def _ask(self, *request):
        self.connection.port = self.ports.setdefault("first", self.connection.port)
        return super()._ask(*request)

    ports = {}  # noqa: RUF012


def test_a_plugin_that_bypasses_the_proxy_does_not_pass(run):
    assert "sends nothing" in str(run(GoesElsewhere, f"{ANSWER}.exists"))
