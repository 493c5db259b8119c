from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from modfs.cli import sources as source_rules
from modfs.cli.entries import entry_record
from modfs.cli.offers import at_option
from modfs.cli.output import json_text
from modfs.cli.parsing import URI, Command, human_option, json_option
from modfs.cli.session import Session
from modfs.cli.sorting import in_order
from modfs.cli.text import human_size, local_time, quoted
from modfs.host import uri as uris

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem
    from modfs.plugin import Entry


@click.command(
    cls=Command,
    examples="""
    modfs ls -lh s3://bucket/data
    modfs ls 's3://bucket/runs/*/metrics.json'
    modfs ls s3://
    modfs ls --versions s3://bucket/config.json
    modfs ls -r --json s3://bucket/data | jq -r 'select(.size > 1e9).path'
    """,
)
@click.argument("sources", metavar="[URI]...", nargs=-1, type=URI)
@click.option("-l", "--long", is_flag=True, help="Show sizes and times too.")
@click.option("-r", "-R", "--recursive", is_flag=True, help="List all below, at any depth.")
@human_option
@click.option("-U", "--unsorted", is_flag=True, help="Print entries as they arrive.")
@click.option("-0", "--null", is_flag=True, help="Print exact URIs, each ended by a NUL.")
@click.option("--versions", is_flag=True, help="List stored versions and deletions, newest first.")
@at_option
@json_option
@click.pass_obj
def ls(
    session: Session,
    sources: tuple[str, ...],
    long: bool,
    recursive: bool,
    human: bool,
    unsorted: bool,
    null: bool,
    versions: bool,
    at: float | None,
    as_json: bool,
) -> None:
    """List directories, files and the matches of patterns.

    One directory is listed by relative names, and anything else by whole URIs. A URI that names
    nothing and holds * is a pattern. A bare s3:// lists the buckets.
    """
    if null and (long or as_json):
        raise click.UsageError("--null does not go with --long or --json")
    if versions and (null or at is not None):
        raise click.UsageError("--versions does not go with --null or --at")
    if versions:
        return _list_versions(session, sources or (".",), recursive, human, as_json)
    fs, output = session.fs if at is None else session.fs.at(at), session.output

    def line(entry: Entry, name: str) -> str:
        if as_json:
            return json_text(entry_record(entry, name))
        return name if null else _text_line(entry, name, long, human)

    def rows(source: str) -> Iterator[tuple[str, str]]:
        # Inside the generator, so that what was listed before a failure is still printed.
        with session.attempting(source):
            relative = len(sources) <= 1 and not (as_json or null)
            for entry, name in _named_entries(fs, source, recursive, relative):
                yield name + "/" * entry.is_dir, line(entry, name)

    for source in sources or (".",):
        for _, text in rows(source) if unsorted else in_order(rows(source)):
            if null:
                output.write(os.fsencode(text) + b"\0")
            else:
                output.line(text)
    return None


def _list_versions(
    session: Session, sources: tuple[str, ...], recursive: bool, human: bool, as_json: bool
) -> None:
    from modfs.cli.versions import revision_line, revision_record, revisions_at

    for source in sources:
        with session.attempting(source):
            for revision in revisions_at(session.fs, source, recursive):
                name = revision.path
                if len(sources) == 1 and name != source:
                    name = _relative_to(source)(name)
                if as_json:
                    session.output.record(revision_record(revision))
                else:
                    session.output.line(revision_line(revision, name, human))


def _named_entries(
    fs: ModularFileSystem, source: str, recursive: bool, relative: bool
) -> Iterator[tuple[Entry, str]]:
    if not recursive and fs.host.locate_buckets(source):
        return ((it, it.name if relative else it.path) for it in fs.scandir(source))
    name_of = source_rules.masking(source)
    if source_rules.is_pattern(fs, source):
        entries = _matches(fs, source, recursive)
    elif isinstance(found := source_rules.contents(fs, source, recursive), Iterator):
        entries = found
        name_of = _relative_to(source) if relative else name_of
    else:
        entries = iter([found])
    return ((entry, name_of(entry.path)) for entry in entries)


def _matches(fs: ModularFileSystem, pattern: str, recursive: bool) -> Iterator[Entry]:
    entries = source_rules.matching_entries(fs, pattern)
    for entry in source_rules.outermost(entries) if recursive else entries:
        yield entry
        if recursive and source_rules.is_real_directory(entry):
            yield from fs.scandir(entry.path, recursive=True)


def _relative_to(directory: str) -> Callable[[str], str]:
    start = len(uris.as_directory(directory))
    if uris.is_quoted(directory):
        return lambda uri: uris.unquote(uri[start:])
    return lambda uri: uri[start:]


def _text_line(entry: Entry, name: str, long: bool, human: bool) -> str:
    shown = quoted(name.removesuffix("/") + "/" if entry.is_dir else name)
    if not long:
        return shown
    size = "-" if entry.is_dir else human_size(entry.size) if human else entry.size
    time = "-" if entry.mtime_ns is None else local_time(entry.mtime_ns)
    link = "" if entry.link is None else f" -> {quoted(entry.link)}"
    return f"{size:>{10 if human else 13}}  {time:<19}  {shown}{link}"
