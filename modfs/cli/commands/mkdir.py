from __future__ import annotations

import errno

import click

from modfs.cli.parsing import URI, Command
from modfs.cli.session import Session

_CURES = {
    errno.ENOENT: "Add -p to create its parents",
    errno.EEXIST: "Add -p to accept a directory that exists",
}


@click.command(
    cls=Command,
    examples="""
    modfs mkdir s3://bucket/inbox
    modfs mkdir -p s3://bucket/runs/2031/05
    """,
)
@click.argument("uris", metavar="URI...", nargs=-1, required=True, type=URI)
@click.option("-p", "--parents", is_flag=True, help="Create parents, and accept what exists.")
@click.pass_obj
def mkdir(session: Session, uris: tuple[str, ...], parents: bool) -> None:
    """Create directories.

    On an object store this writes an empty marker. It never creates a bucket.
    """
    create = session.fs.makedirs if parents else session.fs.mkdir
    for uri in uris:
        with session.attempting(uri, None if parents else _CURES):
            create(uri)
