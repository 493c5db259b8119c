"""The `mem` scheme: a disk that lives in this process's memory."""

from modfs_mem.backend import MemBackend

__all__ = ["MemBackend"]
