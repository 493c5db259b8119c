from __future__ import annotations

import click

from modfs.cli.parsing import URI, Command, json_option
from modfs.cli.session import Session


@click.command(cls=Command, examples="modfs rb s3://new-bucket")
@click.argument("uris", metavar="URI...", nargs=-1, required=True, type=URI)
@json_option
@click.pass_obj
def rb(session: Session, uris: tuple[str, ...], as_json: bool) -> None:
    """Remove empty buckets.

    Old versions count as content. modfs rm -r empties a bucket of its current files.
    """
    for uri in uris:
        with session.attempting(uri):
            session.fs.remove_bucket(uri)
            if as_json:
                session.output.record({"action": "remove_bucket", "path": uri})
