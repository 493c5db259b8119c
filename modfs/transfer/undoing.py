"""Choosing a recorded run, and taking it back in a run that is itself recorded."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from typing import Any

from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import os_error
from modfs.transfer.backups.record import Record, records_in
from modfs.transfer.backups.restoring import take_back
from modfs.transfer.commands import new_run
from modfs.transfer.options import URI, RunOptions
from modfs.transfer.report import RecordedRun, Report
from modfs.transfer.resolve.routes import Command
from modfs.transfer.settings import settings_from


def undo(
    host: Host, backup_dir: URI, run_id: str | None, dry_run: bool, options: Mapping[str, Any]
) -> Report:
    backups = host.locate(backup_dir)
    chosen = choose(backups, run_id)
    settings = settings_from(host, options, RunOptions)._replace(
        backup_dir=backup_dir, dry_run=dry_run
    )
    run = new_run(host, settings, Command(), "undo", [], [], chosen.id)
    record = Record(backups, chosen.id)
    return run.perform(lambda: take_back(run, record, was_cut_short=chosen.counts is None))


def choose(backups: Location, run_id: str | None) -> RecordedRun:
    """Without an id, give the latest run. An undo that was cut short is to be finished instead."""
    records = [it for it in records_in(backups) if it.id.startswith(run_id or "")]
    if run_id is not None and len(records) > 1:
        reason = f"{len(records)} runs start with '{run_id}'; give more of the id, from undo --list"
        raise backups.explain(os_error(errno.EINVAL, reason))
    for run in filter(None, map(Record.summary, reversed(records))):
        is_cut_short = run.undoes is not None and run.counts is None
        return choose(backups, run.undoes) if is_cut_short and run_id is None else run
    reason = "No run is recorded here; name the folder that --backup-dir was given"
    if run_id is not None:
        reason = f"No run's id starts with '{run_id}'; undo --list shows them"
    raise backups.explain(os_error(errno.ENODATA, reason))
