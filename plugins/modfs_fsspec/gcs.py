"""A configuration that settles a clash over `gs` may name the plugin by this module."""

from modfs_fsspec.packages import own_plugin

GcsBackend = own_plugin("gs")
