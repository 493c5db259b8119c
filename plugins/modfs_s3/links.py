"""Links that carry their own signature."""

from __future__ import annotations

import errno
import time
from collections.abc import Mapping
from typing import Any

from modfs.plugin import os_error
from modfs_s3.addressing import Address, address_of, is_ordinary
from modfs_s3.bucket import Bucket
from modfs_s3.credentials import absent, key_source, unobtainable
from modfs_s3.settings import Keys
from modfs_s3.signing import Signer
from modfs_s3.transport import Request, query_string, quote_key

_LONGEST_SECONDS = 7 * 24 * 3600


class Links:
    _bucket: Bucket

    def presign_read(self, path: str, expires: int, version_id: str | None) -> str:
        query = {} if version_id is None else {"versionId": version_id}
        return self._link("GET", path, expires, query, self._bucket.headers.reading)

    def presign_write(self, path: str, expires: int) -> str:
        self._bucket.check_spelling(path)
        return self._link("PUT", path, expires, {}, self._bucket.headers.creating)

    def _link(
        self, method: str, key: str, expires: int, query: dict[str, str], headers: Mapping[str, str]
    ) -> str:
        """The options' headers are signed, so that no link writes around their encryption."""
        if expires > _LONGEST_SECONDS:
            raise os_error(errno.EINVAL, "An S3 link can last 7 days at most")
        bucket, settings = self._bucket, self._bucket.settings
        bucket.check_name(key)
        query = {**query, **bucket.headers.always}
        headers = {name: value for name, value in headers.items() if name not in query}
        if not is_ordinary(bucket.name, settings):
            return _by_botocore(bucket, method, key, expires, query, headers)
        if settings.region is None and bucket.on_aws:  # A link cannot follow a redirect.
            reply = bucket.send(Request("HeadBucket", None, bucket.headers.always))
            settings = settings._replace(region=reply.headers.get("x-amz-bucket-region"))
        address, keys = address_of(bucket.name, settings), key_source(settings)()
        return signed_link(method, address, key, query, headers, keys, int(time.time()), expires)


def signed_link(
    method: str,
    address: Address,
    key: str,
    query: Mapping[str, str],
    headers: Mapping[str, str],
    keys: Keys | None,
    now: int,
    expires: int,
) -> str:
    path, text = f"{address.bucket_path}/{quote_key(key)}", query_string(query)
    if keys is not None:
        signer = Signer(keys, address.region, now)
        text = signer.signed_query(method, path, query, {"host": address.host, **headers}, expires)
    return f"{address.origin}{path}?{text}".removesuffix("?")


def _by_botocore(
    bucket: Bucket,
    method: str,
    key: str,
    expires: int,
    query: Mapping[str, str],
    headers: Mapping[str, str],
) -> str:
    """Access points, directory buckets and the like have addresses and signatures of their own."""
    import botocore.session
    from botocore import UNSIGNED, config, exceptions

    def fill_in(request: Any, **_: Any) -> None:
        if request.context.get("is_presign_request"):
            request.params.update(query)
            for name, value in headers.items():
                request.headers[name] = value

    settings = bucket.settings
    access_key, secret_key, token = settings.keys or (None, None, None)
    style = {"addressing_style": settings.addressing_style or "auto"}
    is_special = ":" in bucket.name or "--" in bucket.name or bucket.name.endswith(".mrap")
    version = UNSIGNED if settings.anonymous else None if is_special else "s3v4"
    try:
        client = botocore.session.Session(profile=settings.profile).create_client(
            "s3",
            settings.region,
            verify=settings.ca_bundle,
            endpoint_url=settings.endpoint_url,
            aws_access_key_id=access_key,
            aws_secret_access_key=secret_key,
            aws_session_token=token,
            config=config.Config(signature_version=version, s3=style),
        )
        client.meta.events.register("before-sign.s3", fill_in)
        target = {"Bucket": bucket.name, "Key": key}
        return str(client.generate_presigned_url(f"{method.lower()}_object", target, expires))
    except exceptions.NoCredentialsError:
        raise absent() from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise unobtainable(error) from None
