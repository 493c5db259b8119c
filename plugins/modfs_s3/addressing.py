"""The URL of a bucket, and the identity of the store that holds it."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from modfs.plugin import ALL_BUCKETS, InvalidURIError
from modfs_s3.settings import Settings

_BUCKET_NAME = re.compile(r"(?!\.+$)[A-Za-z0-9._-]{1,255}")
_ARN = re.compile(r"arn:[a-z-]+:s3[a-z-]*:[A-Za-z0-9:._-]+")
_HOST_LABEL = re.compile(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]")
_IP_ADDRESS = re.compile(r"[0-9.]+|.*:.*")
_ORDINARY_REGION = re.compile(r"(us|us-gov|eu|ap|sa|ca|me|af|il|mx|cn)-[a-z]+-\d+")
_AWS_HOST = re.compile(r"(.+\.)?s3[a-z0-9.-]*\.(amazonaws\.com(\.cn)?|api\.aws)")
_SPECIAL_BUCKET_ENDINGS = ("--x-s3", "--xa-s3", "--op-s3", ".mrap")


class Address(NamedTuple):
    origin: str
    """The scheme and the host."""
    host: str
    bucket_path: str
    """What precedes `/key`. Empty if the host names the bucket."""
    region: str
    """The region to sign for."""


def check_bucket(bucket: str) -> None:
    if "@" in bucket:
        raise InvalidURIError("An S3 URI cannot hold keys; set them as options or AWS_* variables")
    if not bucket:
        raise InvalidURIError("An S3 URI needs a bucket, as in s3://bucket/key")
    if not (bucket == ALL_BUCKETS or _BUCKET_NAME.fullmatch(bucket) or _ARN.fullmatch(bucket)):
        raise InvalidURIError(
            "A bucket's name holds only letters, digits, '.', '-' and '_'; "
            "a server's address belongs in endpoint_url or AWS_ENDPOINT_URL"
        )


def is_directory_bucket(bucket: str) -> bool:
    return bucket.endswith(("--x-s3", "--xa-s3"))


def is_ordinary(bucket: str, settings: Settings) -> bool:
    """Say whether `address_of` and plain SigV4 are all that requests to this bucket need."""
    if settings.needs_botocore or ":" in bucket or bucket.endswith(_SPECIAL_BUCKET_ENDINGS):
        return False
    region = settings.region or "us-east-1"
    if "fips" in region or region.endswith("-global"):
        return False
    return bool(settings.endpoint_url or _ORDINARY_REGION.fullmatch(region))


def address_of(bucket: str, settings: Settings) -> Address:
    region = settings.region or "us-east-1"
    if settings.endpoint_url:
        parts = urlsplit(settings.endpoint_url)
        scheme, host, base = parts.scheme, parts.netloc, parts.path
        virtual = settings.addressing_style == "virtual"
        virtual = virtual and not _IP_ADDRESS.fullmatch(parts.hostname or "")
    else:
        scheme, host, base = "https", _aws_host(region), ""
        virtual = settings.addressing_style != "path"
    if bucket == ALL_BUCKETS:
        return Address(f"{scheme}://{host}", host, f"{base}/", region)
    # A wildcard certificate covers one label, so a name with dots is a host only without TLS.
    labels = (
        bucket.split(".") if scheme == "http" and not _IP_ADDRESS.fullmatch(bucket) else [bucket]
    )
    if virtual and all(_HOST_LABEL.fullmatch(label) for label in labels):
        return Address(f"{scheme}://{bucket}.{host}", f"{bucket}.{host}", base, region)
    return Address(f"{scheme}://{host}", host, f"{base}/{bucket}", region)


def is_aws(settings: Settings) -> bool:
    url = settings.endpoint_url
    return not url or bool(_AWS_HOST.fullmatch(urlsplit(url).hostname or ""))


def store_identity(settings: Settings) -> str:
    """Name the space in which bucket names are unique, however its endpoint is spelt."""
    parts = urlsplit(settings.endpoint_url or "")
    if is_aws(settings):
        where = f"{parts.netloc}.{settings.region}"
        partition = re.search(r"\b(cn|us-gov|eusc|(?:us|eu)-iso[a-z]?)-", where)
        return f"s3:aws-{partition[1]}" if partition else "s3:aws"
    host = (parts.hostname or "").removesuffix(".")
    if host in ("localhost", "::1", "0.0.0.0"):
        host = "127.0.0.1"
    return f"s3:{host}:{parts.port or ''}{parts.path}"


def _aws_host(region: str) -> str:
    if region == "us-east-1":
        return "s3.amazonaws.com"
    return f"s3.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
