"""What the journal knows of two trees: the versions at which their files were last equal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from modfs.host.mount import Mount
from modfs.plugin import Entry
from modfs.storage.spill import batched, encoded
from modfs.transfer.journal.database import Connection, Journal, forgiving
from modfs.transfer.journal.folders import MOST_FOLDERS, FolderSums
from modfs.transfer.model import Place
from modfs.transfer.route import Transfer
from modfs.transfer.versions import lacks_attributes

Verdict = Literal["unchanged", "same content", "unknown"]
_KEYS_PER_STATEMENT = 900  # Old versions of SQLite take 999 parameters.
_LATEST_NS = 2**63 - 1  # SQLite's integers end in the year 2262.


class Equality(NamedTuple):
    name: str
    source_version: str
    target_version: str
    source_seen_ns: int
    """A new mode leaves an ETag as it was, and shows only in the store's own time. This is the
    time up to which the attributes are known."""
    target_seen_ns: int


class EqualFiles:
    """The same for both directions, so that syncing back after a download sends nothing."""

    def __init__(self, journal: Journal, transfer: Transfer) -> None:
        self.journal = journal
        self._mounts = transfer.route.source, transfer.route.target
        self._stem, sides = _split_stem(*map(_lasting, self._mounts, transfer.places))
        """The last directories that both roots share. They count as part of the names, so that a
        sync of two subfolders finds what a sync of the whole trees recorded."""
        self._is_swapped = sides[0] > sides[1]
        self._pair = self._find_pair(encoded(repr(sorted(sides))))
        has_sums = all(it.low_latency and it.can("list_versions") for it in self._mounts)
        self._sums = FolderSums() if has_sums and self._pair is not None else None

    @forgiving
    def _find_pair(self, database: Connection, places: bytes) -> int | None:
        query, today = "SELECT id, used_day FROM pairs WHERE places = ?", self.journal.today
        row = database.execute(query, (places,)).fetchone()
        if not self.journal.read_only and (row is None or row[1] != today):
            database.execute(
                "INSERT INTO pairs VALUES (NULL, ?, ?)"
                " ON CONFLICT (places) DO UPDATE SET used_day = excluded.used_day",
                (places, today),
            )
            row = database.execute(query, (places,)).fetchone()
        return row and int(row[0])

    @property
    def has_digests(self) -> bool:
        return self._sums is not None

    def judge(self, files: Sequence[tuple[str, Entry, Entry]]) -> Sequence[Verdict]:
        """Take names, each with its source and its target."""
        verdicts: Sequence[Verdict] = self._judge(files) or ["unknown"] * len(files)
        if self._sums is not None:
            self._sums.add(
                (name, source.version or "", old.version or "")
                for (name, source, old), verdict in zip(files, verdicts, strict=True)
                if verdict == "unchanged"
            )
        return verdicts

    @forgiving
    def digests_of(self, database: Connection, directory: str) -> tuple[str, str] | None:
        """Give the source's and the target's `FolderSums` from when their files were last equal."""
        query = "SELECT digests FROM folders WHERE pair = ? AND name = ?"
        row = database.execute(query, (self._pair, encoded(self._stem + directory))).fetchone()
        return row and self._apart(row[0])

    @forgiving
    def folders(
        self, database: Connection, if_files_reach: int
    ) -> list[tuple[str, tuple[str, str]]]:
        """Give `digests_of` the directories below the root, in order."""
        within, bounds = self._within()
        query = f"SELECT 1 FROM equal WHERE {within} LIMIT 1 OFFSET ?"
        if not database.execute(query, (*bounds, if_files_reach)).fetchone():
            return []
        query = (
            f"SELECT name, digests FROM folders WHERE {within} ORDER BY name LIMIT {MOST_FOLDERS}"
        )
        rows = database.execute(query, bounds)
        names = ((name.decode("utf-8", "surrogatepass"), digests) for name, digests in rows)
        return [
            (name[len(self._stem) :], self._apart(it)) for name, it in names if name != self._stem
        ]

    @forgiving
    def versions_of(
        self, database: Connection, names: Sequence[str]
    ) -> list[tuple[str, str] | None]:
        """Give the source's and the target's version of each name, from when it was last equal."""
        keys = [encoded(self._stem + name) for name in names]
        return [both and self._apart(both) for both in self._column(database, "versions", keys)]

    @forgiving
    def record_folders(self, database: Connection) -> None:
        if self._sums is not None and not self.journal.read_only:
            rows = (
                (self._pair, encoded(self._stem + directory), self._versions(*digests))
                for directory, digests in self._sums.drain()
            )
            database.executemany("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", rows)

    @forgiving
    def _judge(
        self, database: Connection, files: Sequence[tuple[str, Entry, Entry]]
    ) -> list[Verdict]:
        stem, versions = self._stem, self._versions
        keys = [(stem + name).encode("utf-8", "surrogatepass") for name, _, _ in files]
        verdicts: list[Verdict] = [
            "unchanged"
            if then and source.version and old.version
            and then == versions(source.version, old.version)
            else "unknown"
            for then, (_, source, old) in zip(
                self._column(database, "versions", keys), files, strict=True
            )
        ]  # fmt: skip
        for side, mount in enumerate(self._mounts):
            if any(lacks_attributes(mount, file[1 + side]) for file in files):  # type: ignore[arg-type]
                column = ("first_seen_ns", "second_seen_ns")[side ^ self._is_swapped]
                for index, seen_ns in enumerate(self._column(database, column, keys)):
                    entry = files[index][2] if side else files[index][1]
                    if verdicts[index] == "unchanged" and (entry.mtime_ns or 0) > seen_ns:
                        verdicts[index] = "same content"
        return verdicts

    @forgiving
    def record(self, database: Connection, files: Sequence[Equality]) -> None:
        if self._pair is None:
            return
        if self._sums is not None:
            self._sums.add(file[:3] for file in files)
        pair, stem, versions, turn = self._pair, self._stem, self._versions, self._is_swapped
        rows = [
            (
                pair,
                (stem + name).encode("utf-8", "surrogatepass"),
                versions(source, target),
                min(theirs if turn else ours, _LATEST_NS),
                min(ours if turn else theirs, _LATEST_NS),
            )
            for name, source, target, ours, theirs in files
        ]
        rows.sort()
        database.executemany("INSERT OR REPLACE INTO equal VALUES (?, ?, ?, ?, ?)", rows)

    @forgiving
    def prune(
        self, database: Connection, count: int, names: Iterable[Sequence[str]] | None
    ) -> None:
        """Forget all but the `count` names of a tree, once the rest outweighs the work.

        Without `names`, which unchanged directories do not tell, have the next run list them all.
        """
        stem, (within, bounds) = encoded(self._stem), self._within()
        (rows,) = database.execute(f"SELECT count(*) FROM equal WHERE {within}", bounds).fetchone()
        if rows <= count * 1.25 + 20:
            return
        database.execute(f"DELETE FROM folders WHERE {within}", bounds)
        if names is None:
            return
        database.execute("CREATE TEMP TABLE kept (name BLOB PRIMARY KEY) WITHOUT ROWID")
        keys = ((stem + encoded(name),) for batch in names for name in batch)
        database.executemany("INSERT OR IGNORE INTO kept VALUES (?)", keys)
        database.execute(f"DELETE FROM equal WHERE {within} AND name NOT IN kept", bounds)
        database.execute("DROP TABLE kept")

    def _versions(self, source: str, target: str) -> str:
        if self._is_swapped:
            source, target = target, source
        return f"{len(source)} {source} {target}"

    def _within(self) -> tuple[str, tuple[object, ...]]:
        """Give the condition that selects this tree's rows, and its values."""
        stem = encoded(self._stem)
        return "pair = ? AND name >= ? AND name < ?", (self._pair, stem, stem + b"\xff")

    def _apart(self, versions: str) -> tuple[str, str]:
        length, _, both = versions.partition(" ")
        first, second = both[: int(length)], both[int(length) + 1 :]
        return (second, first) if self._is_swapped else (first, second)

    def _column(self, database: Connection, column: str, keys: list[bytes]) -> list[Any]:
        found: dict[bytes, Any] = {}
        for batch in batched(keys, _KEYS_PER_STATEMENT):
            marks = ",".join("?" * len(batch))
            query = f"SELECT name, {column} FROM equal WHERE pair = ? AND name IN ({marks})"
            found.update(database.execute(query, (self._pair, *batch)))
        return list(map(found.get, keys))


def _lasting(mount: Mount, place: Place) -> Place:
    """A machine's name changes with each container, and versions tell its files apart anyway."""
    is_own_disk = mount.features >= {"machine_root", "no_network"}
    return place._replace(store=("" if is_own_disk else place.store) + mount.view)


def _split_stem(source: Place, target: Place) -> tuple[str, list[tuple[str, str]]]:
    first, second = source.path.split("/"), target.path.split("/")
    shared: list[str] = []
    while first and second and first[-1] == second[-1]:
        shared.insert(0, first.pop())
        second.pop()
    return "/".join(shared), [(source.store, repr(first)), (target.store, repr(second))]
