"""The text form of a file being written."""

from __future__ import annotations

import io

from modfs.files.writable import Publishing, Stacked, WritableFile
from modfs.host import forks


class TextWriter(Publishing, io.TextIOWrapper):
    """The text form of a `WritableFile`."""

    def __init__(
        self,
        binary: WritableFile | Stacked,
        encoding: str,
        errors: str | None,
        newline: str | None,
        line_buffering: bool,
    ) -> None:
        self._binary = binary
        self._file = file = binary._file
        # The wrapper gets `tell` and byte order marks right only over a file that can seek.
        file._poses_as_seekable = True
        try:
            super().__init__(binary, encoding, errors, newline, line_buffering)
        except BaseException as error:
            file._fail(error)
            raise
        file._poses_as_seekable = False
        forks.watch(self)

    def after_fork(self) -> None:
        # The wrapper would take a child's text into its buffer, to be dropped without a word.
        vars(self)["write"] = lambda text, file=self._file: file._check_usable()

    @property
    def mode(self) -> str:
        return self._binary.mode.replace("b", "")

    @property
    def version(self) -> str | None:
        return self._file.version

    def sync(self) -> None:
        """Store all that was written so far under the file's name, durably."""
        self.flush()
        self._binary.sync()

    def _drain(self) -> None:
        self.flush()
        self._binary._drain()

    def _release(self) -> None:
        self._binary._release()
