from __future__ import annotations

import errno
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from modfs import transfer
from modfs.cli import sources as source_rules
from modfs.cli.choosing import limit_options
from modfs.cli.entries import event_line, event_record
from modfs.cli.parsing import URI, Command, dry_run_option, glob_option, json_option
from modfs.cli.session import Session
from modfs.cli.transferring import backup_option, run_transfer
from modfs.errors import os_error
from modfs.host import threads
from modfs.plugin import TransferEvent

_CURES = {errno.EISDIR: "Add -r to remove a directory"}


@click.command(
    cls=Command,
    examples="""
    modfs rm s3://bucket/old.csv
    modfs rm -r s3://bucket/scratch --dry-run
    modfs rm --glob 's3://bucket/logs/**/*.tmp'
    """,
)
@click.argument("sources", metavar="URI...", nargs=-1, required=True, type=URI)
@click.option("-r", "-R", "--recursive", is_flag=True, help="Remove directories and all in them.")
@click.option("-f", "--force", is_flag=True, help="Accept what is already absent.")
@glob_option
@limit_options
@backup_option
@dry_run_option
@click.option("-v", "--verbose", is_flag=True, help="Print each URI once it is removed.")
@json_option
@click.pass_obj
def rm(
    session: Session,
    /,
    sources: tuple[str, ...],
    recursive: bool,
    force: bool,
    globbing: bool,
    dry_run: bool,
    verbose: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Remove files and directories.

    Names are literal unless --glob is given. A link is removed, and never followed. A bucket is
    emptied, and stays. With a size or an age, only files go.
    """
    remover = _Remover(session, recursive, force, dry_run, verbose, as_json)
    if any(value is not None for value in choices.values()):

        def delete(**settings: Any) -> transfer.Report:
            uris = [uri for it in sources for uri in (remover.matches(it) if globbing else [it])]
            return transfer.delete(session.fs.host, uris, recursive, force, **settings)

        style = {"dry_run": dry_run, "verbose": verbose, "as_json": as_json, "quiet": False}
        cures = {**_CURES, **({} if globbing else source_rules.glob_cure(sources))}
        run_transfer(session, sources, delete, choices | style, "deleted", cures)
        return
    for source in sources:
        with session.attempting(source):
            remover.remove(source, globbing)


@dataclass
class _Remover:
    session: Session
    recursive: bool
    force: bool
    dry_run: bool
    verbose: bool
    as_json: bool
    removed: int = 0

    def remove(self, source: str, globbing: bool) -> None:
        fs = self.session.fs
        cures = dict(_CURES)
        if globbing:
            uris = self.matches(source)
        else:
            uris = [source]
            cures |= source_rules.glob_cure(uris)
        mask = source_rules.masking(source)
        overlap = min(fs.host.locate(source).mount.overlap, len(uris))
        for uri, error in zip(
            uris, threads.map_ordered(self._try_file, uris, overlap), strict=True
        ):
            with self.session.attempting(uri, cures):
                if isinstance(error, IsADirectoryError) and self.recursive:
                    self._remove_directory(uri, mask)
                elif error is None:
                    self._announce(mask(uri))
                elif not (self.force and isinstance(error, FileNotFoundError)):
                    raise error

    def matches(self, pattern: str) -> list[str]:
        try:
            entries = source_rules.matching_entries(self.session.fs, pattern)
        except source_rules.NoMatchError:
            if self.force:
                return []
            raise
        return [
            entry.path for entry in (source_rules.outermost(entries) if self.recursive else entries)
        ]

    def _try_file(self, uri: str) -> OSError | None:
        try:
            if not self.dry_run:
                self.session.fs.remove(uri)
            elif source_rules.is_real_directory(self.session.fs.stat(uri)):
                return os_error(errno.EISDIR)
        except OSError as error:
            return error
        return None

    def _remove_directory(self, uri: str, mask: Callable[[str], str]) -> None:
        fs = self.session.fs
        if self.dry_run:
            for entry in fs.scandir(uri, recursive=True):
                self._announce(mask(entry.path))
        else:
            earlier = (
                f"{self.removed:,} removed, and part of " if self.removed else "Removed part of "
            )
            self.session.done_so_far = earlier + uri
            fs.rmtree(uri)
        self._announce(mask(uri))

    def _announce(self, uri: str) -> None:
        event = TransferEvent("delete", None, uri, dry_run=self.dry_run)
        if not self.dry_run:
            self.removed += 1
            self.session.done_so_far = f"{self.removed:,} removed"
        if self.as_json:
            self.session.output.record({**event_record(event), "size": None})
        elif self.verbose or self.dry_run:
            self.session.output.line(event_line(event))
