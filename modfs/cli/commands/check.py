from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from modfs import transfer
from modfs.cli.choosing import choice_options, keywords
from modfs.cli.messages import event_failure
from modfs.cli.offers import at_option
from modfs.cli.output import results_are_piped
from modfs.cli.parsing import URI, Command, json_option
from modfs.cli.progress import ProgressDisplay
from modfs.cli.session import Session
from modfs.cli.text import counted, quoted
from modfs.cli.transferring import pace_options, refusing_bad_choices

if TYPE_CHECKING:
    from modfs.plugin import TransferEvent

_COUNTS = ("same", "different", "missing", "extra", "failed")


@click.command(
    cls=Command,
    examples="""
    modfs check data s3://bucket/data
    modfs check s3://bucket/data backup://copy/data --download
    modfs check model.pt s3://bucket/models/model.pt
    """,
)
@click.argument("src", metavar="A", type=URI)
@click.argument("dst", metavar="B", type=URI)
@click.option("--download", is_flag=True, help="Read both sides, and trust no stored checksum.")
@at_option
@choice_options
@pace_options
@click.option("-q", "--quiet", is_flag=True, help="Report failures only, and let the status tell.")
@click.option("-v", "--verbose", is_flag=True, help="Name the equal files too.")
@json_option
@click.pass_obj
def check(
    session: Session,
    /,
    src: str,
    dst: str,
    quiet: bool,
    verbose: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare the content of two files or trees, and change nothing.

    It names what is different, missing from B or extra in B. The exit status is 0 only if the two
    are equal.
    """
    output = session.output
    display = ProgressDisplay(output, may_draw=not results_are_piped())

    def tell(event: TransferEvent) -> None:
        if event.action == "fail":
            session.complain(event_failure(event), event.error)
        if event.action == "same" and not verbose:
            return
        if as_json:
            names = ("action", "source", "target", "size", "reason")
            output.record({name: getattr(event, name) for name in names})
        elif event.action != "fail" and not quiet:
            reason = f"  ({event.reason})" * bool(event.reason)
            output.line(f"{event.action:9}  {quoted(event.target or '')}{reason}")

    with refusing_bad_choices():
        progress, given = None if quiet else display.update, keywords(session, options)
        found = transfer.check(session.fs.host, src, dst, on_event=tell, progress=progress, **given)
    counts = {name: getattr(found, name) for name in _COUNTS}
    if as_json:
        output.record({"equal": bool(found), **counts})
    output.flush()
    if not quiet:
        words = {"same": "the same", "failed": "could not be compared"}
        parts = [f"{count:,} {words.get(it, it)}" for it, count in counts.items() if count]
        equal = f"Equal: {counted(found.same, 'file')} compared"
        session.say(equal if found else f"Not equal: {', '.join(parts)}")
    session.failed |= not found
