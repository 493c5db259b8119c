"""The keywords that fsspec's consumers pass along. Each is honoured or refused."""

from __future__ import annotations

import datetime
import email.utils
from collections.abc import Mapping
from typing import Any, TypedDict

_ENCRYPTION = "x-amz-server-side-encryption"
_HEADERS = {
    "ACL": "x-amz-acl",
    "acl": "x-amz-acl",
    "BucketKeyEnabled": f"{_ENCRYPTION}-bucket-key-enabled",
    "CacheControl": "cache-control",
    "ContentDisposition": "content-disposition",
    "ContentEncoding": "content-encoding",
    "ContentLanguage": "content-language",
    "ContentType": "content-type",
    "Expires": "expires",
    "ServerSideEncryption": _ENCRYPTION,
    "SSEKMSEncryptionContext": f"{_ENCRYPTION}-context",
    "SSEKMSKeyId": f"{_ENCRYPTION}-aws-kms-key-id",
    "StorageClass": "x-amz-storage-class",
    "Tagging": "x-amz-tagging",
    "WebsiteRedirectLocation": "x-amz-website-redirect-location",
}
LABELS = frozenset({*_HEADERS, "Metadata", "headers", "metadata"})

# These say how to go about a call. None can change its result.
_HINTS = frozenset(
    {
        "batch_size",
        "block_size",
        "blocksize",
        "cache_options",
        "cache_type",
        "chunksize",
        "fill_cache",
        "max_concurrency",
        "refresh",
        "size",
    }
)


class Labels(TypedDict):
    headers: dict[str, str]
    metadata: dict[str, str]


def refuse(keywords: Mapping[str, Any]) -> None:
    """Raise for a keyword that is no mere hint. One that is None asks for nothing."""
    for name, value in keywords.items():
        if name not in _HINTS and value is not None:
            raise TypeError(f"modfs cannot honour the keyword {name!r} in this call")


def labels_from(*layers: Mapping[str, Any]) -> Labels:
    """Give what a write is to carry, from modfs's keywords and boto's. Later layers win."""
    labels = Labels(headers={}, metadata={})
    for layer in layers:
        for name, value in layer.items():
            if name not in LABELS:
                refuse({name: value})
            elif value is None or value is False:
                continue
            elif name == "headers":
                labels["headers"].update((key.lower(), text) for key, text in value.items())
            elif name in _HEADERS:
                labels["headers"][_HEADERS[name]] = _header_text(value)
            else:
                labels["metadata"] = dict(value)
    return labels


def _header_text(value: Any) -> Any:
    if isinstance(value, datetime.datetime):  # As in botocore, a time without a zone is in UTC.
        moment = value.replace(tzinfo=value.tzinfo or datetime.UTC).astimezone(datetime.UTC)
        return email.utils.format_datetime(moment, usegmt=True)
    return "true" if value is True else value
