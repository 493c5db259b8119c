"""Unfinished uploads: resuming those of dead runs, and clearing away what cannot be resumed."""

from __future__ import annotations

from collections.abc import Callable

from modfs.host.mount import Mount
from modfs.plugin import Part
from modfs.redaction import redact
from modfs.storage.spill import encoded
from modfs.transfer.journal.database import Connection, Journal, forgiving
from modfs.transfer.journal.runs import Runs
from modfs.transfer.model import Abort, Place, SentPart, StoredUpload

ABANDONED_DAYS = 7
"""Until then an upload elsewhere in the store waits for its own command to come back."""


class Uploads:
    """Those into one store."""

    def __init__(self, journal: Journal, runs: Runs, mount: Mount) -> None:
        self.journal = journal
        self.runs = runs
        self._mount = redact(f"{mount.scheme}://{mount.authority}")

    def new(self, write_id: str, place: Place, path: str, follow_link: bool) -> StoredUpload:
        self.runs.register()
        return StoredUpload(write_id, self.runs.token, place, self._mount, path, follow_link)

    def claim(self, wanted: StoredUpload) -> tuple[StoredUpload | None, list[Abort]]:
        """Give an upload that can stand for `wanted`, and the steps that clear away the others."""
        earlier, doomed = None, []
        for stored in self._in(wanted.place.store) or ():
            is_alike = (stored.source, stored.follow_link) == (wanted.source, wanted.follow_link)
            if stored.place != wanted.place:
                doomed += [stored] * self._is_abandoned(stored)
            elif earlier is None and wanted.source and is_alike and self._take_over(stored):
                earlier = stored
            else:
                doomed.append(stored._replace(path=wanted.path))
        return earlier, [Abort(stored) for stored in doomed if self._take_over(stored)]

    def sweep(self, root: Place, prefix: str, is_excluded: Callable[[str], bool]) -> list[Abort]:
        """Give the steps that clear away what a run has not resumed in its tree."""
        doomed = []
        for stored in self._in(root.store) or ():
            name = stored.place.path[len(root.path) :]
            if not root.holds(stored.place):
                doomed += [stored] * self._is_abandoned(stored)
            elif not is_excluded(name):
                doomed.append(stored._replace(path=prefix + name))
        return [Abort(stored) for stored in doomed if self._take_over(stored)]

    def write_ids(self, store: str) -> set[str]:
        return {stored.write_id for stored in self._in(store) or ()}

    def add(self, upload: StoredUpload) -> bool:
        """Say whether a later run will know of it."""
        return self.runs.is_registered and bool(self._add(upload))

    def parts_of(self, upload: StoredUpload | None) -> list[SentPart]:
        return (upload and self._parts_of(upload.write_id)) or []

    def _is_abandoned(self, stored: StoredUpload) -> bool:
        return stored.age_days >= ABANDONED_DAYS and stored.mount == self._mount

    def _take_over(self, stored: StoredUpload) -> bool:
        """Become the owner of a dead run's upload, unless another run got there first."""
        is_dead = self.runs.is_registered and self.runs.is_dead(stored.run, if_unknown=True)
        return is_dead and bool(self._adopt(stored))

    @forgiving
    def _adopt(self, database: Connection, upload: StoredUpload) -> bool:
        statement = "UPDATE uploads SET run = ?, day = ? WHERE write_id = ? AND run = ?"
        values = (self.runs.token, self.journal.today, upload.write_id, upload.run)
        return database.execute(statement, values).rowcount == 1

    @forgiving
    def _add(self, database: Connection, upload: StoredUpload) -> bool:
        names = map(encoded, (*upload.place, upload.mount, upload.path))
        details = (upload.follow_link, upload.upload_id, upload.source, self.journal.today)
        row = (upload.write_id, upload.run, *names, *details)
        database.execute("INSERT OR REPLACE INTO uploads VALUES (?,?,?,?,?,?,?,?,?,?)", row)
        return True

    @forgiving
    def _in(self, database: Connection, store: str) -> list[StoredUpload]:
        uploads = []
        for row in database.execute("SELECT * FROM uploads WHERE store = ?", (encoded(store),)):
            write_id, run, _, at, mount, path, follow_link, upload_id, source, day = (
                value.decode("utf-8", "surrogatepass") if isinstance(value, bytes) else str(value)
                for value in row
            )
            head = (write_id, run, Place(store, at), mount, path, follow_link == "1")
            uploads.append(StoredUpload(*head, upload_id, source, self.journal.today - int(day)))
        return uploads

    @forgiving
    def add_part(self, database: Connection, write_id: str, sent: SentPart) -> None:
        row = (write_id, *sent.part[:5], sent.digest)
        database.execute("INSERT OR REPLACE INTO parts VALUES (?,?,?,?,?,?,?)", row)

    @forgiving
    def _parts_of(self, database: Connection, write_id: str) -> list[SentPart]:
        rows = database.execute("SELECT * FROM parts WHERE write_id = ?", (write_id,))
        return [SentPart(Part(*row[1:6]), row[6]) for row in rows]

    @forgiving
    def forget(self, database: Connection, write_id: str) -> None:
        database.execute("DELETE FROM parts WHERE write_id = ?", (write_id,))
        database.execute("DELETE FROM uploads WHERE write_id = ?", (write_id,))
