from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import click

from modfs.cli import sources as source_rules
from modfs.cli.choosing import limit_options
from modfs.cli.entries import entry_record
from modfs.cli.parsing import URI, Command, json_option
from modfs.cli.progress import counting
from modfs.cli.session import Session
from modfs.cli.text import quoted
from modfs.storage import finding

if TYPE_CHECKING:
    from modfs.plugin import Entry

_KINDS: dict[str, finding.Kind] = {"f": "file", "d": "directory", "l": "link"}


@click.command(
    cls=Command,
    examples="""
    modfs find s3://bucket/runs --name '*.ckpt' --older 30d
    modfs find s3://bucket --larger 1G --json
    modfs find data --type f -0 | xargs -0 modfs stat
    """,
)
@click.argument("sources", metavar="[URI]...", nargs=-1, type=URI)
@click.option("--name", metavar="PATTERN", help="Only last names that match * ? and [].")
@click.option(
    "--type",
    "kind",
    type=click.Choice([*_KINDS, *_KINDS.values()], case_sensitive=False),
    metavar="f|d|l",
    help="Only files, directories or links.",
)
@limit_options
@click.option("-0", "--null", is_flag=True, help="End each URI with NUL, and escape nothing.")
@json_option
@click.pass_obj
def find(
    session: Session,
    /,
    sources: tuple[str, ...],
    name: str | None,
    kind: Any,
    null: bool,
    as_json: bool,
    **limits: Any,
) -> None:
    """Print the URI of everything below each URI that meets all the tests.

    They come as they are listed, in no order. A size or an age chooses files only, unless --type
    says otherwise. Links are not followed.
    """
    if null and as_json:
        raise click.UsageError("Choose one of -0 and --json")
    try:
        chosen = finding.limits_from(cast("finding.LimitOptions", limits))
        matches = finding.matcher(name, _KINDS.get(kind, kind), chosen)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    output, is_found = session.output, False
    for source in sources or (".",):
        with session.attempting(source):
            mask = source_rules.masking(source)
            for entry in filter(matches, counting(output, _entries(session, source))):
                is_found = True
                if as_json:
                    output.record(entry_record(entry, mask(entry.path)))
                elif null:
                    output.write(os.fsencode(mask(entry.path)) + b"\0")
                else:
                    output.line(quoted(mask(entry.path)))
    if name and not is_found and (hint := source_rules.brace_hint(name)):
        session.say(f"modfs: nothing matches {name}. {hint}")


def _entries(session: Session, source: str) -> Iterator[Entry]:
    try:
        return session.fs.find(source, onerror=session.fail)
    except (FileNotFoundError, NotADirectoryError):
        if (entry := session.fs.stat(source)).is_dir:
            raise
        return iter([entry])
