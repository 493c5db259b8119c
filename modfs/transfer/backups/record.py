"""The record of a run in a backup folder. docs/backups.md gives the format."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

from modfs.errors import os_error
from modfs.host.location import Location
from modfs.host.threads import map_ordered
from modfs.plugin import Attributes, WriteOptions
from modfs.redaction import redact, redact_uri
from modfs.storage import verify, walk
from modfs.toolkit.checksums import crc32
from modfs.toolkit.paths import last_name
from modfs.transfer.report import RecordedRun
from modfs.transfer.route import naming, place_of

FORMAT = 1
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{8}")
_PASSWORD = re.compile(r"\A([^:/]+://[^:/]*):[^/]*@")


class State(NamedTuple):
    """What a name holds, before or after a step."""

    kind: str
    """`file`, `link` or `directory`."""
    size: int | None = None
    checksum: str | None = None
    """Of a new file, as `algorithm:digest`. None if it changed while it was read."""
    kept: str | None = None
    """Where an old file is, below the run's folder."""
    mtime_ns: int | None = None
    mode: int | None = None
    link: str | None = None
    headers: dict[str, str] | None = None
    metadata: dict[str, str] | None = None
    """These two only where the backup folder's store cannot hold them."""


class Change(NamedTuple):
    name: str
    """Below the root. A directory's is empty, or ends in `/`."""
    old: State | None
    new: State | None


class Root(NamedTuple):
    """Where the names of some changes start."""

    uri: str
    follows_links: bool = False
    """Whether a link at a name was written through."""
    store: str | None = None
    """Which object store the URI meant, since an endpoint or an account is no part of it."""


def without_password(uri: str) -> str:
    return _PASSWORD.sub(r"\1@", uri)


def store_of(place: Location) -> str | None:
    if not (place.mount.is_flat and "locate" in place.mount.native):
        return None
    with naming(place):
        return redact(place_of(place.mount, place.prefix).store)


def heading(
    command: str, sources: Sequence[Location], targets: Sequence[Location], undoes: str | None
) -> dict[str, object]:
    ours, theirs = ([redact_uri(it.absolute_uri) for it in side] for side in (sources, targets))
    return {"command": command, "sources": ours, "targets": theirs, "undoes": undoes}


class Record:
    """One run's folder. Each file in it is written once, and is durable before anything follows."""

    def __init__(self, backups: Location, run_id: str) -> None:
        self.id = run_id
        self.folder = backups.child(f"{run_id}/")
        self._segments = 0

    @classmethod
    def begin(cls, backups: Location, token: str, heading: Mapping[str, object]) -> Record:
        now = datetime.now(UTC)
        record = cls(backups, f"{now:%Y%m%dT%H%M%S.%f}Z-{token[:8]}")
        mount, prefix = record.folder.mount, record.folder.prefix
        if not mount.is_flat and mount.can("set_attributes"):
            # A file may have relied on its directory to keep others out.
            with naming(backups), contextlib.suppress(PermissionError):
                mount.filesystem.makedirs(prefix)
                mount.filesystem.set_attributes(prefix, Attributes(mode=0o700))
        facts = {"format": FORMAT, "started": now.isoformat(), "token": token}
        record._write("run.json", [{**facts, **heading}])
        return record

    def add(self, root: Root, changes: Sequence[Change]) -> None:
        self._segments += 1
        lines = [
            {"name": name, "old": _fields(old), "new": _fields(new)} for name, old, new in changes
        ]
        self._write(f"steps/{self._segments:08}.jsonl", [root._asdict(), *lines])

    def end(self, counts: Mapping[str, int]) -> None:
        self._write("end.json", [counts])

    def summary(self) -> RecordedRun | None:
        """Give None for a run that died before it had recorded, and so done, anything."""
        with self._reading():
            try:
                (heading,) = self._read("run.json")
            except FileNotFoundError:
                return None
            if heading["format"] != FORMAT:
                reason = f"The record has format {heading['format']}; a newer modfs must undo it"
                raise self.folder.explain(os_error(errno.ENOTSUP, reason))
            counts = None
            with contextlib.suppress(FileNotFoundError):
                (counts,) = self._read("end.json")
            started = datetime.fromisoformat(heading["started"])
            facts = {name: heading[name] for name in ("command", "sources", "targets", "undoes")}
            return RecordedRun(self.id, started, counts=counts, **facts)

    def token(self) -> str | None:
        with self._reading():
            return cast("str | None", self._read("run.json")[0].get("token"))

    def changes(self) -> Iterator[tuple[Root, list[Change]]]:
        with self._reading():
            names = []
            with contextlib.suppress(FileNotFoundError):
                names = [last_name(it.path) for it in walk.children(self.folder.child("steps/"))]
            for name in sorted(it for it in names if re.fullmatch(r"\d+\.jsonl", it)):
                root, *lines = self._read(f"steps/{name}")
                start = Root(root["uri"], root["follows_links"], root.get("store"))
                yield start, list(map(_change, lines))

    def _write(self, name: str, lines: Sequence[Mapping[str, object]]) -> None:
        file, data = (
            self.folder.child(name),
            "".join(f"{json.dumps(it)}\n" for it in lines).encode(),
        )
        is_durable = "durable_write" in file.mount.features
        options = WriteOptions(len(data), durable=is_durable, crc32=crc32(data))
        with naming(file):
            file.mount.writable.write(file.path, io.BytesIO(data), options)

    def _read(self, name: str) -> list[Any]:
        file = self.folder.child(name)
        with naming(file):
            lines = verify.read_file(file.mount, file.path)[1].splitlines()
        return [json.loads(line) for line in lines if line.strip()]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            reason = f"The run's record is damaged ({error}); its old files are in files/"
            raise self.folder.explain(os_error(errno.EBADMSG, reason)) from None


def records_in(backups: Location) -> list[Record]:
    """The latest comes last."""
    names = (last_name(entry.path) for entry in walk.children(backups) if entry.is_dir)
    return [Record(backups, name) for name in sorted(filter(_RUN_ID.fullmatch, names))]


def runs_in(backups: Location) -> list[RecordedRun]:
    return list(
        filter(None, map_ordered(Record.summary, records_in(backups), backups.mount.overlap))
    )


def _fields(state: State | None) -> dict[str, object] | None:
    return state and {name: it for name, it in state._asdict().items() if it is not None}


def _change(line: Mapping[str, Any]) -> Change:
    old, new = (
        fields and State(**{name: fields[name] for name in State._fields if name in fields})
        for fields in (line["old"], line["new"])
    )
    if old and old.kept is not None and ".." in old.kept.split("/"):
        raise ValueError(f"{old.kept} lies outside it")
    return Change(line["name"], old, new)
