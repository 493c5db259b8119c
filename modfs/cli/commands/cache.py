from __future__ import annotations

import collections
import errno
from typing import TYPE_CHECKING

import click

from modfs.cli.parsing import URI, Group, json_option
from modfs.cli.session import Session
from modfs.cli.sources import expand
from modfs.cli.text import counted, human_size, local_time, quoted, table, utc_time
from modfs.errors import ConfigError, os_error

if TYPE_CHECKING:
    from collections.abc import Iterator

    from modfs.host.location import Location
    from modfs.toolkit.caching import Cache

_LOOK_SECONDS = 0.1
_NOT_HELD = (
    "The cache cannot hold it. Either it has no room (see size in [cache]), its folder cannot be "
    "written, or the store tells no version of the file (see max_age)"
)

_for_option = click.option(
    "--for",
    "store",
    metavar="URI",
    type=URI,
    default="/",
    help="Use the cache of this store, if it has a folder of its own.",
)


@click.group(
    cls=Group,
    invoke_without_command=True,
    examples="""
    modfs cache
    modfs cache fill s3://bucket/shards/
    modfs cache clear
    """,
)
@_for_option
@json_option
@click.pass_context
def cache(context: click.Context, store: str, as_json: bool) -> None:
    """Show, fill or clear the disk cache.

    cache+s3://bucket/key and local_path read through it. Alone, this lists the files that it
    holds, the next to be evicted first.
    """
    if context.invoked_subcommand is not None:
        if as_json or store != "/":
            raise click.UsageError(f"Put options after {context.invoked_subcommand}")
        return
    session: Session = context.obj
    held, output = _behind_cache(session, store)[1].holdings(), session.output
    if as_json:
        for uri, size, room, used_ns in held.files:
            output.record({"path": uri, "size": size, "on_disk": room, "used": utc_time(used_ns)})
        return
    rows = [
        (local_time(used_ns), f"{human_size(min(room, size))} of {human_size(size)}", quoted(uri))
        for uri, size, room, used_ns in held.files
    ]
    for line in table(rows) if rows else ():
        output.line(line)
    amount = f"{human_size(held.room)} of {human_size(held.limit)}"
    output.line(f"{counted(len(rows), 'file')}, {amount}, in {quoted(held.folder)}")


@cache.command(examples="modfs cache clear")
@_for_option
@click.pass_obj
def clear(session: Session, store: str) -> None:
    """Remove all that is not in use."""
    backend = _behind_cache(session, store)[1]
    before = backend.holdings()
    backend.clear()
    left = backend.holdings()
    removed = counted(max(0, len(before.files) - len(left.files)), "file")
    kept = f", and kept {len(left.files):,} in use" if left.files else ""
    session.output.line(f"Removed {removed}, {human_size(max(0, before.room - left.room))}{kept}")


@cache.command(examples="modfs cache fill s3://bucket/shards/ 's3://bucket/labels/*.json'")
@click.argument("sources", metavar="URI...", nargs=-1, required=True, type=URI)
@click.option("-q", "--quiet", is_flag=True, help="Show only failures.")
@click.pass_obj
def fill(session: Session, sources: tuple[str, ...], quiet: bool) -> None:
    """Fetch files, directories or patterns into the cache.

    It fails if the cache cannot hold them all.
    """
    from modfs.cli.progress import ProgressDisplay
    from modfs.host import threads
    from modfs.storage import caching
    from modfs.transfer import Progress

    files: list[tuple[Location, Cache, int]] = []
    for source in sources:
        with session.attempting(source):
            files += _files_in(session, source)
    total = sum(size for *_, size in files)
    if files and total > (limit := files[0][1].holdings().limit):
        amounts = f"{human_size(total)} do not fit in a cache of {human_size(limit)}"
        session.complain(f"{amounts}. Raise size in [cache]")
        return
    display, arrived = ProgressDisplay(session.output, may_draw=True), collections.deque[int]()
    state = Progress(files_total=len(files), bytes_total=total, scanning=False)

    def fetch(location: Location, backend: Cache, size: int) -> None:
        counts: list[int] = []

        def on_bytes(count: int) -> None:
            counts.append(count)
            arrived.append(count)

        is_held = caching.fill(location, backend, on_bytes=on_bytes)
        arrived.append(size * is_held - sum(counts))
        if not is_held:
            raise location.explain(os_error(errno.ENOTSUP, _NOT_HELD))

    running = collections.deque[tuple[str, threads.Task[None]]]()
    waiting = collections.deque(files)
    try:
        while waiting or running:
            while waiting and len(running) < caching.FILES_AT_ONCE:
                running.append((waiting[0][0].uri, threads.submit(fetch, *waiting.popleft())))
            running[0][1].wait(_LOOK_SECONDS)
            if running[0][1].done:
                uri, task = running.popleft()
                with session.attempting(uri):
                    task.outcome()
                    state = state._replace(files_done=state.files_done + 1)
            fresh = sum(arrived.popleft() for _ in range(len(arrived)))
            state = state._replace(bytes_done=state.bytes_done + fresh)
            if not quiet:
                display.update(state)
    finally:
        threads.stop(task for _, task in running)
    session.output.clear_status()
    if not quiet:
        session.output.line(
            f"Cached {counted(state.files_done, 'file')}, {human_size(state.bytes_done)}"
        )


def _files_in(session: Session, source: str) -> Iterator[tuple[Location, Cache, int]]:
    from modfs.storage import caching

    for uri in expand(session.fs, source):
        top, backend = _behind_cache(session, uri)
        if not (entry := session.fs.stat(uri)).is_dir:
            yield top, backend, entry.size
            continue
        for name, entry in caching.files_below(top):
            if not (entry.is_dir or entry.special):
                yield top.child(name), backend, max(0, entry.size)


def _behind_cache(session: Session, uri: str) -> tuple[Location, Cache]:
    from modfs.storage import caching

    location, backend = caching.through_cache(session.fs.host, session.fs.host.locate(uri))
    if backend is None:
        raise ConfigError("Another package serves the scheme cache, and has its own commands")
    return location, backend
