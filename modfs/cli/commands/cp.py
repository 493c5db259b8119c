from __future__ import annotations

import errno
import functools
import sys
from typing import Any, BinaryIO, cast

import click

from modfs import transfer
from modfs.cli.choosing import LIMITS
from modfs.cli.offers import at_option, label_options
from modfs.cli.parsing import URI, Command, size
from modfs.cli.session import Session
from modfs.cli.sources import expand
from modfs.cli.transferring import backup_option, run_transfer, split_destination, transfer_options

STREAM = "-"
_NOT_FOR_STREAMS = (
    *("exclude", "include", "exclude_from", "files_from", *LIMITS, "links"),
    *("no_clobber", "backup_dir", "jobs", "processes", "dask"),
)


@click.command(
    cls=Command,
    examples="""
    modfs cp model.pt s3://bucket/models/
    modfs cp -r s3://bucket/data data
    modfs cp 's3://bucket/logs/*.gz' .
    tar c data | modfs cp - s3://bucket/data.tar
    """,
)
@click.argument("uris", metavar="SRC... DST", nargs=-1, type=URI)
@click.option("-r", "-R", "--recursive", is_flag=True, help="Copy directories too.")
@click.option(
    "--size-hint",
    type=size,
    help="About how much standard input holds, so that its parts are large enough.",
)
@click.option(
    "--allow-empty", is_flag=True, help="Let empty input from - or a pipe replace a file's content."
)
@at_option
@label_options
@backup_option
@transfer_options
@click.pass_obj
def cp(
    session: Session,
    /,
    uris: tuple[str, ...],
    recursive: bool,
    size_hint: int | None,
    **options: Any,
) -> None:
    """Copy files and directories between any two schemes.

    A DST that ends in /, or is . or .., means "into". So does an existing directory when SRC is a
    file. Otherwise DST is the copy's own name. Several sources need "into".

    A SRC that names nothing and holds * is a pattern. - is standard input or output.
    """
    sources, dst = split_destination(uris)
    if size_hint and sources != (STREAM,):
        raise click.UsageError("--size-hint is only for standard input (-)")
    if STREAM in (*sources, dst):
        _check_stream_usage(sources, dst, {**options, "recursive": recursive})
        del options["no_clobber"]
    if dst == STREAM:
        del options["allow_empty"]
        # Progress would be drawn in the middle of the content.
        options["quiet"] |= session.output.results_on_terminal and not options["dry_run"]
        run_transfer(session, uris, functools.partial(_to_stdout, session, sources), options)
    elif sources == (STREAM,):
        run_transfer(
            session, uris, functools.partial(_from_stdin, session, dst, size_hint), options
        )
    else:
        copy = functools.partial(_between_stores, session, sources, dst, recursive)
        run_transfer(
            session, uris, copy, options, cures={errno.EISDIR: "Add -r to copy a directory"}
        )


def _check_stream_usage(sources: tuple[str, ...], dst: str, options: dict[str, Any]) -> None:
    if STREAM in sources and (len(sources) > 1 or dst == STREAM):
        raise click.UsageError("Standard input (-) must be the only source, and go to a file")
    refused: tuple[str, ...] = (*_NOT_FOR_STREAMS, "recursive")
    if dst == STREAM:
        refused += ("as_json", "verbose", "allow_empty", "headers", "metadata")
    else:
        refused += ("at",)
    for name in refused:
        if options[name] or (name in LIMITS and options[name] == 0):
            flag = name.removeprefix("as_").replace("_", "-").replace("headers", "header")
            raise click.UsageError(f"--{flag} does not go with standard input or output (-)")


def _between_stores(
    session: Session, sources: tuple[str, ...], dst: str, recursive: bool, **options: Any
) -> transfer.Report:
    fs = session.fs.at(options["at"]) if "at" in options else session.fs
    uris = [uri for source in sources for uri in expand(fs, source)]
    return transfer.copy(session.fs.host, uris, dst, recursive, **options)


def _from_stdin(
    session: Session, dst: str, size_hint: int | None, **options: Any
) -> transfer.Report:
    if sys.stdin is None:
        raise OSError(errno.EBADF, "It is closed. Pipe the data in", "standard input")
    return transfer.copy_stream(session.fs.host, sys.stdin.buffer, dst, size_hint, **options)


def _to_stdout(session: Session, sources: tuple[str, ...], **options: Any) -> transfer.Report:
    total = transfer.Report()
    fs = session.fs.at(options.pop("at")) if "at" in options else session.fs
    for uri in [uri for source in sources for uri in expand(fs, source)]:
        stdout = cast("BinaryIO", session.output)
        report = transfer.read_stream(fs.host, uri, stdout, **options)
        total.copied += report.copied
        total.bytes += report.bytes
        total.unverified += report.unverified
    session.output.flush()
    return total
