"""Removing files and trees as a run: with filters, events, progress and a backup."""

from __future__ import annotations

import contextlib
import errno
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Entry, os_error
from modfs.storage import remove
from modfs.storage.finding import Limits
from modfs.storage.spill import batched
from modfs.toolkit.paths import is_temporary, parent_prefix
from modfs.transfer.commands import new_run
from modfs.transfer.model import Fail, Remove, Step
from modfs.transfer.options import URI, DeleteOptions
from modfs.transfer.report import Report
from modfs.transfer.resolve.routes import Command
from modfs.transfer.route import Pairing, Policy, Route, Transfer, naming, place_of
from modfs.transfer.run import Run
from modfs.transfer.settings import as_list, settings_from


def delete(
    host: Host,
    uris: URI | Sequence[URI],
    options: Mapping[str, Any],
    *,
    recursive: bool,
    missing_ok: bool,
) -> Report:
    tops = [host.locate(uri) for uri in as_list(uris)]
    run = new_run(
        host, settings_from(host, options, DeleteOptions), Command(deletes=True), "rm", [], tops
    )

    def body() -> None:
        transfers = _transfers(run, _find(run, tops, recursive, missing_ok))
        run.admit(transfers)
        for transfer in transfers:
            _remove(run, transfer)

    return run.perform(body)


def _find(run: Run, tops: Sequence[Location], recursive: bool, missing_ok: bool) -> list[Pairing]:
    found = []
    for top in tops:
        run.pace.check()
        try:
            top.mount.require("delete")
            entry = top.mount.filesystem.stat(top.path)
            if entry.link is not None and not top.path.endswith("/"):
                entry = entry._replace(path=top.path, is_dir=False, size=0)
            if entry.is_dir and not recursive:
                raise os_error(errno.EISDIR)
            if entry.is_dir:
                remove.refuse_dangerous_top(top)
            found.append(Pairing(top, entry, top, False, entry))
        except OSError as error:
            if isinstance(error, FileNotFoundError) and missing_ok:
                continue
            if len(tops) == 1 or isinstance(error, IsADirectoryError):
                raise top.explain(error) from None
            run.ledger.fail(top.shown, top.explain(error), None, top.shown)
    return found


def _transfers(run: Run, pairings: Sequence[Pairing]) -> list[Transfer]:
    """Each tree is one, and so are the files of each directory."""
    policy = Policy(run.runs.token, deletes=True, dry_run=run.settings.dry_run)
    mounts, serials = {it.target.mount for it in pairings}, itertools.count(1)
    routes = {mount: Route(mount, mount, policy, serials) for mount in mounts}
    groups: dict[object, dict[str, Pairing]] = {}
    for pairing in pairings:
        mount, (path, _, _, is_dir) = pairing.target.mount, pairing.entry[:4]
        groups.setdefault((mount, is_dir, path if is_dir else parent_prefix(path)), {})[path] = (
            pairing
        )
    transfers = []
    for first, *others in (list(group.values()) for group in groups.values()):
        with naming(first.target):
            place = place_of(first.target.mount, first.entry.path)
        transfers.append(Transfer(routes[first.target.mount], [first, *others], (place, place)))
    return transfers


def _remove(run: Run, transfer: Transfer) -> None:
    top, limits = transfer.target, run.settings.filter.limits if run.settings.filter else None
    with run.staging(transfer) as (execute, _), contextlib.closing(remove.Directories()) as folders:
        if not transfer.is_tree:
            return execute(_removals(transfer, (it.entry for it in transfer.pairings), limits))
        unlistable: list[tuple[str, OSError]] = []
        with naming(top):
            execute(_removals(transfer, remove.files_in(top, folders, unlistable), limits))
        execute([[Fail(None, path, error, at_target=True) for path, error in unlistable]])
        if limits or not run.ledger.is_flawless:
            return None
        for level in folders.levels():
            execute(_removals(transfer, (Entry(path, is_dir=True) for path in level), None))
        if not run.settings.dry_run and run.ledger.is_flawless and remove.holds_anything(top):
            error = os_error(errno.ENOTEMPTY, "More files have appeared in it; run this again")
            execute([[Fail(None, top.path, error, at_target=True)]])
    return None


def _removals(
    transfer: Transfer, entries: Iterable[Entry], limits: Limits | None
) -> Iterator[list[Step]]:
    count = remove.names_in_one_task(transfer.route.target)
    for batch in batched(entries, count):
        steps: list[Step] = []
        sizes = {}
        for entry in batch:
            try:
                if limits is None or (not is_temporary(entry.path) and limits.admit(entry)):
                    sizes[entry.path] = max(entry.size, 0)
            except OSError as error:
                steps.append(Fail(None, entry.path, error, at_target=True))
        yield [*steps, Remove(sizes, "")] if sizes else steps
