"""`az://container/name`: Azure Blob Storage."""

from modfs_azure.backend import AzureBackend

__all__ = ["AzureBackend"]
