"""Copy, move, sync and rename: each says what goes where, and starts a run."""

from __future__ import annotations

import contextlib
import errno
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from modfs.errors import TransferError, os_error
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import DeclinedError
from modfs.transfer.lists import ListError
from modfs.transfer.options import URI
from modfs.transfer.report import Report
from modfs.transfer.resolve import destinations
from modfs.transfer.resolve.overlap import link_objection
from modfs.transfer.resolve.routes import Command, require_abilities, share_a_store
from modfs.transfer.route import Pairing, Policy, Route, naming, place_of
from modfs.transfer.run import Run, StepFilter
from modfs.transfer.settings import Settings, as_list, settings_from

_SOURCES_IN_A_HEADING = 20


def new_run(
    host: Host,
    settings: Settings,
    command: Command,
    name: str,
    sources: Sequence[Location],
    targets: Sequence[Location],
    undoes: str | None = None,
) -> Run:
    """The arguments from `name` on are for the backup folder's record."""
    run = Run(host, settings, command)
    if settings.backup_dir is not None:
        from modfs.transfer.backups.keeping import Backup
        from modfs.transfer.backups.record import heading

        facts = heading(name, sources, targets, undoes)
        run.step_filters.append(Backup(run, host.locate(settings.backup_dir), facts))
    return run


def copy(
    host: Host,
    sources: URI | Sequence[URI],
    dst: URI,
    options: Mapping[str, Any],
    *,
    recursive: bool,
    moves: bool,
) -> Report:
    settings, command = settings_from(host, options), Command(moves=moves)
    uris, locate, target = as_list(sources), host.at(settings.at).locate, host.locate(dst)
    if moves and settings.backup_dir is not None:
        raise ValueError("A move takes no backup_dir: undoing it would remove the only copies")
    first = [locate(uri) for uri in uris[:_SOURCES_IN_A_HEADING]]
    run = new_run(host, settings, command, "cp", first, [target])

    def pair_up() -> Iterator[list[Pairing]]:
        if settings.filter is not None and settings.filter.names is not None:
            if len(uris) != 1:
                raise ListError("A list of names needs one source, which they are relative to")
            require_abilities(first, target, command)
            yield [destinations.pair_for_sync(first[0], target)]
            return
        for located in destinations.in_shares(uris, locate, target):
            require_abilities(located, target, command)
            found = destinations.find_sources(
                located, target, settings, run.pace, recursive=recursive, moves=moves
            )
            for source, error in found:
                if isinstance(error, OSError):
                    run.ledger.fail(source.shown, error, source.shown, None)
            yield destinations.pair_up(found, target)

    return run.carry_out(pair_up)


def sync(host: Host, src: URI, dst: URI, delete: bool, options: Mapping[str, Any]) -> Report:
    settings = settings_from(host, options)
    return mirror(host, host.at(settings.at).locate(src), host.locate(dst), delete, settings)


def mirror(
    host: Host,
    source: Location,
    target: Location,
    delete: bool,
    settings: Settings,
    step_filters: Sequence[StepFilter] = (),
) -> Report:
    if delete and settings.filter is not None and settings.filter.names is not None:
        raise ListError("A list of names does not go with deleting, which needs the whole source")
    command = Command(compares=True, deletes=delete)
    run = new_run(host, settings, command, "sync", [source], [target])
    run.step_filters[:0] = step_filters

    def pair_up() -> Iterator[list[Pairing]]:
        require_abilities([source], target, command)
        yield [destinations.pair_for_sync(source, target)]

    try:
        return run.carry_out(pair_up)
    except NotADirectoryError as error:
        if error.filename == source.shown:
            error.strerror = "A sync needs a directory; use cp for a file"
        raise


def rename(host: Host, src: URI, dst: URI) -> None:
    source, target = host.locate(src), host.locate(dst)
    if share_a_store(source, target, across=False):
        _refuse_link_onto_its_file(source, target)
        with contextlib.suppress(DeclinedError), destinations.naming_rename(source, target):
            return target.mount.filesystem.rename(source.path, target.path)
    pairing, command = destinations.pair_for_rename(source, target), Command(moves=True)
    if pairing is None:
        return None
    require_abilities([source], target, command)
    try:
        Run(host, Settings(), command).carry_out(lambda: [[pairing]])
    except TransferError as error:
        report = error.report
        if not report.failures:
            raise source.explain(os_error(errno.EINVAL, str(error))) from None
        if not (pairing.entry.is_dir and report.copied):
            raise report.failures[0].error from None
        raise
    return None


def _refuse_link_onto_its_file(source: Location, target: Location) -> None:
    """`os.replace` would leave a link to itself, and nothing else."""
    if "make_link" not in source.mount.native:
        return
    with naming(source):
        link = source.mount.filesystem.stat(source.path.removesuffix("/"))
    old = link.link and destinations.look(target)
    if old and old.path != link.path and (old.link or not old.is_dir):
        route = Route(source.mount, target.mount, Policy("", dry_run=True), itertools.count())
        link = link._replace(path=link.path.removesuffix("/"))
        if error := link_objection(route, link, old, place_of(target.mount, old.path)):
            raise source.explain(error)
