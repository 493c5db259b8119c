from __future__ import annotations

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
    fs = session.fs if at is None else session.fs.at(at)
    for source in sources:
        with session.attempting(source):
            for uri in expand(fs, source):
                with session.attempting(uri):
                    transfer.read_stream(fs.host, uri, cast("BinaryIO", session.output))
