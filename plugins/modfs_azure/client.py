"""Reaches a container with the account and credentials that adlfs finds.

adlfs's own calls would cut names at `#`, expand patterns and cache listings.
"""

from __future__ import annotations

import contextlib
import errno
import importlib.util
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from modfs.plugin import ConfigError, PluginError, UnsupportedOperationError, os_error, retryable
from modfs.toolkit import fsspec_instances
from modfs.toolkit.failures import CONNECT_SECONDS, connection_error, status_error

if TYPE_CHECKING:
    from modfs_azure.direct import Direct

if importlib.util.find_spec("adlfs") is None:
    raise PluginError("az:// needs the package adlfs. Install it with: pip install 'modfs[az]'")

_CLOCK_SKEW = timedelta(minutes=15)
_CONNECTIONS = 256
_CONDITION_CODES = ("BlobAlreadyExists", "ConditionNotMet", "InvalidBlockList", "InvalidRange")


class ConditionError(OSError):
    """The blob is not in the state that the request relied on."""


class NoContainerError(FileNotFoundError):
    pass


class NoSuchUriError(FileNotFoundError):
    """Data Lake's answer to a name that ends in `/`. It keeps folders as flagged blobs."""


def connect(container: str, options: Mapping[str, Any], timeout: float) -> Container:
    """Give the SDK's blocking `ContainerClient`, with its own retries off."""
    import adlfs
    import requests
    from azure.core.pipeline.transport import RequestsTransport
    from azure.storage.blob import BlobServiceClient

    from modfs_azure.direct import Direct

    given = {name: value for name, value in options.items() if value is not None}
    try:
        found = fsspec_instances.create(adlfs.AzureBlobFileSystem, given)
    except ValueError:
        # Its text can quote the connection string.
        message = "Azure needs a valid connection_string, or account_name and credentials"
        raise ConfigError(message) from None
    account = found.service_client
    fsspec_instances.release(found)
    session = requests.Session()
    # Any `auth` at all keeps requests from replacing the signature with a login from ~/.netrc.
    session.auth = lambda request: request
    session.mount(f"{account.scheme}://", requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
    # requests would search the environment for these at every call, in a fifth of its time.
    network = session.merge_environment_settings(account.url, {}, None, True, None)
    session.trust_env, session.proxies = False, dict(network["proxies"])
    service = BlobServiceClient(
        account.url,
        found.sync_credential or account.credential,
        transport=RequestsTransport(
            session=session,
            connection_timeout=CONNECT_SECONDS,
            read_timeout=timeout,
            connection_verify=network["verify"],
        ),
        retry_total=0,
        # Never split a call: the SDK's block ids would mix the blocks of racing writers.
        max_single_put_size=2**31,
        max_single_get_size=2**31,
    )
    client = service.get_container_client(container)
    proxy = requests.utils.select_proxy(account.url, session.proxies)
    ca_bundle = network["verify"] if isinstance(network["verify"], str) else None
    return Container(service, client, Direct(client, proxy, ca_bundle, timeout))


class Container:
    def __init__(self, service: Any, client: Any, direct: Direct) -> None:
        self.service = service
        self.client = client
        self.direct = direct
        self.identity = f"az {service.primary_hostname} {client.container_name}"

    def close(self) -> None:
        self.service.close()
        self.direct.close()

    def link(self, blob: Any, permission: str, seconds: int) -> str:
        """Give a URL for just this. A configured SAS may allow more, so it stays here."""
        from azure.storage.blob import generate_blob_sas

        credential, now = self.service.credential, datetime.now(UTC)
        expiry = now + timedelta(seconds=seconds)
        if key := getattr(credential, "account_key", None):
            signer = {"account_key": key}
        elif hasattr(credential, "get_token"):
            with self.translated():
                delegated = self.service.get_user_delegation_key(now - _CLOCK_SKEW, expiry)
            signer = {"user_delegation_key": delegated}
        else:
            raise UnsupportedOperationError("A link needs the account's key, or a login")
        names = (blob.account_name, blob.container_name, blob.blob_name)
        signature = generate_blob_sas(*names, permission=permission, expiry=expiry, **signer)
        return f"{blob.url.partition('?')[0]}?{signature}"

    def as_source(self, blob: Any) -> dict[str, str]:
        """Give what lets the service read a blob for a copy, which no signed request does."""
        credential = self.service.credential
        if hasattr(credential, "account_key"):
            return {"source_url": self.link(blob, "r", 3600)}
        if not hasattr(credential, "get_token"):
            return {"source_url": blob.url}
        with self.translated():
            token = credential.get_token("https://storage.azure.com/.default").token
        return {"source_url": blob.url, "source_authorization": f"Bearer {token}"}

    @contextlib.contextmanager
    def translated(self) -> Iterator[None]:
        from azure.core.exceptions import AzureError

        try:
            yield
        except AzureError as error:
            # The SDK's messages quote URLs and signatures.
            raise self._translate(error) from None

    def _translate(self, error: Any) -> OSError:
        from azure.core.exceptions import ClientAuthenticationError

        status = getattr(error, "status_code", None)
        code = getattr(error, "error_code", None)
        code = getattr(code, "value", code)
        if code == "ContainerNotFound":
            name = self.client.container_name
            return NoContainerError(errno.ENOENT, f"The container {name} does not exist")
        if code == "ContainerAlreadyExists":
            return os_error(errno.EEXIST, "The container exists")
        if code in _CONDITION_CODES or (status == 412 and not code):
            return ConditionError(errno.EIO, f"Azure answered {code}")
        if code == "Md5Mismatch":
            return retryable(os_error(errno.EIO, "The bytes were damaged on their way to Azure"))
        if code == "InvalidUri" and _names_a_marker(error):
            return NoSuchUriError(errno.ENOENT, "Data Lake takes no name that ends in /")
        if code in ("DirectoryIsNotEmpty", "DirectoryNotEmpty"):
            return os_error(errno.ENOTEMPTY)
        if status == 404:
            return os_error(errno.ENOENT)
        if status and status >= 300:
            message = f"Azure answered {code or 'with an error'} (HTTP {status})"
            if status in (401, 403):
                message += ". Check the key, token or login, and its rights to this container"
            return status_error(status, message)
        if isinstance(error, ClientAuthenticationError):
            return os_error(errno.EACCES, "No usable Azure credentials. Log in, or configure a key")
        return connection_error(self.service.primary_hostname, error.inner_exception or error)


def _names_a_marker(error: Any) -> bool:
    url: str = error.response.request.url
    return url.partition("?")[0].endswith(("/", "%2F"))
