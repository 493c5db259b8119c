"""The setting `read_only`: only operations that are known to change nothing get through."""

from __future__ import annotations

from modfs.plugin import LayerContext, Table, hookimpl

HARMLESS = frozenset(
    {
        *("stat", "list_tree", "list_dir", "list_page", "locate", "folds_names", "read_link"),
        *("read", "read_file", "open_reader", "read_at", "read_into", "close_reader"),
        *("open_region", "close_region", "read_files", "flush_caches", "close"),
    }
)


# Innermost, so that no other layer ever holds an operation that writes.
@hookimpl(tryfirst=True)
def modfs_wrap_backend(table: Table, context: LayerContext) -> Table | None:
    if not context.settings["read_only"]:
        return None
    return {name: operation for name, operation in table.items() if name in HARMLESS}
