"""Keys from botocore's chain: profiles, roles, SSO, processes, containers and instances."""

from __future__ import annotations

import errno
from collections.abc import Callable

from modfs.plugin import os_error, retryable
from modfs_s3.settings import Keys, Settings


def key_source(settings: Settings) -> Callable[[], Keys | None]:
    """Give a function that returns the current keys, renewing them before they expire."""
    if settings.anonymous or settings.keys:
        return lambda: settings.keys
    import botocore.session

    try:
        credentials = botocore.session.Session(profile=settings.profile).get_credentials()
    except Exception as error:
        raise unobtainable(error) from None
    if credentials is None:
        raise absent()

    def current_keys() -> Keys:
        try:
            frozen = credentials.get_frozen_credentials()
        except Exception as error:
            raise unobtainable(error) from None
        return Keys(frozen.access_key, frozen.secret_key, frozen.token)

    return current_keys


def absent() -> OSError:
    return os_error(
        errno.EACCES,
        "No AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "choose a profile, or set anonymous = true for a public bucket",
    )


def unobtainable(error: Exception) -> OSError:
    """Report a provider's failure, which must not pass for a missing object whatever its type."""
    from botocore import exceptions

    cause = " ".join(str(error).split())
    failure = os_error(
        errno.EACCES, f"Cannot get AWS credentials ({cause}); check the profile, or log in again"
    )
    passing = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
    return retryable(failure) if passing else failure
