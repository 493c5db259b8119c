"""A large file from start to end, so that a later run can resume it.

These generators run on the scheduler's thread. Each `yield` hands out tasks, perhaps none, and
comes back with the result of one task that is under way.
"""

from __future__ import annotations

import contextlib
import errno
from collections import deque
from collections.abc import Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from modfs.errors import SourceChangedError, marks
from modfs.plugin import DeclinedError, Part
from modfs.storage.verify import MOST_READS, DamagedError
from modfs.transfer.control import Meter
from modfs.transfer.journal.uploads import Uploads
from modfs.transfer.model import (
    Abort,
    Begin,
    Begun,
    Complete,
    Copy,
    CopyInStore,
    CopyPrefix,
    Divided,
    Done,
    Open,
    Opened,
    Piece,
    SendPart,
    SentPart,
    StoredUpload,
    Stream,
)
from modfs.transfer.route import Route, blame_source, blame_target, blaming, place_of
from modfs.transfer.work import parts
from modfs.transfer.work.files import ATTEMPTS

_T = TypeVar("_T")
Steps: TypeAlias = Generator[Sequence[Piece | Abort], Any, _T]


class _NotResumedError(Exception):
    """An earlier run's upload was of no use after all."""


def large_file(route: Route, copy: Copy, uploads: Uploads, meter: Meter, ahead: int) -> Steps[Done]:
    """`meter` counts the bytes that are in place, and `ahead` limits the parts under way."""
    file = _LargeFile(route, copy, uploads, meter, ahead)
    if route.policy.into_pipe or copy.source.special:  # Neither can be repeated.
        return (yield from file.stream())
    for _ in range(ATTEMPTS):
        with contextlib.suppress(SourceChangedError, _NotResumedError):
            return (yield from file.by_the_best_way())
    done: Done = yield from _ask(CopyPrefix(copy.serial, copy))
    return done


def may_pass(error: Exception) -> bool:
    """Say whether the same command may succeed later: after an outage, or after Ctrl-C."""
    return marks(error).passing or getattr(error, "errno", None) == errno.ECANCELED


def _ask(task: Piece) -> Steps[Any]:
    result = yield [task]
    if isinstance(result, Exception):
        raise result
    return result


class _LargeFile:
    def __init__(
        self, route: Route, copy: Copy, uploads: Uploads, meter: Meter, ahead: int
    ) -> None:
        self._route = route
        self._copy = copy
        self._serial = copy.serial
        self._uploads = uploads
        self._meter = meter
        self._ahead = 1 if route.target.part_limits.in_order else ahead

    def by_the_best_way(self) -> Steps[Done]:
        route, source = self._route, self._copy.source
        if route.declines_left > 0 and parts.copies_in_parts(route, source):
            with contextlib.suppress(DeclinedError):
                return (yield from self._in_parts(in_store=True))
            # A store that cannot copy parts may still copy the whole.
            with contextlib.suppress(DeclinedError):
                done: Done = yield from _ask(CopyInStore(self._serial, self._fresh_copy()))
                return done
        if source.size >= 0 and route.sends_parts:
            with contextlib.suppress(DeclinedError):
                return (yield from self._in_parts(in_store=False))
        return (yield from self.stream())

    def _fresh_copy(self) -> Copy:
        """Each attempt has a `write_id` of its own, since the last may not be cleared away yet."""
        return self._copy._replace(serial=next(self._route.serials))

    def stream(self) -> Steps[Done]:
        route, copy, uploads = self._route, self._fresh_copy(), self._uploads
        with blaming(blame_target):
            place = place_of(route.target, copy.path)
        stored = uploads.new(
            route.write_id(copy.serial), place, copy.path, route.policy.follow_link
        )
        _, aborts = uploads.claim(stored)
        uploads.add(stored)
        result = yield [*aborts, Stream(self._serial, copy)]
        while isinstance(result, Begun):
            uploads.add(stored._replace(upload_id=result.upload.id))
            result = yield []
        # After a failure the writer has tried to clean up, but perhaps could not reach the store.
        if not (isinstance(result, Exception) and may_pass(result)):
            uploads.forget(stored.write_id)
        if isinstance(result, Exception):
            raise result
        assert isinstance(result, Done)
        return result

    def _in_parts(self, *, in_store: bool) -> Steps[Done]:
        opened: Opened = yield from _ask(Open(self._serial, self._fresh_copy(), in_store))
        try:
            return (yield from self._upload(opened))
        finally:
            assert opened.file.reader is not None
            with contextlib.suppress(OSError):
                self._route.source.random_access.close_reader(opened.file.reader)

    def _upload(self, opened: Opened) -> Steps[Done]:
        uploads, (path, _, options) = self._uploads, opened.file.upload
        assert options.write_id is not None
        stored = uploads.new(options.write_id, opened.place, path, options.follow_link)
        stored = stored._replace(source=opened.fingerprint)
        earlier, aborts = uploads.claim(stored)
        expected = set(opened.parts)
        known = [it for it in uploads.parts_of(earlier) if Part(*it.part[:3]) in expected]
        if earlier is not None:
            stored = stored._replace(write_id=earlier.write_id, upload_id=earlier.upload_id)
        is_recorded = earlier is not None
        try:
            begun = yield [*aborts, Begin(self._serial, opened.file.upload, earlier, known)]
            if isinstance(begun, Exception):
                raise begun
            stored = stored._replace(upload_id=begun.upload.id)
            is_recorded = uploads.add(stored)
            file = opened.file._replace(upload=begun.upload)
            done = yield from self._send_and_complete(file, opened.parts, begun.intact, stored)
        except Exception as error:
            # The parts stay if a later run can use them.
            if stored.upload_id and not (may_pass(error) and is_recorded and stored.source):
                yield [Abort(stored)]
            if earlier is not None and not may_pass(error):
                raise _NotResumedError from error  # The journal may be what is wrong.
            raise
        finally:
            self._meter.moved = 0
        uploads.forget(stored.write_id)
        return done

    def _send_and_complete(
        self,
        file: Divided,
        wanted: Sequence[Part],
        intact: Sequence[SentPart],
        stored: StoredUpload,
    ) -> Steps[Done]:
        sent = {each.part.number: each for each in intact}
        for _ in range(MOST_READS + 1):
            yield from self._send(
                file, [it for it in wanted if it.number not in sent], sent, stored
            )
            in_order = [sent[number] for number in sorted(sent)]
            result = yield from _ask(Complete(self._serial, file, in_order, self._copy.reason))
            if isinstance(result, Done):
                return result
            for misread in result.parts:
                del sent[misread.number]
        raise blame_source(DamagedError())

    def _send(
        self, file: Divided, wanted: Sequence[Part], sent: dict[int, SentPart], stored: StoredUpload
    ) -> Steps[None]:
        """Even after a failure, wait for each part: one that lands after an abort would stay."""
        unsent, under_way, failure = deque(wanted), 0, None
        self._meter.moved = sum(each.part.size for each in sent.values())
        while under_way or unsent:
            count = min(self._ahead - under_way, len(unsent))
            result = yield [SendPart(self._serial, file, unsent.popleft()) for _ in range(count)]
            under_way += count - 1
            if isinstance(result, Exception):
                failure = failure or result
                unsent.clear()
                continue
            sent[result.part.number] = result
            self._meter.moved += result.part.size
            if stored.source:
                self._uploads.add_part(stored.write_id, result)
        if failure is not None:
            raise failure
