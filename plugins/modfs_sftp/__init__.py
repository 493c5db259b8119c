"""The schemes `sftp` and `ssh`, on paramiko."""

from modfs_sftp.backend import SftpBackend

__all__ = ["SftpBackend"]
