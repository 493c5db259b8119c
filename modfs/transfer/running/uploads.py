"""Steering a large file through its steps, so that a later run can resume it."""

from __future__ import annotations

import contextlib
import hashlib
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from modfs.plugin import (
    DeclinedError,
    Part,
    SourceChangedError,
    Upload,
)
from modfs.storage.spill import encoded
from modfs.transfer.control import Meter, StoppedError
from modfs.transfer.moving import parts
from modfs.transfer.moving.mover import ATTEMPTS
from modfs.transfer.moving.reading import MOST_READS, DamagedError
from modfs.transfer.records.leftovers import (
    StreamRecord,
    discard,
    is_abandoned,
    may_pass,
    mount_name,
    sweep,
)
from modfs.transfer.route import MIB, blame_source, blame_target, is_missing, is_native, place_of
from modfs.transfer.tasks import (
    Copy,
    CopyInOrder,
    Done,
    OpenUpload,
    Place,
    SendPart,
    SentPart,
    StoredUpload,
)

if TYPE_CHECKING:
    from modfs.transfer.running.job import Job

_PARTS_AHEAD = 32


class LargeFile:
    """Methods that take a meter run on a worker, and the others on the coordinator."""

    def __init__(self, job: Job, task: Copy) -> None:
        self._job = job
        self._run = job.run
        self._mover = job.mover
        self._route = job.mover.route
        self._task = task
        self._server_side = job.mover.copies_in_store
        self._attempts_left = ATTEMPTS
        self._repairs_left = MOST_READS
        self._reset()

    def _reset(self) -> None:
        self._opening: OpenUpload | None = None
        self._stored: StoredUpload | None = None
        self._recorded = False
        self._unsent: deque[Part] = deque()
        self._sent: dict[int, SentPart] = {}
        self._sending = 0
        self._error: Exception | None = None

    def start(self) -> None:
        route = self._route
        divisible = self._task.source.size >= 0 and not route.manner.in_order
        if divisible and not is_missing(route.target, "begin_upload"):
            self._run.workers.put(self._open, None, self._opened, MIB)
        else:
            self._carry_in_order()

    # In order

    def _carry_in_order(self) -> None:
        task, route, remote = self._task, self._route, self._job.lane.remote
        options = self._mover.options(task.source, task.serial)
        record = StreamRecord(self._run, route.target, task.path, options)

        def carry(_: CopyInOrder, meter: Meter) -> Done:
            return self._mover.copy_in_order(task, meter, lambda it: setattr(record, "writer", it))

        def carried(_: CopyInOrder, result: Done | Exception) -> None:
            record.end(result)
            self._end(result)

        most = 24 * MIB if route.target.low_latency else 80 * MIB
        held = min(2 * task.source.size, most) if task.source.size >= 0 else most
        if remote is None or task.source.special:
            self._run.workers.put(carry, CopyInOrder(task), carried, held)
        else:
            remote.put(CopyInOrder(task), task.source.size, carried, carry, held)

    # In parts

    def _open(self, _: None, meter: Meter) -> tuple[OpenUpload, Place, str] | None:
        route = self._route
        place = place_of(route.target, self._task.path)
        origin = place_of(route.source, self._task.source.path)
        opening = parts.open_source(self._mover, self._task, self._server_side)
        if opening is None:
            return None
        source, fingerprint = opening.source, ""
        if source.version is not None and opening.settled:
            facts = (origin, source.version, source.size, opening.upload.options.attributes)
            # Hashed, since the path of a URL can be a secret.
            text = repr((facts, opening.part_size, opening.server_side, opening.checksum))
            fingerprint = hashlib.sha256(encoded(text)).hexdigest()
        return opening, place, fingerprint

    def _opened(self, _: None, result: tuple[OpenUpload, Place, str] | Exception | None) -> None:
        if result is None:
            return self._carry_in_order()
        if isinstance(result, Exception):
            return self._fail(result)
        self._opening, place, fingerprint = result
        run, target, (path, _id, options) = self._run, self._route.target, self._opening.upload
        assert options.write_id is not None
        run.runs.register()
        self._stored = StoredUpload(
            options.write_id, run.runs.token, place, mount_name(target), path, options.follow_link
        )._replace(source=fingerprint if is_native(target, "confirm_parts") else "")
        earlier = None
        for stored in run.journal.uploads(place.store) or ():
            if stored.place == place and earlier is None and self._adopt(stored):
                earlier = stored, run.journal.parts(stored.write_id) or []
            elif stored.place == place:
                sweep(run, target, [stored._replace(path=path)])
            elif is_abandoned(stored, target):
                sweep(run, target, [stored])
        return run.workers.put(self._begin, earlier, self._begun, MIB)

    def _adopt(self, stored: StoredUpload) -> bool:
        run = self._run
        assert self._stored is not None
        return bool(
            stored.source
            and (stored.source, stored.follow_link)
            == (self._stored.source, self._stored.follow_link)
            and run.runs.is_dead(stored.run, if_unknown=True)
            and run.journal.adopt_upload(stored, run.runs.token)
        )

    def _begin(
        self, earlier: tuple[StoredUpload, list[SentPart]] | None, meter: Meter
    ) -> tuple[Upload, list[SentPart]]:
        assert self._opening is not None
        upload, writable = self._opening.upload, self._route.target.writable
        if earlier is not None:
            stored, sent = earlier
            options = upload.options._replace(write_id=stored.write_id)
            resumed = Upload(upload.path, stored.upload_id, options)
            expected = set(self._opening.parts())
            sent = [each for each in sent if Part(*each.part[:3]) in expected]
            try:
                intact = set(writable.confirm_parts(resumed, [each.part for each in sent]))
                return resumed, [each for each in sent if each.part in intact]
            except (FileNotFoundError, PermissionError):
                with contextlib.suppress(OSError):
                    writable.abort_upload(resumed)
        return upload._replace(id=writable.begin_upload(upload.path, upload.options)), []

    def _begun(
        self,
        earlier: tuple[StoredUpload, list[SentPart]] | None,
        result: tuple[Upload, list[SentPart]] | Exception,
    ) -> None:
        if isinstance(result, Exception):
            return self._fail(blame_target(result))
        (upload, sent), run = result, self._run
        assert self._opening is not None
        assert self._stored is not None
        assert upload.options.write_id is not None
        if earlier is not None and earlier[0].write_id != upload.options.write_id:
            run.journal.forget_upload(earlier[0].write_id)
        self._opening = self._opening._replace(upload=upload)
        self._stored = self._stored._replace(write_id=upload.options.write_id, upload_id=upload.id)
        self._recorded = run.runs.is_registered and bool(run.journal.add_upload(self._stored))
        for each in sent:
            self._count(each)
        return self._send([it for it in self._opening.parts() if it.number not in self._sent])

    def _send(self, more: Sequence[Part] = ()) -> None:
        assert self._opening is not None
        self._unsent += more
        remote = self._job.lane.remote
        if self._run.pace.stop.is_set():
            self._error = self._error or StoppedError()
        ahead = _PARTS_AHEAD if remote is None else _PARTS_AHEAD * 32
        while self._unsent and self._sending < ahead and self._error is None:
            self._sending += 1
            task = SendPart(self._opening, self._unsent.popleft())
            held = parts.bytes_held(self._route, task)
            if remote is None:
                self._run.workers.put(self._send_part, task, self._part_sent, held)
            else:
                task = task._replace(upload=self._opening._replace(reader=None))
                remote.put(task, task.part.size, self._part_sent, self._send_part, held)
        if self._sending:
            return
        if self._error is not None:
            self._fail(self._error)
        else:
            self._run.workers.put(self._finish, None, self._finished, 8 * MIB)

    def _send_part(self, task: SendPart, meter: Meter) -> SentPart:
        if self._error is not None:
            raise StoppedError
        return parts.send_part(self._route, task, meter)

    def _part_sent(self, task: SendPart, result: SentPart | Exception) -> None:
        assert self._stored is not None
        self._sending -= 1
        if isinstance(result, Exception):
            self._error = self._error or result
        else:
            self._count(result)
            if self._recorded and self._stored.source:
                self._run.journal.add_part(self._stored.write_id, result)
        self._send()

    def _count(self, sent: SentPart) -> None:
        self._sent[sent.part.number] = sent
        self._run.bytes_done += sent.part.size

    def _finish(self, _: None, meter: Meter) -> Done | list[Part]:
        assert self._opening is not None
        sent = [self._sent[number] for number in sorted(self._sent)]
        return parts.finish(self._mover, self._opening, sent, self._task.reason, meter)

    def _finished(self, _: None, result: Done | list[Part] | Exception) -> None:
        assert self._stored is not None
        if isinstance(result, Exception):
            self._fail(result)
        elif isinstance(result, Done):
            self._run.journal.forget_upload(self._stored.write_id)
            self._end(result)
        elif not self._repairs_left:
            self._fail(blame_source(DamagedError()))
        else:
            self._repairs_left -= 1
            for part in result:
                self._run.bytes_done -= self._sent.pop(part.number).part.size
            self._send(result)

    def _fail(self, error: Exception) -> None:
        """Keep the parts if a later run can use them, and otherwise discard them first."""
        stored, run = self._stored, self._run
        stopped = run.pace.stop.is_set()
        if stored is None or not stored.upload_id:
            return self._try_again(error)
        if (stopped or may_pass(error)) and self._recorded and stored.source:
            return self._end(error)

        def discarded(_: None, result: Exception | None) -> None:
            if result is None:
                run.journal.forget_upload(stored.write_id)
            self._try_again(error)

        if not stopped:
            return run.workers.put(lambda *_: discard(self._route.target, stored), None, discarded)
        with contextlib.suppress(Exception):  # The workers take no more tasks.
            discard(self._route.target, stored)
            run.journal.forget_upload(stored.write_id)
        return self._end(error)

    def _try_again(self, error: Exception) -> None:
        self._attempts_left -= 1
        declined = isinstance(error, DeclinedError) and self._server_side
        if not (declined or (isinstance(error, SourceChangedError) and self._attempts_left)):
            return self._end(error)
        self._release()
        self._task = self._task._replace(serial=next(self._run.serials))
        if declined:
            self._server_side = False
            return self._run.workers.put(self._copy_at_once, None, self._copied_at_once, MIB)
        return self.start()

    def _copy_at_once(self, _: None, meter: Meter) -> Done:
        """A store that cannot copy parts may still copy the whole."""
        listed, path, reason, serial, _old = self._task
        source = self._route.source.filesystem.stat(listed.path)
        return self._mover.copy_in_store(source, path, reason, serial)

    def _copied_at_once(self, _: None, result: Done | Exception) -> None:
        if isinstance(result, DeclinedError | SourceChangedError):
            self.start()
        else:
            self._end(result)

    def _release(self) -> None:
        self._run.bytes_done -= sum(each.part.size for each in self._sent.values())
        if self._opening is not None and self._opening.reader is not None:
            with contextlib.suppress(OSError):
                self._route.source.random_access.close_reader(self._opening.reader)
        self._reset()

    def _end(self, result: Done | Exception) -> None:
        self._release()
        self._job.receive(self._task, result)
        self._job.lane.end_large()
