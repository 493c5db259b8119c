from __future__ import annotations

import click

from modfs.cli.parsing import URI, Command, json_option
from modfs.cli.session import Session


@click.command(cls=Command, examples="modfs mb s3://new-bucket")
@click.argument("uris", metavar="URI...", nargs=-1, required=True, type=URI)
@json_option
@click.pass_obj
def mb(session: Session, uris: tuple[str, ...], as_json: bool) -> None:
    """Make buckets.

    One that exists is an error. It is made in the configured region.
    """
    for uri in uris:
        with session.attempting(uri):
            session.fs.make_bucket(uri)
            if as_json:
                session.output.record({"action": "make_bucket", "path": uri})
