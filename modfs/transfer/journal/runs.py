"""Telling the leftovers of a dead run from the work of a live one.

A run holds a lock on an empty file named by its token, and starts each `write_id` with that token.
The kernel releases the lock however the run ends. A run that ends cleanly removes the file.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time

_KEPT_SECONDS = 90 * 86400


def cache_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("modfs")


class Runs:
    """This run, and what it can tell of others. Without a cache folder it can tell nothing."""

    def __init__(self) -> None:
        self.token = os.urandom(8).hex()
        self._folder = ""
        self._descriptor: int | None = None

    @property
    def is_registered(self) -> bool:
        return self._descriptor is not None

    def register(self) -> None:
        if self._folder:
            return
        self._folder = os.path.join(cache_folder(), "runs")
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._folder), 0o700, exist_ok=True)
            os.makedirs(self._folder, 0o700, exist_ok=True)
            self._forget_old()
            descriptor = os.open(self._record(self.token), os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except OSError:
                # Unlocked, the record would declare this run dead.
                os.close(descriptor)
                os.unlink(self._record(self.token))
                raise
            self._descriptor = descriptor

    def is_dead(self, token: str, *, if_unknown: bool = False) -> bool:
        if token == self.token or not token.isalnum():
            return False
        try:
            with open(self._record(token), "rb") as record:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return if_unknown
        except OSError:
            return False
        return True

    def finish(self, *, clean: bool) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                if clean:
                    os.unlink(self._record(self.token))
                # Closing would not be enough if a child was forked meanwhile.
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None

    def _record(self, token: str) -> str:
        return os.path.join(cache_folder(), "runs", token)

    def _forget_old(self) -> None:
        with os.scandir(self._folder) as records:
            for record in records:
                with contextlib.suppress(OSError):
                    if record.stat().st_mtime < time.time() - _KEPT_SECONDS:
                        with open(record, "rb") as file:
                            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        os.unlink(record)
