from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import click

from modfs.cli import sources as source_rules
from modfs.cli.parsing import URI, Command, human_option, json_option
from modfs.cli.session import Session
from modfs.cli.text import counted, human_size, quoted
from modfs.host.uri import as_directory

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem
    from modfs.plugin import Entry


class Usage(NamedTuple):
    path: str
    size: int
    files: int


@click.command(
    cls=Command,
    examples="""
    modfs du -h s3://bucket/data
    modfs du -h --depth 1 s3://bucket
    modfs du 's3://bucket/runs/**/*.ckpt'
    """,
)
@click.argument("sources", metavar="[URI]...", nargs=-1, type=URI)
@click.option(
    "-d",
    "--depth",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Show the directories down to N levels below, too.",
)
@click.option("-s", "--summarize", is_flag=True, help="Show totals only. This is the default.")
@human_option
@json_option
@click.pass_obj
def du(
    session: Session,
    sources: tuple[str, ...],
    depth: int,
    summarize: bool,
    human: bool,
    as_json: bool,
) -> None:
    """Add up the bytes and files below each URI.

    A link counts as a file of no size. A URI that names nothing and holds * is a pattern, and its
    matches are added together.
    """
    if summarize and depth:
        raise click.UsageError("--summarize does not go with --depth")
    fs = session.fs
    for source in sources or (".",):
        with session.attempting(source):
            mask = source_rules.masking(source)
            for path, size, files in _usages(fs, source, depth):
                if as_json:
                    session.output.record(Usage(mask(path), size, files)._asdict())
                else:
                    amount = human_size(size) if human else size
                    count = counted(files, "file") + " " * (files == 1)
                    session.output.line(f"{amount:>13}  {count:>15}  {quoted(mask(path))}")


def _usages(fs: ModularFileSystem, source: str, depth: int) -> list[Usage]:
    """Give the parts, then the total."""
    if not source_rules.is_pattern(fs, source):
        return _measure(source, source_rules.contents(fs, source, recursive=True), depth)
    parts, size, files = [], 0, 0
    for match in source_rules.outermost(source_rules.matching_entries(fs, source)):
        found = fs.scandir(match.path, True) if source_rules.is_real_directory(match) else match
        usages = _measure(match.path, found, max(depth - 1, 0))
        size, files = size + usages[-1].size, files + usages[-1].files
        parts += usages if depth else []
    return [*parts, Usage(source, size, files)]


def _measure(top: str, found: Iterator[Entry] | Entry, depth: int) -> list[Usage]:
    if not isinstance(found, Iterator):
        return [Usage(top, _own_size(found), 1)]
    root = as_directory(top)
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for entry in found:
        is_file = not source_rules.is_real_directory(entry)
        names = entry.path[len(root) :].split("/")
        directories = (names[:-1] if is_file else names)[:depth]
        for level in range(len(directories) + 1):
            total = totals[root + "/".join(directories[:level]) + "/" if level else ""]
            if is_file:
                total[0] += _own_size(entry)
                total[1] += 1
    whole = Usage(top, *totals.pop("", (0, 0)))
    return [*(Usage(path, *total) for path, total in sorted(totals.items())), whole]


def _own_size(entry: Entry) -> int:
    return entry.size if entry.link is None else 0
