"""The setting `read_only`: only operations that are known to change nothing get through."""

from __future__ import annotations

from modfs.plugin import API, OPERATIONS, LayerContext, Table, hookimpl

api = API


# Innermost, so that no other layer ever holds an operation that writes.
@hookimpl(tryfirst=True)
def modfs_wrap_backend(table: Table, context: LayerContext) -> Table | None:
    if not context.settings["read_only"]:
        return None
    return {name: operation for name, operation in table.items() if not OPERATIONS[name].changes}
