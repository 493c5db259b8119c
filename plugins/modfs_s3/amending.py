"""Rewriting an object without losing what is attached to it. S3 resets all that it is not told."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from modfs.plugin import WriteOptions, os_error
from modfs.toolkit.objects import amended
from modfs_s3.bucket import Bucket
from modfs_s3.documents import parse, required
from modfs_s3.errors import refusal_in
from modfs_s3.headers import ENCRYPTION
from modfs_s3.metadata import BY_THE_USER, WRITE_HEADERS, entry_from, headers_for
from modfs_s3.transport import Request, query_string

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_AS_TOLD = (
    ENCRYPTION,
    f"{ENCRYPTION}-aws-kms-key-id",
    f"{ENCRYPTION}-bucket-key-enabled",
    "x-amz-storage-class",
    "x-amz-website-redirect-location",
)
"""A HEAD tells these under the names by which a write sets them."""
_GROUPS = "http://acs.amazonaws.com/groups/global"
_CANNED_ACLS = {
    frozenset({("READ", f'uri="{_GROUPS}/AllUsers"')}): "public-read",
    frozenset({("READ", f'uri="{_GROUPS}/AuthenticatedUsers"')}): "authenticated-read",
}
_GRANTEES = {"ID": "id", "URI": "uri", "EmailAddress": "emailAddress"}
_LARGEST_DOCUMENT = 2**17


def creation_headers(
    bucket: Bucket,
    path: str,
    options: WriteOptions,
    current: Mapping[str, str] | None = None,
    *,
    copies_tags: bool = False,
) -> dict[str, str]:
    """Give all that describes a new object. `current` is a HEAD of the old one, if at hand."""
    headers = _usual_headers(bucket, path, options, current, copies_tags)
    pairs = options.attributes.headers if options.attributes else ()
    given = {
        name[1:]: value
        for name, value in pairs
        if name[:1] == BY_THE_USER and name[1:] in WRITE_HEADERS
    }
    if not given:
        return headers
    outdated = ("x-amz-grant-",) * ("x-amz-acl" in given)
    if given.get(ENCRYPTION, headers.get(ENCRYPTION)) != headers.get(ENCRYPTION):
        outdated += (f"{ENCRYPTION}-aws-kms", f"{ENCRYPTION}-bucket-key")
    return {name: it for name, it in headers.items() if not name.startswith(outdated)} | given


def _usual_headers(
    bucket: Bucket,
    path: str,
    options: WriteOptions,
    current: Mapping[str, str] | None,
    copies_tags: bool,
) -> dict[str, str]:
    if options.amends and current is None:
        with contextlib.suppress(FileNotFoundError):
            current = bucket.head(path)
    if not (options.amends and current):
        return {**headers_for(path, options), **bucket.headers.creating}
    options = amended(options, entry_from(path, current, 0).attributes)
    headers = {**headers_for(path, options), **bucket.headers.creating}
    for name in _AS_TOLD:
        if name in current:
            headers[name] = current[name]
        elif ENCRYPTION in current or not name.startswith(ENCRYPTION):
            headers.pop(name, None)
    # MinIO has no ACLs, and counts an object's tags for anyone who may read it.
    if not bucket.traits.is_minio:
        headers |= _acl_headers(bucket, path, headers.pop("x-amz-acl", None))
    count = current.get("x-amz-tagging-count", "0" if bucket.traits.is_minio else None)
    if count != "0" and not copies_tags:
        headers |= _tag_headers(bucket, path)
    return headers


def _tag_headers(bucket: Bucket, path: str) -> dict[str, str]:
    try:
        root = _document(bucket, path, "tagging") if bucket.traits.has_tags else None
    except PermissionError:
        raise _would_drop("tags", "allow s3:GetObjectTagging") from None
    if root is None:
        bucket.traits.has_tags = False
        return {}
    tags = [(required(tag, "Key"), tag.findtext("Value", "")) for tag in root.iter("Tag")]
    return {"x-amz-tagging": urlencode(tags, quote_via=quote)} if tags else {}


def _acl_headers(bucket: Bucket, path: str, configured: str | None) -> dict[str, str]:
    fallback = {"x-amz-acl": configured} if configured else {}
    try:
        root = _document(bucket, path, "acl") if bucket.traits.has_acls else None
    except PermissionError:
        if configured:
            return fallback
        if not _acls_are_disabled(bucket, path):
            raise _would_drop("ACL", "allow s3:GetObjectAcl, or set the option acl") from None
        root = None
    if root is None:
        bucket.traits.has_acls = False
        return fallback
    grants = {
        (required(grant, "Permission"), f'{kind}="{name}"')
        for grant in root.iter("Grant")
        for tag, kind in _GRANTEES.items()
        if (name := grant.findtext(f"Grantee/{tag}"))
    }
    others = frozenset(grants - {("FULL_CONTROL", f'id="{root.findtext("Owner/ID")}"')})
    if not others:  # A bucket's policy may demand this one, which opens the object to nobody.
        return fallback if configured == "bucket-owner-full-control" else {}
    if others in _CANNED_ACLS:  # Some stores take no other kind.
        return {"x-amz-acl": _CANNED_ACLS[others]}
    headers: dict[str, str] = {}
    for permission, grantee in sorted(grants):
        name = f"x-amz-grant-{permission.lower().replace('_', '-')}"
        headers[name] = f"{headers[name]}, {grantee}" if name in headers else grantee
    return headers


def _acls_are_disabled(bucket: Bucket, path: str) -> bool:
    """Ask the bucket. A key that may not can still see whether an upload's ACL is refused."""
    always = bucket.headers.always
    response = bucket.send(
        Request("GetBucketOwnershipControls", None, always, "ownershipControls=")
    )
    if response.status == 200:
        return b"BucketOwnerEnforced" in response.body
    headers = {**bucket.headers.creating, "x-amz-acl": "bucket-owner-read"}
    response = bucket.send(Request("CreateMultipartUpload", path, headers, "uploads=", b""))
    if response.status < 300:
        query = query_string({"uploadId": required(parse(response.body), "UploadId")})
        bucket.send(Request("AbortMultipartUpload", path, always, query))
        return False
    refusal = refusal_in(response)
    if refusal.code == "AccessControlListNotSupported" or refusal.is_unimplemented:
        return True
    if response.status != 403:
        raise bucket.error(response)
    return False


def _document(bucket: Bucket, path: str, name: str) -> Element | None:
    """Give an object's `acl` or `tagging`, or None if the store has no such thing."""
    # A store that ignores the query, as rclone does, sends the object. The buffer cuts it short.
    buffer = memoryview(bytearray(_LARGEST_DOCUMENT))
    response = bucket.send(
        Request("GetObject", path, bucket.headers.always, f"{name}=", into=buffer)
    )
    refusal = refusal_in(response)
    if response.status >= 300:
        if refusal.may_concern_a_header or refusal.code == "AccessControlListNotSupported":
            return None
        raise bucket.error(response)
    body = bytes(buffer[: response.received])
    if "etag" in response.headers and b"<AccessControlPolicy" not in body and b"<Tag" not in body:
        return None
    return parse(body)


def _would_drop(what: str, cure: str) -> OSError:
    return os_error(errno.EACCES, f"Changing the object could drop its {what}, unseen; {cure}")
