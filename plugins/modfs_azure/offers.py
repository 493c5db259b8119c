"""Metadata, signed links and containers."""

from __future__ import annotations

import errno
from collections.abc import Callable
from typing import Any

from modfs.plugin import Attributes, Entry, UnsupportedOperationError, WriteOptions, os_error
from modfs.toolkit import objects
from modfs_azure.blobs import FORMAT, content_headers, metadata_for, nanoseconds
from modfs_azure.client import Container


class Offers:
    _container: Container
    _blob: Callable[[str], Any]

    def accept_metadata(self, attributes: Attributes) -> Attributes:
        FORMAT.refuse_unkept(attributes, objects.CONTENT_HEADERS)
        options = WriteOptions(attributes=attributes)
        kept = (*content_headers("", options).items(), *metadata_for("", options).items())
        for pair in (*attributes.headers, *attributes.metadata):
            if pair not in kept or not pair[1]:
                raise UnsupportedOperationError(
                    f"Azure cannot keep {pair[0]}: a name is letters, digits and '_', and a value "
                    "is ASCII with no space at either end"
                )
        return attributes

    def presign_read(self, path: str, expires: int, version_id: str | None) -> str:
        if version_id is not None:
            raise UnsupportedOperationError("az gives no link to an old version")
        return self._container.link(self._blob(path), "r", expires)

    def presign_write(self, path: str, expires: int) -> str:
        return self._container.link(self._blob(path), "cw", expires)

    def list_buckets(self) -> list[Entry]:
        with self._container.translated():
            found = self._container.service.list_containers()
            return [Entry(it.name, 0, nanoseconds(it.last_modified), True) for it in found]

    def make_bucket(self) -> None:
        with self._container.translated():
            self._container.client.create_container()

    def remove_bucket(self) -> None:
        """Azure would remove all that it holds, and has no condition against that."""
        client = self._container.client
        with self._container.translated():
            # Data Lake lists no versions, and refuses to be asked.
            has_versions = not client.get_account_information().get("is_hns_enabled")
            blobs = client.list_blobs(include=["versions"] * has_versions, results_per_page=1)
            if next(blobs, None) is not None:
                raise os_error(
                    errno.ENOTEMPTY, "The container holds files, or old versions of them"
                )
            client.delete_container()
