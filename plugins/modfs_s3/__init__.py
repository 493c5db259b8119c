"""The `s3` scheme: Amazon S3, and the stores that speak its protocol."""

from modfs_s3.backend import S3Backend

__all__ = ["S3Backend"]
