"""What a bucket's replies have shown of its store, so that each thing is found out once."""

from __future__ import annotations

from collections.abc import Mapping

from modfs_s3.metadata import has_opaque_etag, version_of


class Traits:
    """None stands for not known yet. Threads race to set these, and all set the same."""

    server: str | None = None
    """The `Server` header in lower case, once the store has answered."""
    checks_crc32: bool | None = None
    """Some stores refuse a CRC32, and some ignore it."""
    takes_md5 = True
    etags_are_md5: bool | None = None
    """Where they are not, an upload needs another digest by which a sync can compare it."""
    honours_conditions: bool | None = None
    etag_quote = '"'
    """Ceph compares `If-Match` on a write with the bare ETag."""
    deletes_batches = True
    deletes_conditionally = True
    lists_partial_names = True
    has_acls = True
    has_tags = True

    @property
    def is_minio(self) -> bool:
        return "minio" in (self.server or "")

    @property
    def is_rclone(self) -> bool:
        return self.server == "rclone"

    @property
    def is_seaweedfs(self) -> bool:
        return (self.server or "").startswith("seaweedfs")

    @property
    def has_folders(self) -> bool:
        """Whether it keeps objects in a tree, where no name is both a file and a folder."""
        return self.is_rclone or self.is_seaweedfs

    def note_server(self, headers: Mapping[str, str]) -> None:
        """rclone calls itself Amazon's, and gives itself away by the headers that it allows."""
        if "x-amz-meta-filename" in headers.get("access-control-allow-headers", ""):
            self.server = "rclone"
        else:
            self.server = headers.get("server", "").lower()

    def note_etag(self, headers: Mapping[str, str], md5: str | None) -> None:
        """Learn from the reply to a write. A bucket's default encryption shows only there."""
        if has_opaque_etag(headers):
            self.etags_are_md5 = False
        elif md5 and self.etags_are_md5 is None and (etag := version_of(headers.get("etag"))):
            self.etags_are_md5 = etag.lower() == md5
