"""The options that choose files: by pattern, from a list, and by size and age."""

from __future__ import annotations

import errno
import sys
from typing import TYPE_CHECKING, Any

import click

from modfs.cli.parsing import URI, offset, together
from modfs.cli.sources import brace_hint

if TYPE_CHECKING:
    from datetime import datetime

    from modfs.cli.session import Session

LIMITS = ("larger", "smaller", "older", "newer")


def _time(text: str) -> datetime:
    from datetime import UTC, datetime, timedelta

    from modfs.cli.times import moment

    try:
        return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=moment(text) // 1000)
    except OverflowError:
        raise click.BadParameter(f"{text} is too far from now.") from None


limit_options = together(
    click.option("--larger", type=offset, metavar="SIZE", help="Only files over SIZE, such as 1G."),
    click.option("--smaller", type=offset, metavar="SIZE", help="Only files under SIZE."),
    click.option(
        "--older",
        type=_time,
        metavar="TIME",
        help="Only files last changed before TIME, such as 30d or 2026-03-01.",
    ),
    click.option("--newer", type=_time, metavar="TIME", help="Only files changed after TIME."),
)

choice_options = together(
    click.option(
        "--exclude",
        multiple=True,
        metavar="PATTERN",
        help="Leave out what matches, in gitignore's syntax. May be repeated.",
    ),
    click.option(
        "--include",
        multiple=True,
        metavar="PATTERN",
        help="Take back an exclusion. With no exclusion, take only what matches.",
    ),
    click.option(
        "--exclude-from",
        multiple=True,
        type=URI,
        metavar="FILE",
        help="Read patterns to exclude from FILE.",
    ),
    click.option(
        "--files-from",
        type=URI,
        metavar="FILE",
        help="Take only the names in FILE, or in standard input for -.",
    ),
    limit_options,
    click.option(
        "--links",
        type=click.Choice(["keep", "follow", "skip"]),
        help="What to do with symbolic links. The default is keep.",
    ),
)


def keywords(session: Session, options: dict[str, Any]) -> dict[str, Any]:
    """Give the library's keywords for the options that were given."""
    if "" in options.get("include", ()):  # An unset variable must not widen a run to everything.
        raise click.UsageError("--include needs a pattern, but got an empty one")
    for pattern in (*options.get("exclude", ()), *options.get("include", ())):
        if hint := brace_hint(pattern):  # rclone would take them for alternatives.
            session.say(f"modfs: {pattern}: {hint}")
    given = {name: value for name, value in options.items() if value is not None and value != ()}
    if given.get("files_from") == "-":
        from modfs.transfer.lists import names_in

        if sys.stdin is None:
            raise OSError(errno.EBADF, "It is closed. Pipe the names in", "standard input")
        given["files"] = names_in(sys.stdin.buffer.read())
        del given["files_from"]
    return given
