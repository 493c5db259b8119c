"""The one function through which every task runs, on whichever thread, process or machine."""

from __future__ import annotations

import contextlib
import errno
import traceback
from collections.abc import Callable, Sequence
from typing import Any, cast

from modfs.errors import SourceChangedError, os_error
from modfs.plugin import DeclinedError, Entry
from modfs.storage.remove import remove_names
from modfs.transfer import model
from modfs.transfer.control import Meter
from modfs.transfer.model import Copy, Done, Removed, Result, Task, TooLarge
from modfs.transfer.route import Route, blame_source, blame_target
from modfs.transfer.work import batches, directories, files, parts, retiring, reuse, streams
from modfs.transfer.work.compare import compare


def perform(route: Route, tasks: Sequence[Task], meter: Meter) -> list[Result]:
    """Give each task's result, which may be an exception."""
    if len(tasks) > 1 and batches.suits(route) and all(map(batches.fits, tasks)):
        try:
            return batches.copy_together(route, cast(Sequence[Copy], tasks), meter)
        except Exception as error:
            return [error] * len(tasks)
    if len(tasks) > 1 and batches.suits_the_store(route) and not meter.pace.stop.is_set():
        copied = zip(tasks, batches.copy_in_store(route, tasks), strict=True)
        return [done or _attempt(route, task, meter) for task, done in copied]
    return [_attempt(route, task, meter) for task in tasks]


def _attempt(route: Route, task: Task, meter: Meter) -> Result:
    work, blame = _WORK[type(task)]
    try:
        if type(task) is not model.Abort:  # Clearing up goes on after Ctrl-C.
            meter.pace.check()
        return work(route, task, meter)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # They may hold large buffers.
        return blame(error)
    finally:
        meter.moved = 0


def _copy(route: Route, copy: Copy, meter: Meter) -> Done | TooLarge:
    """Rename, compare, link, copy in the store, or carry the bytes: whichever comes first."""
    policy, source = route.policy, copy.source
    if policy.renames and source.link is None and not policy.dry_run:
        with contextlib.suppress(DeclinedError):
            route.target.filesystem.rename(source.path, copy.path)
            return Done("move", source.size, copy.reason)
    if copy.old is not None:
        verdict = compare(route, copy, meter)
        if not isinstance(verdict, str):
            if policy.moves:
                raise os_error(errno.EEXIST, retiring.MAYBE_ONE_FILE)
            return verdict
        if policy.asks_first:
            return Done("differs", reason=verdict)
        copy = copy._replace(reason=verdict, old=None)
    if policy.dry_run:
        action = "update" if copy.reason == files.AMENDED else "copy"
        return Done(action, max(source.size, 0), copy.reason)
    if copy.reason == model.STILL_OPEN:
        return streams.copy_prefix(route, copy, meter)
    if done := _without_sending(route, copy, meter):
        return done
    for _ in range(files.ATTEMPTS):
        with contextlib.suppress(SourceChangedError):
            return _copy_version(route, copy, source, meter)
        meter.moved = 0
        source = files.stat_again(route, source)
    return streams.copy_prefix(route, copy, meter)


def _without_sending(route: Route, copy: Copy, meter: Meter) -> Done | None:
    if copy.twin is not None:
        with contextlib.suppress(OSError):
            route.target.filesystem.make_hard_link(copy.twin, copy.path)
            return Done("copy", copy.source.size, copy.reason)
    # In parts, a large file is checked before it is published, and hashed only once.
    goes_in_parts = route.can_patch and copy.source.size > parts.LARGEST_STORE_COPY
    if copy.base is not None and copy.base.source_version is not None and not goes_in_parts:
        return reuse.copy_renamed(route, copy, copy.base, meter)
    return None


def _copy_version(route: Route, copy: Copy, source: Entry, meter: Meter) -> Done | TooLarge:
    if route.declines_left > 0 and source.size >= 0:
        if parts.copies_in_parts(route, source):
            return TooLarge(copy._replace(source=source))
        try:
            return files.copy_in_store(route, copy, source)
        except DeclinedError:
            route.declines_left -= 1
    if 0 <= source.size <= route.whole_limit:
        return files.copy_whole(route, copy, source, meter)
    return TooLarge(copy._replace(source=source))


def _copy_in_store(route: Route, task: model.CopyInStore, meter: Meter) -> Done:
    return files.copy_in_store(route, task.copy, files.stat_again(route, task.copy.source))


def _link(route: Route, step: model.Link, meter: Meter) -> Done:
    assert step.source.link is not None
    if not route.policy.dry_run:
        route.target.filesystem.make_link(step.path, step.source.link)
    return Done("link", 0, step.reason)


def _remove(route: Route, step: model.Remove, meter: Meter) -> Removed:
    return Removed({} if route.policy.dry_run else remove_names(route.target, list(step.sizes)))


def _abort(route: Route, step: model.Abort, meter: Meter) -> Done:
    parts.abort(route.target, step.upload)
    return Done("")


_Work = Callable[[Route, Any, Meter], Result]
_WORK: dict[type, tuple[_Work, Callable[[Exception], Exception]]] = {
    Copy: (_copy, blame_source),
    model.Link: (_link, blame_target),
    model.MakeDirectory: (directories.make_directory, blame_target),
    model.Unlock: (directories.unlock, blame_target),
    model.FinishDirectory: (directories.finish_directory, blame_target),
    model.Remove: (_remove, blame_target),
    model.Retire: (retiring.retire, blame_source),
    model.RetireDirectories: (retiring.retire_directories, blame_source),
    model.Abort: (_abort, blame_target),
    model.Open: (parts.open_source, blame_source),
    model.Begin: (parts.begin, blame_target),
    model.SendPart: (parts.send_part, blame_target),
    model.Complete: (parts.complete, blame_target),
    model.Stream: (lambda route, it, meter: streams.stream(route, it.copy, meter), blame_source),
    model.CopyInStore: (_copy_in_store, blame_source),
    model.CopyPrefix: (
        lambda route, it, meter: streams.copy_prefix(route, it.copy, meter),
        blame_source,
    ),
}
"""Each task's function, and the end that is at fault unless the function says otherwise."""
