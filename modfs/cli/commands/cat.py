from __future__ import annotations

from collections.abc import Iterable
from typing import BinaryIO, cast

import click

from modfs import transfer
from modfs.cli.offers import at_option
from modfs.cli.parsing import URI, Command
from modfs.cli.session import Session
from modfs.cli.sources import expand


@click.command(
    cls=Command,
    examples="""
    modfs cat s3://bucket/config.json
    modfs cat 's3://bucket/logs/*.gz' | gunzip | grep ERROR
    """,
)
@click.argument("sources", metavar="URI...", nargs=-1, required=True, type=URI)
@at_option
@click.pass_obj
def cat(session: Session, sources: tuple[str, ...], at: float | None) -> None:
    """Write files to standard output, byte for byte.

    A URI that names nothing and holds * is a pattern.
    """
    fs, output = session.fs if at is None else session.fs.at(at), session.output
    uris: list[str] = []
    for source in sources:
        with session.attempting(source):
            uris += expand(fs, source)
    files: Iterable[tuple[str, object]] = [(uri, None) for uri in uris]
    if len(uris) > 1:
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
                transfer.read_stream(fs.host, uri, cast("BinaryIO", output))
