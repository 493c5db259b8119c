from __future__ import annotations

import time

import click

from modfs.cli.parsing import URI, Command, json_option
from modfs.cli.session import Session
from modfs.cli.text import utc_time
from modfs.cli.times import span_or_seconds


@click.command(
    cls=Command,
    examples="""
    modfs presign s3://bucket/report.pdf --expires 2d
    curl -T data.csv "$(modfs presign --method PUT s3://bucket/inbox/data.csv)"
    """,
)
@click.argument("uris", metavar="URI...", nargs=-1, required=True, type=URI)
@click.option(
    "--expires",
    type=span_or_seconds,
    default="1h",
    metavar="SPAN",
    help="How long the link lasts, such as 30m or 7d. The default is 1h.",
)
@click.option(
    "--method",
    type=click.Choice(["GET", "PUT"], case_sensitive=False),
    default="GET",
    help="put lets the link's holder write the file.",
)
@click.option("--version-id", metavar="ID", help="Link to a version from ls --versions.")
@json_option
@click.pass_obj
def presign(
    session: Session,
    uris: tuple[str, ...],
    expires: float,
    method: str,
    version_id: str | None,
    as_json: bool,
) -> None:
    """Print a link with which anyone can fetch a file.

    The link holds a signature, and no secret key. The file need not exist yet.
    """
    if expires < 1:
        raise click.UsageError("--expires must be at least 1s")
    if version_id is not None and (method == "PUT" or not version_id):
        raise click.UsageError("--version-id needs an id, and does not go with --method PUT")
    for uri in uris:
        with session.attempting(uri):
            until = utc_time((int(time.time()) + int(expires)) * 10**9)
            url = session.fs.presign(uri, expires, method, version_id=version_id)
            if as_json:
                session.output.record({"path": uri, "url": url, "method": method, "expires": until})
            else:
                session.output.line(url)
