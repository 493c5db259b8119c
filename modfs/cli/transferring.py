"""The options that cp, mv and sync share, and how they reach the engine."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from modfs.cli.parsing import URI, dry_run_option, json_option, rate
from modfs.cli.reporting import Reporter
from modfs.cli.session import Session
from modfs.errors import ModfsError
from modfs.transfer.filters import PatternError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from modfs.host.host import Host
    from modfs.transfer import Report

MOST_JOBS = 1024
MOST_PROCESSES = 256

_Function = TypeVar("_Function", bound=Callable[..., None])

_OPTIONS = (
    dry_run_option,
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
        "--links",
        type=click.Choice(["keep", "follow", "skip"]),
        help="What to do with symbolic links. The default is keep.",
    ),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1, MOST_JOBS),
        metavar="N",
        help="Move N files or parts at once. The default suits the stores.",
    ),
    click.option(
        "--bwlimit",
        type=rate,
        metavar="RATE",
        help="Move at most RATE bytes a second, such as 20M.",
    ),
    click.option(
        "--processes",
        type=click.IntRange(1, MOST_PROCESSES),
        metavar="N",
        help="Move the bytes in N worker processes.",
    ),
    click.option(
        "--dask", type=URI, metavar="ADDRESS", help="Move the bytes on a Dask cluster's workers."
    ),
    click.option("-q", "--quiet", is_flag=True, help="Report failures only."),
    click.option("-v", "--verbose", is_flag=True, help="Print each action and its reason."),
    json_option,
)


def transfer_options(function: _Function) -> _Function:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def split_destination(uris: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    if len(uris) < 2:
        raise click.UsageError("Give a source and a destination")
    return uris[:-1], uris[-1]


def run_transfer(
    session: Session,
    uris: Sequence[str],
    transfer: Callable[..., Report],
    options: dict[str, Any],
    verb: str = "copied",
    cures: Mapping[int, str] | None = None,
) -> None:
    """Call `transfer` with the engine's keywords for a command's `options`, and report on it."""
    style = {name: options.pop(name) for name in ("as_json", "quiet", "verbose")}
    reporter = Reporter(session, verb, dry_run=options["dry_run"], **style)
    processes, dask = options.pop("processes"), options.pop("dask")
    if processes and dask:
        raise click.UsageError("Choose one of --processes and --dask")
    if "" in options["include"]:  # An unset variable must not widen a run to everything.
        raise click.UsageError("--include needs a pattern, but got an empty one")
    given = {name: value for name, value in options.items() if value not in (None, ())}

    def start() -> Report:
        _locate_all(session.fs.host, uris)
        with _executor(processes, dask) as executor:
            if executor is not None:
                given["executor"] = executor
            try:
                return transfer(**reporter.listeners(), **given)
            except PatternError as error:
                raise click.UsageError(str(error)) from None

    reporter.run(start, cures)


def _locate_all(host: Host, uris: Sequence[str]) -> None:
    """Find a wrong scheme or setting before any worker starts, and say which URI has it."""
    for uri in uris:
        try:
            host.locate(uri)
        except ModfsError as error:
            vars(error).setdefault("filename", uri)
            raise


def _executor(
    processes: int | None, dask: str | None
) -> contextlib.AbstractContextManager[Executor | None]:
    if not (processes or dask):
        return contextlib.nullcontext()
    from modfs.cli import executors

    return executors.process_pool(processes) if processes else executors.dask_cluster(dask or "")
