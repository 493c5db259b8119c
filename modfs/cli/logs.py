"""The log that `--debug` shows."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator


class _Handler(logging.Handler):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say
        self.setFormatter(logging.Formatter("%(relativeCreated)6d ms %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        self._say(self.format(record))


@contextlib.contextmanager
def showing_log(say: Callable[[str], None]) -> Iterator[None]:
    """Show modfs's own log only: botocore's holds session tokens and signatures."""
    logger, handler = logging.getLogger("modfs"), _Handler(say)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
