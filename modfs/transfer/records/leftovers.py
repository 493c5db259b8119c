"""Keeping track of unfinished uploads, and clearing away those of dead runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from modfs.errors import marks
from modfs.plugin import (
    Upload,
    WriteOptions,
    temporary_name,
)
from modfs.redaction import redact
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.control import StoppedError
from modfs.transfer.route import is_missing, place_of
from modfs.transfer.tasks import (
    Place,
    StoredUpload,
)

if TYPE_CHECKING:
    from modfs.host.mount import Mount
    from modfs.transfer.running.engine import Run

ABANDONED_DAYS = 7
"""Until then an upload elsewhere in the store waits for its own command to come back."""


def mount_name(mount: Mount) -> str:
    return redact(f"{mount.scheme}://{mount.authority}")


def discard(mount: Mount, stored: StoredUpload) -> None:
    """Remove what an unfinished upload or stream has left in the store."""
    if stored.upload_id:
        options = WriteOptions(write_id=stored.write_id, follow_link=stored.follow_link)
        mount.writable.abort_upload(Upload(stored.path, stored.upload_id, options))
    elif not is_missing(mount, "delete"):
        staged = parent_prefix(stored.path) + temporary_name(stored.write_id)
        for error in mount.filesystem.delete_many([staged]).values():
            raise error


def sweep(run: Run, mount: Mount, doomed: Sequence[StoredUpload]) -> None:
    """Start to discard those of `doomed` whose run is dead. One that resists waits its turn."""

    def discarded(stored: StoredUpload, result: Exception | None) -> None:
        if result is None:
            run.journal.forget_upload(stored.write_id)

    for stored in doomed:
        dead = run.runs.is_dead(stored.run, if_unknown=True)
        if dead and run.journal.adopt_upload(stored, run.runs.token):
            run.workers.put(lambda it, _: discard(mount, it), stored, discarded)


def is_abandoned(stored: StoredUpload, mount: Mount) -> bool:
    return stored.age_days >= ABANDONED_DAYS and stored.mount == mount_name(mount)


def sweep_tree(run: Run, mount: Mount, prefix: str, root: Place) -> set[str]:
    """Discard what a run has not resumed in its tree, and give the `write_id`s that remain."""
    chosen = run.settings.filter
    for stored in run.journal.uploads(root.store) or ():
        name = stored.place.path[len(root.path) :]
        if root.holds(stored.place):
            if not (chosen and (chosen.excludes_directory(name) or chosen.excludes(name))):
                sweep(run, mount, [stored._replace(path=prefix + name)])
        elif is_abandoned(stored, mount):
            sweep(run, mount, [stored])
    run.drain()
    return {stored.write_id for stored in run.journal.uploads(root.store) or ()}


class StreamRecord:
    """Keeps the journal told of what a stream would leave behind if the process were killed."""

    def __init__(self, run: Run, mount: Mount, path: str, options: WriteOptions) -> None:
        assert options.write_id is not None
        self._run = run
        self.writer: Any = None
        """Set by the worker."""
        run.runs.register()
        place = place_of(mount, path)
        self._stored = StoredUpload(
            options.write_id, run.runs.token, place, mount_name(mount), path, options.follow_link
        )
        earlier = run.journal.uploads(*place) or []
        sweep(run, mount, [stored._replace(path=path) for stored in earlier])
        if run.runs.is_registered:
            run.journal.add_upload(self._stored)
        run.pollers = [*run.pollers, self._poll]

    def end(self, result: object) -> None:
        self._run.pollers = [poll for poll in self._run.pollers if poll != self._poll]
        # After a failure the writer has tried to clean up, but perhaps could not reach the store.
        if not (isinstance(result, Exception) and may_pass(result)):
            self._run.journal.forget_upload(self._stored.write_id)

    def _poll(self) -> None:
        upload = self.writer and self.writer.upload
        if upload and upload.id != self._stored.upload_id and self._run.runs.is_registered:
            self._stored = self._stored._replace(upload_id=upload.id)
            self._run.journal.add_upload(self._stored)


def may_pass(error: Exception) -> bool:
    return isinstance(error, StoppedError) or marks(error).passing
