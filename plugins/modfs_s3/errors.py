"""S3's refusals, as built-in errors that name the cause and the cure."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from modfs.plugin import UnsupportedOperationError, os_error, retryable
from modfs.toolkit.curl import Response
from modfs_s3.transport import Request

_CHECK_KEYS = "check the keys or the profile in use, and the endpoint"
_RENEW_TOKEN = (errno.EACCES, "The session token has expired or is wrong; renew the credentials")
_WRONG_REGION = (errno.EINVAL, "The bucket is in another region; set region, or endpoint_url")
_BAD_NAME = (errno.EINVAL, "This store cannot hold that name")
_EXPLANATIONS = {
    "AuthorizationHeaderMalformed": (
        errno.EACCES,
        "The store cannot read the signature; check the region and the access key",
    ),
    "EntityTooLarge": (errno.EFBIG, "The object is larger than the store allows"),
    "ExpiredToken": _RENEW_TOKEN,
    "IllegalLocationConstraintException": _WRONG_REGION,
    "InvalidAccessKeyId": (errno.EACCES, f"The store does not know the access key; {_CHECK_KEYS}"),
    "InvalidObjectState": (errno.EACCES, "The object is archived; restore it before reading it"),
    "InvalidToken": _RENEW_TOKEN,
    "InvalidTokenId": _RENEW_TOKEN,
    "KeyTooLongError": (errno.ENAMETOOLONG, "The name is too long for this store"),
    "MetadataTooLarge": (errno.E2BIG, "The metadata exceeds the store's limit, 2 KB on AWS"),
    "NoSuchUpload": (errno.ENOENT, "The unfinished upload is gone from the store; write again"),
    "PermanentRedirect": _WRONG_REGION,
    "QuotaExceeded": (errno.EDQUOT, "The store's quota is used up"),
    "RequestTimeTooSkewed": (errno.EACCES, "This machine's clock is too far off; set it right"),
    "SignatureDoesNotMatch": (errno.EACCES, f"The secret access key is wrong; {_CHECK_KEYS}"),
    "TokenRefreshRequired": _RENEW_TOKEN,
    "XMinioAdminBucketQuotaExceeded": (errno.EDQUOT, "The bucket's quota is used up"),
    "XMinioInvalidObjectName": _BAD_NAME,
    "XMinioInvalidResourceName": _BAD_NAME,
    "XMinioStorageFull": (errno.ENOSPC, "The store is full"),
}
_DAMAGED = frozenset({"BadDigest", "XAmzContentChecksumMismatch", "XAmzContentSHA256Mismatch"})
# botocore's codes, then those of S3's own reference and of Wasabi's.
_THROTTLED = re.compile(
    "Throttl|TooManyRequests|SlowDown|PriorRequestNotComplete|TransactionInProgress"
    "|^(Bandwidth|Request|RequestRate|)LimitExceeded|ThroughputExceeded|Unavailable"
)
_PASSING = frozenset(
    {
        "ConditionalRequestConflict",
        "ConnectionClosed",
        "IncompleteBody",
        "InternalError",
        "OperationAborted",
        "RequestTimeout",
        "RequestTimeoutException",
    }
)
_VAGUE = ("", "BadRequest", "ExcessHeaderValues", "InvalidArgument", "InvalidRequest")
_FIELD = re.compile(rb"<(Code|Message)>([^<]{0,400})")
_ERROR_DOCUMENT = re.compile(rb"\s*(<\?xml[^>]*>)?\s*<Error[\s>]")


class Refusal(NamedTuple):
    status: int
    code: str
    """Empty if the reply had no body, as after a HEAD."""
    message: str

    @property
    def is_absence(self) -> bool:
        return self.code in ("NoSuchKey", "NoSuchVersion")

    @property
    def is_unimplemented(self) -> bool:
        return self.status in (405, 501) or self.code in ("NotImplemented", "MethodNotAllowed")

    @property
    def names_md5(self) -> bool:
        return "md5" in self.message.lower()

    @property
    def may_concern_a_header(self) -> bool:
        """Stores have no common way to say that they do not know a header."""
        return self.is_unimplemented or (self.status == 400 and self.code in _VAGUE)


def is_error_document(body: bytes) -> bool:
    return _ERROR_DOCUMENT.match(body) is not None


def refusal_in(response: Response) -> Refusal:
    fields = dict(_FIELD.findall(response.body[:8192]))
    code = fields.get(b"Code", b"").decode(errors="replace")
    code = code or response.headers.get("x-minio-error-code", "")
    return Refusal(response.status, code, fields.get(b"Message", b"").decode(errors="replace"))


def malformed(what: str) -> OSError:
    message = f"The reply is not S3's ({what}); check endpoint_url"
    return retryable(os_error(errno.EPROTO, message))


def explain(refusal: Refusal, bucket: str, *, anonymous: bool = False) -> OSError:
    status, code, _ = refusal
    if refusal.is_absence:
        return os_error(errno.ENOENT)
    if code == "NoSuchBucket":
        cure = "check its name and the endpoint, or create it with `modfs mb`"
        return os_error(errno.ENOENT, f"The bucket {bucket} does not exist; {cure}")
    if code in _EXPLANATIONS:
        return os_error(*_EXPLANATIONS[code])
    if code in _DAMAGED:
        return retryable(
            os_error(errno.EIO, "The store received other bytes than were checksummed")
        )
    said = _quoted(refusal)
    if refusal.is_unimplemented:
        return UnsupportedOperationError(f"This store does not implement the request ({said})")
    if status in (429, 503) or _THROTTLED.search(code):
        return retryable(os_error(errno.EBUSY, f"The store is overloaded ({said})"), throttled=True)
    if status >= 500 or status in (200, 408) or code in _PASSING:
        return retryable(os_error(errno.EIO, f"The store failed ({said}); try again later"))
    if status in (401, 403) or code == "AccessDenied":
        cure = "use credentials" if anonymous else "check what the credentials are allowed to do"
        return os_error(errno.EACCES, f"Permission denied ({said}); {cure}")
    cure = "" if code else "; check endpoint_url, the region and the proxy settings"
    return os_error(errno.EIO, f"The store refused the request ({said}){cure}")


def _quoted(refusal: Refusal) -> str:
    """Give the store's own words as one harmless line."""
    from html import unescape

    words = [refusal.code or f"HTTP {refusal.status}", unescape(refusal.message).rstrip(".")]
    text = ": ".join(filter(None, words))
    # Some stores quote the request back, with its signature or token.
    text = re.sub(r"(Credential|Signature)=\S+|[\w+/=.-]{100,}", "...", text)
    return "".join(letter if letter.isprintable() else " " for letter in text)


def unless_refused(build: Callable[..., Request], *args: Any) -> Request | None:
    """Build one request of a batch. A name or value that S3 cannot hold is reported later."""
    try:
        return build(*args)
    except OSError:
        return None
