from __future__ import annotations

from typing import Any

import click

from modfs import transfer
from modfs.cli.parsing import URI, Command, glob_option
from modfs.cli.session import Session
from modfs.cli.sources import glob_cure, matches
from modfs.cli.transferring import run_transfer, split_destination, transfer_options


@click.command(
    cls=Command,
    examples="""
    modfs mv s3://bucket/draft.csv s3://bucket/final.csv
    modfs mv runs/42 s3://bucket/archive/
    modfs mv --glob 's3://bucket/inbox/*.json' s3://bucket/done/
    """,
)
@click.argument("uris", metavar="SRC... DST", nargs=-1, type=URI)
@click.option(
    "-r",
    "-R",
    "--recursive",
    is_flag=True,
    expose_value=False,
    help="Changes nothing: directories always move.",
)
@glob_option
@transfer_options
@click.pass_obj
def mv(session: Session, /, uris: tuple[str, ...], globbing: bool, **options: Any) -> None:
    """Move files and directories between any two schemes.

    A directory moves with all that it holds. A source is removed only once its copy is verified
    and durable. DST follows the rules of cp.
    """
    sources, dst = split_destination(uris)
    if "-" in uris:
        raise click.UsageError("Use cp for standard input or output, or ./- for a file named -")

    def move(**settings: Any) -> transfer.Report:
        fs = session.fs
        found = [uri for source in sources for uri in matches(fs, source)] if globbing else sources
        return transfer.move(fs.host, found, dst, **settings)

    run_transfer(session, uris, move, options, "moved", glob_cure(sources))
