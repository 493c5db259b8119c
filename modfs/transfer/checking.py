"""Comparing two trees: a dry run of a mirror that trusts no journal, told in other words."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from modfs.errors import TransferError
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import TransferEvent, os_error
from modfs.storage.spill import batched
from modfs.transfer.finish import Round
from modfs.transfer.model import Copy, Fail, Link, MakeDirectory, Remove, Skip, Step
from modfs.transfer.options import URI, CheckOptions
from modfs.transfer.plan.deletions import Deletions
from modfs.transfer.plan.scan import IRREGULAR
from modfs.transfer.report import MOST_FAILURES_KEPT, Comparison
from modfs.transfer.resolve import destinations
from modfs.transfer.resolve.routes import Command, resolve
from modfs.transfer.route import Pairing, Transfer, naming
from modfs.transfer.run import Run
from modfs.transfer.settings import settings_from

_NAMES_AT_ONCE = 500


def check(host: Host, src: URI, dst: URI, download: bool, options: Mapping[str, Any]) -> Comparison:
    settings, result = settings_from(host, options, CheckOptions), Comparison()
    source, target = host.at(settings.at).locate(src), host.locate(dst)
    settings = settings._replace(dry_run=True, on_event=_listener(result, settings.on_event))
    run = Run(host, settings, Command(compares=True, checks="bytes" if download else "checksums"))
    try:
        run.perform(lambda: _compare(run, _pair(source, target)))
    except TransferError as error:
        if not error.report.failed:
            raise
    result.failed, result.failures = run.ledger.report.failed, run.ledger.report.failures
    return result


def _listener(
    result: Comparison, tell: Callable[[TransferEvent], object] | None
) -> Callable[[TransferEvent], None]:
    def listen(event: TransferEvent) -> None:
        action, reason = event.action, event.reason
        if action == "delete":
            action, reason = "extra", ""
        elif action in ("copy", "link", "mkdir"):
            action, reason = ("missing", "") if reason == "new" else ("different", reason)
        elif action == "skip":
            action = "same"
        event = event._replace(action=action, reason=reason, dry_run=False)
        if action != "fail":
            setattr(result, action, getattr(result, action) + 1)
        if action not in ("fail", "same") and len(result.differences) < MOST_FAILURES_KEPT:
            result.differences.append(event)
        if tell is not None:
            tell(event)

    return listen


def _pair(source: Location, target: Location) -> Pairing:
    with naming(source):
        entry = source.mount.filesystem.stat(source.path)
    if not entry.is_dir:
        (pairing,) = destinations.pair_up([(source, entry)], target)
        return pairing._replace(old=destinations.look(pairing.target))
    with naming(target):
        target.mount.require("list_dir")
    return destinations.pair_for_sync(source, target)


def _compare(run: Run, pairing: Pairing) -> None:
    (transfer,) = resolve([pairing], run.command, run.settings, run.runs.token)
    run.admit([transfer])
    with run.staging(transfer) as (execute, _):
        if not transfer.is_tree:
            return execute([[_step_for(pairing)]])
        with run.plan_tree(transfer, None) as plan:
            execute(run.ledger.scanning_until_the_end(_findings(transfer, plan.steps()), True))
            execute(plan.deletions.plan())
            execute(_extras(transfer, plan.deletions))
            plan.deletions.restore_blockers(all_remain=False)
            execute(_findings(transfer, plan.planner.plan_postponed()))
    return None


def _step_for(pairing: Pairing) -> Step:
    _, entry, target, _, old = pairing
    if entry.special:
        return _incomparable(entry.path, target.path)
    if old is None or old.is_dir or old.special:
        return Copy(entry, target.path, "new" if old is None else IRREGULAR, 1)
    if old.size != entry.size and min(old.size, entry.size) >= 0:
        return Copy(entry, target.path, "size differs", 1)
    return Copy(entry, target.path, "", 1, old)


def _incomparable(source_path: str | None, path: str) -> Fail:
    return Fail(source_path, path, os_error(errno.EINVAL, "A pipe or a device cannot be compared"))


def _has_directories(transfer: Transfer) -> bool:
    """Whether an object store has a marker for a directory depends on the tool that filled it."""
    return not (transfer.route.source.is_flat or transfer.route.target.is_flat)


def _findings(transfer: Transfer, plan: Round) -> Iterator[list[Step]]:
    """Leave out the steps that concern times and modes, and the links that were to be skipped."""
    for steps in plan:
        found: list[Step] = []
        for step in steps:
            if isinstance(step, Skip) and step.reason == IRREGULAR:
                found.append(_incomparable(step.source_path, step.path))
            elif isinstance(step, MakeDirectory):
                found += [step] * (step.old is None and _has_directories(transfer))
            elif isinstance(step, Copy | Link | Fail) or (
                isinstance(step, Skip) and step.reason == "same link"
            ):
                found.append(step)
        yield found


def _extras(transfer: Transfer, deletions: Deletions) -> Iterator[Sequence[Step]]:
    for doomed in (deletions.in_the_way, deletions.others):
        for files in batched(doomed.files.drain(), _NAMES_AT_ONCE):
            yield [Remove(dict(files), "")]
        for level in doomed.directories.levels() if _has_directories(transfer) else ():
            for paths in batched((it for it in level if not deletions.is_kept(it)), _NAMES_AT_ONCE):
                yield [Remove(dict.fromkeys(paths, 0), "")]
