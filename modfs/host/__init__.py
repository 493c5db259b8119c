"""Everything between a user's call and a plugin: URIs, discovery, tables, layers, settings."""
