"""`install_fsspec`: making fsspec serve another library's protocol with modfs."""

from __future__ import annotations

import importlib.util
import multiprocessing
import sys
from typing import Any

import fsspec

from modfs.filesystem import default_filesystem
from modfs.interop.fsspec_adapter import ground_of
from modfs.s3fs import S3FileSystem

_PRELOADS = "distributed.client.preload"


def install_fsspec(protocol: str = "s3", scheme: str | None = None) -> None:
    """From now on, let fsspec serve `s3://` and `s3a://` with modfs, in workers too.

    `scheme` is the modfs scheme behind those URLs, such as `cache+s3`.
    """
    if protocol not in S3FileSystem.protocol:
        raise ValueError(f"modfs stands in for s3 alone. Use modfs://{protocol}/... for the others")
    scheme = scheme or "s3"
    if ground_of(default_filesystem().host, scheme) == "s3a":
        raise ValueError("s3a is served by fsspec, so it cannot stand behind it")
    _Installation(scheme).take_effect()
    if importlib.util.find_spec("distributed"):
        _reach_dask()


class _Installation:
    """Takes effect wherever it is unpickled."""

    def __init__(self, scheme: str) -> None:
        self.scheme = scheme

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.scheme = state["scheme"]
        self.take_effect()

    def take_effect(self) -> None:
        S3FileSystem.scheme = self.scheme
        for name in S3FileSystem.protocol:
            fsspec.register_implementation(name, S3FileSystem, clobber=True)
        # Each new process is sent a copy of this table. Hugging Face uses a twin of the module.
        for module in filter(None, (multiprocessing, sys.modules.get("multiprocess"))):
            module.current_process()._config["modfs_installation"] = self


def _reach_dask() -> None:
    """Its workers may be running already, or on other machines."""
    import dask.config

    preloads = dask.config.get(_PRELOADS, None) or []
    if __name__ not in preloads:
        dask.config.set({_PRELOADS: [*preloads, __name__]})
    if distributed := sys.modules.get("distributed"):
        try:
            client = distributed.default_client()
        except ValueError:
            return
        if not client.asynchronous:
            client.sync(dask_setup, client)


async def dask_setup(client: Any) -> None:
    """Dask calls this for each client that connects."""
    from distributed import WorkerPlugin

    class Carrier(WorkerPlugin):
        def __init__(self) -> None:
            self.installation = _Installation(S3FileSystem.scheme)

    await client.register_plugin(Carrier(), name="modfs")
