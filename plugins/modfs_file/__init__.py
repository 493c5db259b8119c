"""The `file` scheme, which also serves plain paths: this machine's own filesystems."""

from modfs_file.backend import FileBackend

__all__ = ["FileBackend"]
