from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from modfs.cli.entries import entry_record
from modfs.cli.parsing import URI, Command, json_option
from modfs.cli.session import Session
from modfs.cli.text import human_size, quoted, table, utc_time
from modfs.plugin import Attributes
from modfs.redaction import redact

if TYPE_CHECKING:
    from modfs.plugin import Entry


@click.command(
    cls=Command,
    examples="""
    modfs stat s3://bucket/model.pt
    modfs stat --json s3://bucket/model.pt | jq -r .version
    """,
)
@click.argument("uris", metavar="URI...", nargs=-1, required=True, type=URI)
@json_option
@click.pass_obj
def stat(session: Session, uris: tuple[str, ...], as_json: bool) -> None:
    """Show all that is known of files and directories."""
    fs, output = session.fs, session.output
    first = True
    for uri in uris:
        with session.attempting(uri):
            entry = fs.stat(uri)
            record = _record(entry)
            if as_json:
                output.record(record)
                continue
            for line in [""] * (not first) + table(_rows(entry, record)):
                output.line(line)
            first = False


def _record(entry: Entry) -> dict[str, Any]:
    attributes = entry.attributes or Attributes()
    preserved = None if attributes.mtime_ns == entry.mtime_ns else attributes.mtime_ns
    return {
        **entry_record(entry, redact(entry.path)),
        "preserved_mtime": None if preserved is None else utc_time(preserved),
        "mode": None if attributes.mode is None else f"{attributes.mode:03o}",
        "version": entry.version,
        "link": entry.link,
        "checksums": {checksum.algorithm: checksum.digest for checksum in entry.checksums},
        "headers": dict(attributes.headers),
        "metadata": dict(attributes.metadata),
    }


def _rows(entry: Entry, record: dict[str, Any]) -> list[tuple[str, str]]:
    in_units = f" ({human_size(entry.size)})" if entry.size >= 1024 else ""
    rows = [
        ("path", quoted(record["path"])),
        ("type", "directory" if entry.is_dir else "special" if entry.special else "file"),
        ("size", None if entry.is_dir else f"{entry.size}{in_units}"),
        *((name, record[name]) for name in ("mtime", "preserved_mtime", "mode", "version", "link")),
        *record["checksums"].items(),
        *record["headers"].items(),
        *((f"metadata.{name}", value) for name, value in record["metadata"].items()),
    ]
    return [(f"{name}:", value) for name, value in rows if value is not None]
