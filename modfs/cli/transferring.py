"""The options that cp, mv and sync share, and how they reach the engine."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from modfs.cli.choosing import choice_options, keywords
from modfs.cli.parsing import URI, dry_run_option, json_option, rate, together
from modfs.cli.reporting import Reporter
from modfs.cli.session import Session
from modfs.errors import ModfsError, UnsupportedOperationError
from modfs.transfer.filters import PatternError
from modfs.transfer.lists import ListError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from modfs.host.host import Host
    from modfs.transfer import Report

MOST_JOBS = 1024
MOST_PROCESSES = 256

pace_options = together(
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
)
style_options = together(
    click.option("-q", "--quiet", is_flag=True, help="Report failures only."),
    click.option("-v", "--verbose", is_flag=True, help="Print each action and its reason."),
    json_option,
)
backup_option = click.option(
    "--backup-dir",
    type=URI,
    metavar="URI",
    help="Keep what is replaced or deleted in URI, for modfs undo.",
)
transfer_options = together(
    dry_run_option,
    click.option("--no-clobber", is_flag=True, help="Never replace a file in the destination."),
    choice_options,
    pace_options,
    click.option(
        "--processes",
        type=click.IntRange(1, MOST_PROCESSES),
        metavar="N",
        help="Move the bytes in N worker processes.",
    ),
    click.option(
        "--dask", type=URI, metavar="ADDRESS", help="Move the bytes on a Dask cluster's workers."
    ),
    style_options,
)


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
    *,
    shares_reporter: bool = False,
) -> None:
    """Call `transfer` with the engine's keywords for a command's `options`, and report on it."""
    style = {name: options.pop(name) for name in ("as_json", "quiet", "verbose")}
    reporter = Reporter(session, verb, dry_run=options["dry_run"], **style)
    processes, dask = options.pop("processes", None), options.pop("dask", None)
    if processes and dask:
        raise click.UsageError("Choose one of --processes and --dask")
    given = keywords(session, options) | ({"reporter": reporter} if shares_reporter else {})
    reporter.backup_dir = options.get("backup_dir")

    def start() -> Report:
        _locate_all(session.fs.host, uris)
        if only_copies := uris[-1] if verb == "moved" else options.get("backup_dir"):
            _refuse_volatile(session.fs.host, only_copies, uris)
        with _executor(processes, dask) as executor:
            if executor is not None:
                given["executor"] = executor
            with refusing_bad_choices():
                return transfer(**reporter.listeners(), **given)

    reporter.run(start, cures)


@contextlib.contextmanager
def refusing_bad_choices() -> Iterator[None]:
    try:
        yield
    except (PatternError, ListError) as error:
        raise click.UsageError(str(error)) from None


def _locate_all(host: Host, uris: Sequence[str]) -> None:
    """Find a wrong scheme or setting before any worker starts, and say which URI has it."""
    for uri in uris:
        try:
            host.locate(uri)
        except ModfsError as error:
            vars(error).setdefault("filename", uri)
            raise


def _refuse_volatile(host: Host, keeper: str, uris: Sequence[str]) -> None:
    """A program may move files into its own memory, but this one is about to end."""
    location, *others = map(host.locate, (keeper, *uris))
    if "volatile" in location.mount.features - frozenset.intersection(
        *(it.mount.features for it in others)
    ):
        reason = "It is lost when this command ends, so it cannot hold a file's only copy"
        raise location.explain(UnsupportedOperationError(reason))


def _executor(
    processes: int | None, dask: str | None
) -> contextlib.AbstractContextManager[Executor | None]:
    if not (processes or dask):
        return contextlib.nullcontext()
    from modfs.cli import executors

    return executors.process_pool(processes) if processes else executors.dask_cluster(dask or "")
