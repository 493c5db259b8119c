"""The executors behind `--processes` and `--dask`."""

from __future__ import annotations

import contextlib
import errno
import importlib
import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor

from modfs.errors import ConfigError

SCHEDULER_TIMEOUT_SECONDS = 10


@contextlib.contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _die_with_parent)
    try:
        # Ctrl-C reaches the whole process group. Workers started with the signal blocked keep it
        # so, and print no traceback. Each task starts one, and they load while the scan runs.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with contextlib.suppress(BrokenExecutor):  # The engine then does without them.
                for _ in range(count):
                    pool.submit(os.getpid)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield pool
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _die_with_parent() -> None:
    """A pool's workers would otherwise outlive a `kill -9` of modfs, and go on writing."""
    import multiprocessing
    import threading

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError as error:
        raise ConfigError(
            "--dask needs Dask. Install it with: pip install 'modfs[dask]'"
        ) from error

    try:
        client = distributed.Client(
            address, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False
        )
    except OSError as error:
        cause = "No Dask scheduler answers there. Check the address, and that it is running"
        raise OSError(errno.ECONNREFUSED, cause, address) from error
    except ValueError as error:
        cure = "Write it like tcp://scheduler:8786"
        raise ConfigError(f"{address}: Not the address of a Dask scheduler. {cure}") from error
    with _silenced(logging.getLogger("distributed")), client:
        if not client.nthreads():
            cause = f"The cluster has no workers. Start one with: dask worker {address}"
            raise OSError(errno.EAGAIN, cause, address)
        yield client.get_executor(pure=False)


@contextlib.contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    """Dask warns of work that it lost. The engine does that again, and reports what fails."""
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before
