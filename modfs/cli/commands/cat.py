from __future__ import annotations

import errno
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO, cast

import click

from modfs import transfer
from modfs.cli.offers import at_option
from modfs.cli.parsing import URI, Command, offset, size
from modfs.cli.session import Session
from modfs.cli.sources import expand
from modfs.errors import os_error
from modfs.host.threads import map_ordered

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem

_PIECE = 8 * 2**20


def _byte_range(text: str) -> slice:
    """As in HTTP, the last byte is included."""
    first, dash, last = (it.strip() for it in text.lower().removeprefix("bytes=").partition("-"))
    if not dash or not (first or last):
        raise click.BadParameter(f"{text} is not a range. Write one like 0-99, 100- or -100.")
    if not first:
        return slice(-size(last), None)
    start, end = offset(first), offset(last) + 1 if last else None
    if end is not None and end <= start:
        raise click.BadParameter(f"{text} ends before it starts.")
    return slice(start, end)


@click.command(
    cls=Command,
    examples="""
    modfs cat s3://bucket/config.json
    modfs cat 's3://bucket/logs/*.gz' | gunzip | grep ERROR
    """,
)
@click.argument("sources", metavar="URI...", nargs=-1, required=True, type=URI)
@click.option(
    "--range",
    "span",
    type=_byte_range,
    metavar="FIRST-LAST",
    help="Only these bytes, counted from 0: 0-99, 1M- or the last hundred with -100.",
)
@at_option
@click.pass_obj
def cat(session: Session, sources: tuple[str, ...], span: slice | None, at: float | None) -> None:
    """Write files to standard output, byte for byte.

    A URI that names nothing and holds * is a pattern.
    """
    fs, output = session.fs if at is None else session.fs.at(at), session.output
    uris: list[str] = []
    for source in sources:
        with session.attempting(source):
            uris += expand(fs, source)
    files: Iterable[tuple[str, object]] = [(uri, None) for uri in uris]
    if len(uris) > 1 and span is None:
        from modfs.storage.read_many import read_small

        files = read_small(fs.host, uris)
    for uri, found in files:
        if isinstance(found, bytes):
            output.write(found)
        elif isinstance(found, Exception):
            session.fail(found, uri)
        else:
            with session.attempting(uri):
                output.flush()  # What follows may be a pipe, and long in coming.
                if span is None:
                    transfer.read_stream(fs.host, uri, cast("BinaryIO", output))
                else:
                    _write_range(session, fs, uri, span)


def _write_range(session: Session, fs: ModularFileSystem, uri: str, span: slice) -> None:
    with fs.open_random(uri) as file:
        if span.start >= max(file.size, 1):
            raise os_error(errno.EINVAL, f"The range starts past the file's {file.size:,} bytes")
        start, end, _ = span.indices(file.size)
        offsets = range(start, end, _PIECE)
        width = min(fs.host.locate(uri).mount.width(4), len(offsets))
        for data in map_ordered(lambda it: file.read_at(it, min(_PIECE, end - it)), offsets, width):
            session.output.write(data)
