"""Whatever a plugin raises leaves it as an `OSError` or one of ours, with no secret in it."""

from __future__ import annotations

import errno
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from modfs.errors import ModfsError, PluginError, os_error
from modfs.plugin import OPERATIONS, DeclinedError, Table
from modfs.redaction import MASK, redact

SHORTEST_SECRET = 4
"""Masking anything shorter would garble messages, and give the secret away by doing so."""


class ErrorCheck:
    def __init__(self, scheme: str, secrets: Iterable[str]) -> None:
        self._scheme = scheme
        long_enough = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def wrap(self, table: Table) -> Table:
        return {
            name: (self._listing if OPERATIONS[name].lazy else self.call)(name, operation)
            for name, operation in table.items()
        }

    def call(self, name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
        def checked(*args: Any) -> Any:
            try:
                return operation(*args)
            except Exception as error:
                self._judge(name, error, args)
                raise

        return checked

    def _listing(self, name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
        def checked(prefix: str) -> Iterator[Any]:
            try:
                yield from operation(prefix)
            except Exception as error:
                self._judge(name, error, ())
                raise

        return checked

    def _judge(self, name: str, error: Exception, args: Sequence[Any]) -> None:
        """Clean `error`, and raise a `PluginError` in its place if the contract forbids it."""
        position = OPERATIONS[name].source_at if name in OPERATIONS else None
        if position is not None and _arose_in(args[position], error):
            return
        self._scrub(error)
        if isinstance(error, OSError | ModfsError | DeclinedError | MemoryError):
            return
        if isinstance(error, UnicodeEncodeError):
            raise os_error(
                errno.EILSEQ, "This store cannot hold a name that is not UTF-8"
            ) from error
        cause = self._mask(f"{type(error).__name__}: {error}")
        raise PluginError(f"The {self._scheme} plugin failed in {name}: {cause}") from error

    def _mask(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if self._secrets:
            value = re.sub("|".join(map(re.escape, self._secrets)), MASK, value)
        return redact(value)

    def _scrub(self, error: BaseException) -> None:
        """Mask in place, down the chain of causes, since a traceback prints them all."""
        links = [error]
        for link in links:
            link.args = tuple(map(self._mask, link.args))
            if isinstance(link, OSError):
                for field in ("strerror", "filename", "filename2"):
                    if isinstance(text := getattr(link, field), str):
                        setattr(link, field, self._mask(text))
            if notes := getattr(link, "__notes__", None):
                link.__notes__ = list(map(self._mask, notes))
            for cause in (link.__cause__, link.__context__):
                is_new = all(cause is not seen for seen in links)
                if cause is not None and is_new and not _is_the_callers(cause):
                    links.append(cause)


def _is_the_callers(error: BaseException) -> bool:
    """The plugin's frames have ended, so whoever is still handling `error` called it."""
    handler = error.__traceback__ and error.__traceback__.tb_frame
    return any(frame is handler for frame, _ in traceback.walk_stack(sys._getframe()))


def _arose_in(source: object, error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_locals.get("self") is source for frame, _ in frames)
