"""A record of the calls that reach plugins: how many, how many bytes, and how long they took."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from modfs.host import forks
from modfs.plugin import API, OPERATIONS, LayerContext, Reader, Table, Upload, hookimpl
from modfs.redaction import redact

log = logging.getLogger("modfs.calls")

_BYTES_MOVED: dict[str, Callable[[Sequence[Any], Any], int]] = {
    "read": lambda args, result: len(result),
    "read_at": lambda args, result: len(result),
    "read_live": lambda args, result: len(result),
    "read_into": lambda args, result: int(result),
    "stream_range": lambda args, result: int(args[2]),
    "stream_part": lambda args, result: int(args[1].size),
    "read_file": lambda args, result: len(result[1]),
    "read_files": lambda args, result: sum(len(file[1]) for file in result if file),
    "write_files": lambda args, result: sum(entry.size for entry in result if entry),
    "write": lambda args, result: args[2].size or 0,
    "write_chunk": lambda args, result: len(args[1]),
    "upload_part": lambda args, result: int(args[1].size),
}


class CallTotals(NamedTuple):
    """One operation of one scheme. Each attempt of a retried call counts."""

    scheme: str
    operation: str
    calls: int = 0
    errors: int = 0
    bytes: int = 0
    seconds: float = 0.0
    """The sum of the calls' latencies, which overlap."""
    slowest_seconds: float = 0.0


class CallRecord:
    api = API

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str], CallTotals] = {}
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def totals(self) -> list[CallTotals]:
        with self._lock:
            return sorted(self._totals.values())

    def clear(self) -> None:
        with self._lock:
            self._totals.clear()

    @hookimpl(trylast=True)
    def modfs_wrap_backend(self, table: Table, context: LayerContext) -> Table:
        return {
            name: (self._listing if OPERATIONS[name].lazy else self._call)(context, name, operation)
            for name, operation in table.items()
        }

    def _call(self, context: LayerContext, name: str, operation: Any) -> Callable[..., Any]:
        measure = _BYTES_MOVED.get(name)

        def recorded(*args: Any) -> Any:
            started, moved, failure = time.perf_counter(), 0, None
            try:
                result = operation(*args)
                moved = measure(args, result) if measure else 0
            except Exception as error:
                failure = type(error)
                raise
            finally:
                self._add(context, name, args, moved, time.perf_counter() - started, failure)
            return result

        return recorded

    def _listing(self, context: LayerContext, name: str, operation: Any) -> Callable[..., Any]:
        def recorded(prefix: str) -> Iterator[Any]:
            seconds, resumed, failure = 0.0, time.perf_counter(), None
            try:
                for entry in operation(prefix):
                    seconds += time.perf_counter() - resumed
                    try:
                        yield entry
                    finally:
                        resumed = time.perf_counter()
            except Exception as error:
                failure = type(error)
                raise
            finally:
                seconds += time.perf_counter() - resumed
                self._add(context, name, (prefix,), 0, seconds, failure)

        return recorded

    def _add(
        self,
        context: LayerContext,
        name: str,
        args: Sequence[Any],
        moved: int,
        seconds: float,
        failure: type[Exception] | None,
    ) -> None:
        key = (context.scheme, name)
        with self._lock:
            old = self._totals.get(key) or CallTotals(*key)
            self._totals[key] = CallTotals(
                *key,
                old.calls + 1,
                old.errors + (failure is not None),
                old.bytes + moved,
                old.seconds + seconds,
                max(old.slowest_seconds, seconds),
            )
        if log.isEnabledFor(logging.DEBUG):
            uri = redact(f"{context.scheme}://{context.authority}/{_subject(name, args)}")
            outcome = failure.__name__ if failure else f"{moved} bytes"
            log.debug("%s %r: %s in %.1f ms", name, uri, outcome, seconds * 1000)


def _subject(name: str, args: Sequence[Any]) -> str:
    first = args[1] if name == "copy" else next(iter(args), None)
    if isinstance(first, Reader):
        return first.entry.path
    if isinstance(first, Upload):
        return first.path
    return first if isinstance(first, str) else ""
