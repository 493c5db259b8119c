"""`gs://bucket/name`: Google Cloud Storage."""

from modfs_gcs.backend import GcsBackend

__all__ = ["GcsBackend"]
