"""`sync --watch`: a line for each pass that did something, and a last pass on SIGTERM."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import click

from modfs import transfer
from modfs.cli.choosing import LIMITS
from modfs.cli.reporting import Reporter
from modfs.cli.session import Session


def refuse_other_options(options: dict[str, Any]) -> None:
    for name in ("dry_run", "files_from", "at", *LIMITS):
        if options.get(name) is not None and options[name] is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} does not go with --watch")


def watch(
    session: Session, reporter: Reporter, src: str, dst: str, delete: bool, **settings: Any
) -> transfer.Report:
    del settings["dry_run"]
    with _stopping_on_sigterm() as stop:
        report = transfer.watch(
            session.fs.host, src, dst, delete, stop, reporter.on_pass, **settings
        )
    session.failed = False  # The last pass has made up for whatever failed before.
    return report


@contextlib.contextmanager
def _stopping_on_sigterm() -> Iterator[threading.Event]:
    """A second signal interrupts, as any does in other commands."""
    stop, before = threading.Event(), signal.getsignal(signal.SIGTERM)

    def ask_to_stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, before)
        stop.set()

    signal.signal(signal.SIGTERM, ask_to_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGTERM, before)
