"""A whole run, in order: resolve, scan and plan, execute, finish."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple, Protocol

from modfs.host.host import Host
from modfs.plugin import DeclinedError
from modfs.transfer.execute import Scheduler
from modfs.transfer.finish import Round, TreeFinish, retire_files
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


class StepFilter(Protocol):
    """Stands between a plan and its execution."""

    def admit(self, transfers: Sequence[Transfer]) -> None:
        """Raise to refuse the run, before anything is written."""

    def apply(self, transfer: Transfer, steps: Round) -> Round: ...


class Stage(NamedTuple):
    """What a plan needs, to be carried out."""

    execute: Callable[[Round], None]
    uploads: Uploads


class Run:
    def __init__(self, host: Host, settings: Settings, command: Command) -> None:
        self.host = host
        self.settings = settings
        self.command = command
        self.step_filters: list[StepFilter] = []
        self._relay = Relay(host, settings)
        self.pace, self.ledger = self._relay.pace, self._relay.ledger
        self.runs = Runs()
        self._journal = Journal(read_only=settings.dry_run)
        self._inbox = Inbox()
        self._threads = Threads(self._inbox, self.pace, settings.jobs, self.ledger.meters)
        self._dispatches: dict[Route, Dispatch] = {}
        self.closing = contextlib.ExitStack()
        """Unwound at the end, on the run's thread."""

    def carry_out(self, pair_up: Callable[[], Iterable[Sequence[Pairing]]]) -> Report:
        """`pair_up` says what goes where, in shares. It may wait for stores, as part of the run."""

        def copy_all() -> None:
            for pairings in pair_up():
                self._copy(pairings)

        return self.perform(copy_all)

    def perform(self, body: Callable[[], object]) -> Report:
        """For a command with a plan of its own: `body` calls `admit`, and then `staging`."""
        return self._relay.run_apart(lambda: self._perform(body))

    def admit(self, transfers: Sequence[Transfer]) -> None:
        for step_filter in self.step_filters:
            step_filter.admit(transfers)
        for transfer in transfers:
            if transfer.route not in self._dispatches:
                parts = self.host, transfer, self.settings, self.pace, self._inbox, self._threads
                dispatch = self.closing.enter_context(closing(Dispatch(*parts)))
                self._dispatches[transfer.route] = dispatch

    @contextlib.contextmanager
    def staging(self, transfer: Transfer, known: EqualFiles | None = None) -> Iterator[Stage]:
        ledger, uploads = self.ledger, Uploads(self._journal, self.runs, transfer.route.target)
        scheduler = Scheduler(
            transfer, self._dispatches[transfer.route], ledger, uploads, self.pace
        )

        def execute(steps: Round) -> None:
            for step_filter in self.step_filters:
                steps = step_filter.apply(transfer, steps)
            scheduler.execute(steps)
            if ledger.differing:
                execute(ledger.handed_back())

        ledger.open(transfer, known)
        with closing(ledger):
            yield Stage(execute, uploads)

    def plan_tree(self, transfer: Transfer, known: EqualFiles | None) -> closing[TreePlan]:
        parts = self.host, transfer, self.settings, known, self.pace
        return closing(TreePlan(*parts, tells_skips=self.ledger.is_observed))

    def _perform(self, body: Callable[[], object]) -> None:
        is_clean = False
        with self.closing:
            self.closing.callback(lambda: self.runs.finish(clean=is_clean))
            self.closing.callback(self._journal.close)
            self.closing.callback(self._threads.close)
            body()
            is_clean = not self.ledger.report.failed and self.settings.executor is None

    def _copy(self, pairings: Sequence[Pairing]) -> None:
        settings = self.settings
        if not settings.dry_run and (settings.executor or any(it.entry.is_dir for it in pairings)):
            self.runs.register()
        transfers = resolve(pairings, self.command, settings, self.runs.token, self._dispatches)
        self.admit(transfers)
        for transfer in transfers:
            self._transfer(transfer, is_last=transfer is transfers[-1])

    def _transfer(self, transfer: Transfer, *, is_last: bool) -> None:
        settings, ledger, route = self.settings, self.ledger, transfer.route
        is_journaled = transfer.is_tree and not route.policy.moves
        known = EqualFiles(self._journal, transfer) if is_journaled else None
        with contextlib.ExitStack() as stack:
            execute, uploads = stack.enter_context(self.staging(transfer, known))
            if transfer.is_tree:
                with contextlib.suppress(DeclinedError):
                    return ledger.count_renamed_tree(rename_tree(transfer, settings))
                plan = stack.enter_context(self.plan_tree(transfer, known))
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
