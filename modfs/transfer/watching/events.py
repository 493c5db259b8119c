"""Hearing from the system where in a local folder something has happened."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Generator

from modfs.host import uri as uris
from modfs.host.location import Location

TICK_MS = 200
_REST_MS = 30_000


def happenings(source: Location) -> Generator[set[str] | None, None, None]:
    """Give names to look at, several times a second, or None if events may have been lost."""
    path = "/" + uris.system_text(source.path)
    while True:
        deaf_ticks = 1
        try:
            with contextlib.closing(_until_replaced(path)) as events:
                next(events)
                yield None
                yield from events
        except FileNotFoundError:
            pass
        except (OSError, RuntimeError):  # The system's watches are used up, or a name is not UTF-8.
            deaf_ticks = _REST_MS // TICK_MS
        for _ in range(deaf_ticks):
            time.sleep(TICK_MS / 1000)
            yield None


def _until_replaced(path: str) -> Generator[set[str], None, None]:
    """The system watches a directory, and not whichever later takes its name."""
    import watchfiles

    root, watched = os.path.join(os.path.realpath(path), ""), os.stat(path)
    for changes in watchfiles.watch(
        root,
        watch_filter=None,
        debounce=1000,
        step=TICK_MS,
        rust_timeout=TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        inside = {f"{it}/".removeprefix(root) for _, it in changes}
        yield {os.fsencode(it).decode(errors="surrogateescape")[:-1] for it in inside}
        is_deleted = any(it is it.deleted and root in (at, f"{at}/") for it, at in changes)
        if is_deleted or not os.path.samestat(watched, os.stat(path)):
            return
