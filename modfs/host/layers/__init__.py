"""Layers: each takes a table of native operations and gives another.

From the plugin outwards: `serial`, the hooks' layers (`read_only` and `stats` among them),
`error_check`, `plain_names`, `concurrency` and `retry`. Derived operations stand on the last, so
none can bypass a layer.
"""
