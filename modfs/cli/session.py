"""The state of one command line: its filesystem, its output and whether anything failed."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import click

from modfs.cli.output import Output, OutputError
from modfs.cli.overrides import Overrides

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem
    from modfs.host.layers.stats import CallRecord


class Session:
    def __init__(self) -> None:
        self.output = Output()
        self.failed = False
        self.wants_stats = False
        self.overrides = Overrides()
        self.done_so_far = ""
        """What to tell the user after Ctrl-C."""
        self._debug = False
        self._calls: CallRecord | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Session:
        self._cleanup.enter_context(warnings.catch_warnings())
        warnings.showwarning = self._show_warning
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            self.output.clear_status()
            if self._calls is not None:
                from modfs.cli.stats import stats_lines

                for line in stats_lines(self._calls.totals()):
                    self.output.message(line)
            # Closing waits for calls in flight, which Ctrl-C must not.
            if "fs" in vars(self) and kind is not KeyboardInterrupt:
                with self.attempting():
                    self.fs.close()

    @functools.cached_property
    def fs(self) -> ModularFileSystem:
        from modfs.cli.silence import announcing_silence
        from modfs.filesystem import ModularFileSystem

        fs = ModularFileSystem(self.overrides.tables)
        if self.overrides:
            fs = ModularFileSystem(self.overrides.with_flags(fs.host))
        self._cleanup.enter_context(announcing_silence(fs.host, self.say))
        if self.wants_stats:
            self._calls = fs.record_calls()
        return fs

    def say(self, text: str) -> None:
        """Print a message that may quote a URI."""
        from modfs.redaction import redact

        self.output.message(redact(text))

    def complain(self, text: str, error: BaseException | None = None) -> None:
        """Report a failure. The command may go on, and its exit status will be 1."""
        self.failed = True
        if self._debug and error is not None:
            import traceback

            for line in "".join(traceback.format_exception(error)).splitlines():
                self.say(line)
        self.say(f"modfs: {text}")

    def fail(
        self, error: BaseException, uri: str | None = None, cures: Mapping[int, str] | None = None
    ) -> None:
        from modfs.cli.messages import describe

        self.complain(describe(error, uri, cures), error)

    @contextlib.contextmanager
    def attempting(
        self, uri: str | None = None, cures: Mapping[int, str] | None = None
    ) -> Iterator[None]:
        """Report an error in the block and go on. `cures` are the command's own, by `errno`."""
        try:
            yield
        except (OutputError, click.UsageError):
            raise
        except Exception as error:
            self.fail(error, uri, cures)

    def report_interrupt(self) -> None:
        self.output.erase_typed_interrupt()
        self.say(f"modfs: interrupted. {self.done_so_far}".rstrip(". "))

    def enable_debug(self) -> None:
        if not self._debug:
            from modfs.cli.logs import showing_log

            self._debug = True
            self._cleanup.enter_context(showing_log(self.say))

    def _show_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        self.say(f"modfs: warning: {message}")
