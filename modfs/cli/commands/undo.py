from __future__ import annotations

from typing import Any

import click

from modfs import transfer
from modfs.cli.parsing import URI, Command, dry_run_option
from modfs.cli.session import Session
from modfs.cli.text import local_time, quoted
from modfs.cli.transferring import pace_options, run_transfer, style_options
from modfs.transfer.undoing import choose


@click.command(
    cls=Command,
    examples="""
    modfs undo s3://bucket/backups --dry-run
    modfs undo s3://bucket/backups --list
    modfs undo s3://bucket/backups --run 20260301T1430
    """,
)
@click.argument("backup_dir", metavar="URI", type=URI)
@click.option("--list", "lists", is_flag=True, help="Show the recorded runs, the latest last.")
@click.option("--run", metavar="ID", help="Take back this run. The start of its id is enough.")
@dry_run_option
@pace_options
@style_options
@click.pass_obj
def undo(
    session: Session, /, backup_dir: str, lists: bool, run: str | None, **options: Any
) -> None:
    """Take back the latest run that --backup-dir URI has recorded.

    Old files return and new ones go. A file that has changed since is left and named. An undo is
    recorded too, so a second one takes back the first.
    """
    if lists and (run is not None or options["dry_run"]):
        raise click.UsageError("--list goes with neither --run nor --dry-run")
    if run == "":
        raise click.UsageError("--run needs an id, but got an empty one")
    if lists:
        for recorded in session.fs.backup_runs(backup_dir):
            if options["as_json"]:
                session.output.record(
                    {**recorded._asdict(), "started": recorded.started.isoformat()}
                )
            else:
                session.output.line(f"{recorded.id}  {_words_for(recorded)}")
        return

    def take_back(**settings: Any) -> transfer.Report:
        chosen = choose(session.fs.host.locate(backup_dir), run)
        if not options["quiet"]:
            session.say(f"Run {chosen.id} of {_words_for(chosen)}")
        return transfer.undo(session.fs.host, backup_dir, chosen.id, **settings)

    run_transfer(session, [backup_dir], take_back, dict(options), "restored")


def _words_for(run: transfer.RecordedRun) -> str:
    words = [run.command, *map(quoted, [*run.sources, *run.targets]), *filter(None, [run.undoes])]
    counts = (f"{count:,} {name}" for name, count in (run.counts or {}).items() if count)
    outcome = "cut short, or still running" if run.counts is None else ", ".join(counts)
    when = local_time(int(run.started.timestamp()) * 10**9)
    return f"{when}  {' '.join(words)}  ({outcome or 'directories only'})"
