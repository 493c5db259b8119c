"""Carrying word of a lost file from a pool's worker, whose exit status nobody sees, to the program.

`import modfs` loads this, because the main process may use nothing else of it.
"""

from __future__ import annotations

import os
import sys

_POOLS = ("multiprocessing.pool", "concurrent.futures.process")


def tell_of_loss() -> None:
    """Leave word for the main process, if this one is a pool's worker."""
    if processes := sys.modules.get("multiprocessing.process"):
        work = getattr(processes.current_process(), "_target", None)
        if getattr(work, "__module__", None) in _POOLS:
            os.close(os.open(_marker(), os.O_CREAT | os.O_WRONLY, 0o600))


def take_word_of_loss() -> bool:
    """In the main process, say once whether a worker has lost a file."""
    if not any(map(sys.modules.get, _POOLS)) or sys.modules["multiprocessing"].parent_process():
        return False
    try:
        os.unlink(_marker())
    except OSError:
        return False
    return True


def _marker() -> str:
    """All of one program's processes share the key, and no other can guess it."""
    import hashlib
    import multiprocessing
    import tempfile

    program = hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:32]
    return os.path.join(tempfile.gettempdir(), f"modfs-lost-1-{program}")
