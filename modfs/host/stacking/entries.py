"""Changing the entries in what an operation gives, whatever holds them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from modfs.plugin import OPERATIONS, Entry, Page, Reader


def with_entries(
    name: str, call: Callable[..., Any], change: Callable[[Entry], Entry]
) -> Callable[..., Any]:
    def changed(result: Any) -> Any:
        if isinstance(result, Entry):
            return change(result)
        if isinstance(result, Reader):
            return result._replace(entry=change(result.entry))
        if isinstance(result, Page):
            return result._replace(entries=list(map(change, result.entries)))
        if type(result) in (tuple, list):
            return type(result)(map(changed, result))
        return result

    if OPERATIONS[name].lazy:
        return lambda *args: map(changed, call(*args))
    return lambda *args: changed(call(*args))
