"""A configuration that settles a clash over `az` may name the plugin by this module."""

from modfs_fsspec.packages import own_plugin

AzureBackend = own_plugin("az")
