from __future__ import annotations

import functools
from typing import Any

import click

from modfs import transfer
from modfs.cli.offers import at_option, label_options
from modfs.cli.parsing import URI, Command
from modfs.cli.session import Session
from modfs.cli.transferring import backup_option, run_transfer, transfer_options


@click.command(
    cls=Command,
    examples="""
    modfs sync data s3://bucket/data
    modfs sync s3://bucket/data data --delete --dry-run
    modfs sync . s3://bucket/code --exclude .git/ --exclude-from .gitignore
    modfs sync s3://bucket/data backup://copy/data --delete --max-delete 100
    modfs sync data s3://bucket/data --delete --backup-dir s3://bucket/backups
    modfs sync checkpoints s3://bucket/run-7 --watch
    """,
)
@click.argument("src", type=URI)
@click.argument("dst", type=URI)
@click.option("--delete", is_flag=True, help="Remove from DST what SRC lacks, after the copies.")
@click.option(
    "--max-delete",
    type=click.IntRange(0),
    metavar="N",
    help="Delete nothing, and fail, if more than N files would go.",
)
@click.option("--allow-empty", is_flag=True, help="Let an empty or tiny SRC empty DST.")
@click.option("--quick", is_flag=True, help="Take files of equal size and time to be equal.")
@at_option
@label_options
@click.option("--watch", is_flag=True, help="Go on mirroring a local SRC until stopped.")
@backup_option
@transfer_options
@click.pass_obj
def sync(session: Session, /, src: str, dst: str, watch: bool, **options: Any) -> None:
    """Give DST the contents of SRC, copying only what differs.

    Trailing slashes do not matter. A file is skipped only if it is known to be equal. Nothing is
    deleted without --delete, after a failure, or if a filter excludes it.
    """
    if "-" in (src, dst):
        raise click.UsageError("Use cp for standard input or output, or ./- for a folder named -")

    if watch:
        from modfs.cli import watching

        watching.refuse_other_options(options)
        keep_up = functools.partial(watching.watch, session, src=src, dst=dst)
        run_transfer(session, (src, dst), keep_up, options, shares_reporter=True)
        return

    def mirror(**settings: Any) -> transfer.Report:
        return transfer.sync(session.fs.host, src, dst, **settings)

    run_transfer(session, (src, dst), mirror, options)
