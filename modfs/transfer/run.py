"""A whole run, in order: resolve, scan and plan, execute, finish."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from contextlib import closing

from modfs.host.host import Host
from modfs.plugin import DeclinedError
from modfs.transfer.execute import Scheduler
from modfs.transfer.finish import TreeFinish, retire_files
from modfs.transfer.journal.database import Journal
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.journal.runs import Runs
from modfs.transfer.journal.uploads import Uploads
from modfs.transfer.plan.files import HardLinks, plan_files
from modfs.transfer.plan.tree import TreePlan
from modfs.transfer.relay import Relay
from modfs.transfer.report import Report
from modfs.transfer.resolve.routes import Command, resolve
from modfs.transfer.route import Pairing, Route, Transfer
from modfs.transfer.runners.dispatch import Dispatch
from modfs.transfer.runners.inbox import Inbox
from modfs.transfer.runners.threads import Threads
from modfs.transfer.settings import Settings
from modfs.transfer.work.renaming import rename_tree


class Run:
    def __init__(self, host: Host, settings: Settings, command: Command) -> None:
        self._host = host
        self._settings = settings
        self._command = command
        self._relay = Relay(host, settings)
        self.pace, self.ledger = self._relay.pace, self._relay.ledger
        self._runs = Runs()
        self._journal = Journal(read_only=settings.dry_run)
        self._inbox = Inbox()
        self._threads = Threads(self._inbox, self.pace, settings.jobs, self.ledger.meters)

    def carry_out(self, pair_up: Callable[[], Sequence[Pairing]]) -> Report:
        """`pair_up` says what goes where. It may wait for stores, so it is part of the run."""
        return self._relay.run_apart(lambda: self._run(pair_up))

    def _run(self, pair_up: Callable[[], Sequence[Pairing]]) -> None:
        settings, is_clean = self._settings, False
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: self._runs.finish(clean=is_clean))
            stack.callback(self._journal.close)
            stack.callback(self._threads.close)
            pairings = pair_up()
            if not settings.dry_run and (
                settings.executor or any(it.entry.is_dir for it in pairings)
            ):
                self._runs.register()
            transfers = resolve(pairings, self._command, settings, self._runs.token)
            dispatches: dict[Route, Dispatch] = {}
            for transfer in transfers:
                if transfer.route not in dispatches:
                    parts = self._host, transfer, settings, self.pace, self._inbox, self._threads
                    dispatches[transfer.route] = stack.enter_context(closing(Dispatch(*parts)))
            for transfer in transfers:
                self._transfer(transfer, dispatches[transfer.route], transfer is transfers[-1])
            is_clean = not self.ledger.report.failed and settings.executor is None

    def _transfer(self, transfer: Transfer, dispatch: Dispatch, is_last: bool) -> None:
        settings, ledger, route = self._settings, self.ledger, transfer.route
        is_journaled = transfer.is_tree and not route.policy.moves
        known = EqualFiles(self._journal, transfer) if is_journaled else None
        uploads = Uploads(self._journal, self._runs, route.target)
        execute = Scheduler(transfer, dispatch, ledger, uploads, self.pace).execute
        ledger.open(transfer, known)
        with contextlib.ExitStack() as stack:
            stack.callback(ledger.close)
            if transfer.is_tree:
                with contextlib.suppress(DeclinedError):
                    return ledger.count_renamed_tree(rename_tree(transfer, settings))
                plan = stack.enter_context(
                    closing(
                        TreePlan(
                            self._host,
                            transfer,
                            settings,
                            known,
                            self.pace,
                            tells_skips=ledger.is_observed,
                        )
                    )
                )
                steps = plan.steps()
                rounds = TreeFinish(transfer, plan, ledger, uploads, settings.filter).rounds()
            else:
                steps, rounds = plan_files(transfer, settings), retire_files(ledger)
            hard_links = stack.enter_context(closing(HardLinks(route)))
            execute(ledger.scanning_until_the_end(hard_links.without_later_names(steps), is_last))
            execute(hard_links.later_names(are_linked=ledger.is_flawless))
            for further_steps in rounds:
                execute(further_steps)
            if transfer.is_tree and ledger.is_flawless:
                plan.prune_journal()
        return None
