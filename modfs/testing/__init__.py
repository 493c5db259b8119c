"""The conformance kit: subclass `Conformance` and give it a fixture called `store`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modfs.testing.proxy import FaultProxy
from modfs.testing.store import ODD_NAMES, Store

if TYPE_CHECKING:
    from modfs.testing.suite import Conformance

__all__ = ["ODD_NAMES", "Conformance", "FaultProxy", "Store"]


def __getattr__(name: str) -> Any:
    # Only this class needs pytest, and `modfs plugins check` has to work without it.
    if name == "Conformance":
        from modfs.testing.suite import Conformance

        return Conformance
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
