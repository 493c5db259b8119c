"""Metadata, signed links and buckets."""

from __future__ import annotations

import errno
import json
from datetime import timedelta

from modfs.plugin import Attributes, ConfigError, Entry, UnsupportedOperationError, os_error
from modfs.toolkit import objects
from modfs_gcs.client import GcsClient, is_google
from modfs_gcs.upload import FORMAT, HEADER_FIELDS

_BUCKETS = "storage/v1/b"
_CONFLICT = 409


class Offers:
    authority: str
    _client: GcsClient

    def accept_metadata(self, attributes: Attributes) -> Attributes:
        FORMAT.refuse_unkept(attributes, HEADER_FIELDS)
        return attributes

    def presign_read(self, path: str, expires: int, version_id: str | None) -> str:
        if version_id is not None:
            raise UnsupportedOperationError("gs gives no link to an old version")
        return self._link("GET", path, expires)

    def presign_write(self, path: str, expires: int) -> str:
        return self._link("PUT", path, expires)

    def list_buckets(self) -> list[Entry]:
        entries, cursor = [], None
        while True:
            url = self._client.url(_BUCKETS, project=self._project(), pageToken=cursor)
            page = self._client.send("GET", url).json()
            for item in page.get("items", ()):
                entries.append(
                    Entry(item["name"], 0, objects.parse_time(item["timeCreated"]), True)
                )
            if not (cursor := page.get("nextPageToken")):
                return entries

    def make_bucket(self) -> None:
        url = self._client.url(_BUCKETS, project=self._project())
        body, headers = json.dumps({"name": self.authority}), {"Content-Type": "application/json"}
        reply = self._client.send("POST", url, body.encode(), headers, accept=(_CONFLICT,))
        if reply.status == _CONFLICT:
            raise os_error(errno.EEXIST, "The bucket exists, in this project or another")

    def remove_bucket(self) -> None:
        url = self._client.url(_BUCKETS + "/{}", self.authority)
        if self._client.send("DELETE", url, accept=(_CONFLICT,)).status == _CONFLICT:
            raise os_error(errno.ENOTEMPTY, "The bucket holds files, or old versions of them")

    def _project(self) -> str | None:
        if not self._client.project and is_google(self._client.endpoint):
            raise ConfigError("Buckets belong to a project: set the option project")
        return self._client.project

    def _link(self, method: str, path: str, expires: int) -> str:
        from google.auth.credentials import Signing
        from google.cloud import storage  # type: ignore[import-untyped]

        if expires > timedelta(days=7).total_seconds():
            raise os_error(errno.EINVAL, "A Cloud Storage link can last 7 days at most")
        if not isinstance(login := self._client.login, Signing):
            raise UnsupportedOperationError("A link needs a service account's key: set token")
        blob = storage.Client.create_anonymous_client().bucket(self.authority).blob(path)
        link: str = blob.generate_signed_url(
            timedelta(seconds=expires),
            api_access_endpoint=self._client.endpoint,
            method=method,
            credentials=login,
            version="v4",
            query_parameters=dict(self._client.billing),
        )
        return link
