"""Layers: each takes a table of native operations and gives another.

From the plugin outwards: `serial`, the hooks' layers (`read_only` and `stats` among them),
`guard`, `gate` and `retry`. Derived operations stand on the last, so none can bypass a layer.
"""

LAZY_LISTINGS = frozenset({"list_dir", "list_tree"})
"""The operations that do their work while their result is iterated."""

SOURCE_POSITION = {"write": 1, "upload_part": 2}
"""For each operation that reads from a stream, where that is among its arguments."""
