"""The headers that the scheme's options add to each kind of request."""

from __future__ import annotations

import binascii
from collections.abc import Mapping

from modfs.plugin import ConfigError
from modfs_s3.metadata import hexadecimal
from modfs_s3.payloads import md5_text

ENCRYPTION = "x-amz-server-side-encryption"


class OptionHeaders:
    def __init__(
        self,
        *,
        requester_pays: bool = False,
        storage_class: str | None = None,
        acl: str | None = None,
        server_side_encryption: str | None = None,
        sse_kms_key_id: str | None = None,
        sse_customer_key: str | None = None,
    ) -> None:
        if sse_customer_key and (server_side_encryption or sse_kms_key_id):
            raise ConfigError("Set either sse_customer_key or the store's own encryption, not both")
        customer = _customer_key_headers(sse_customer_key) if sse_customer_key else {}
        chosen = {
            "x-amz-storage-class": storage_class and storage_class.upper(),
            "x-amz-acl": acl,
            ENCRYPTION: server_side_encryption or (sse_kms_key_id and "aws:kms"),
            f"{ENCRYPTION}-aws-kms-key-id": sse_kms_key_id,
        }
        creating = {name: value.strip() for name, value in chosen.items() if value}
        for value in creating.values():
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"The value {value!r} of an S3 option must be one line of ASCII")
        self.always: Mapping[str, str] = (
            {"x-amz-request-payer": "requester"} if requester_pays else {}
        )
        self.reading: Mapping[str, str] = {**self.always, **customer}
        """Also for the parts of an upload."""
        self.creating: Mapping[str, str] = {**self.reading, **creating}
        self.copying: Mapping[str, str] = {
            name.replace("x-amz-", "x-amz-copy-source-"): value for name, value in customer.items()
        }


def _customer_key_headers(key: str) -> dict[str, str]:
    key = key.strip()
    if hexadecimal(key, 32) is None:
        raise ConfigError("sse_customer_key must be 32 bytes in base64")
    return {
        f"{ENCRYPTION}-customer-algorithm": "AES256",
        f"{ENCRYPTION}-customer-key": key,
        f"{ENCRYPTION}-customer-key-md5": md5_text(binascii.a2b_base64(key)),
    }
