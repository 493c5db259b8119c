"""Between s3fs's options and those of modfs's S3 plugin."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from modfs.errors import ConfigError
from modfs.interop.fsspec_keywords import LABELS

_CREDENTIALS = ("access_key_id", "secret_access_key", "session_token", "profile")
_CLIENT = {
    "aws_access_key_id": "access_key_id",
    "aws_secret_access_key": "secret_access_key",
    "aws_session_token": "session_token",
    "endpoint_url": "endpoint_url",
    "region_name": "region",
}
_CONFIG = {"connect_timeout": "connect_timeout", "read_timeout": "timeout", "region_name": "region"}
_ADDITIONAL = {
    "ACL": "acl",
    "acl": "acl",
    "ServerSideEncryption": "server_side_encryption",
    "SSEKMSKeyId": "sse_kms_key_id",
    "StorageClass": "storage_class",
}
# modfs sizes its own pools and finds out which checksums a store takes.
_TUNING = {
    "connector_args",
    "max_pool_connections",
    "parameter_validation",
    "request_checksum_calculation",
    "response_checksum_validation",
    "tcp_keepalive",
}


def plugin_options(
    given: Mapping[str, Any],
    client: Mapping[str, Any],
    config: Mapping[str, Any],
    additional: Mapping[str, Any],
) -> dict[str, Any]:
    """`given` holds those that s3fs takes at the top, under the plugin's names. They win."""
    options = _from_config(config) | _from_client(client) | _from_additional(additional)
    options |= {name: value for name, value in given.items() if value}
    if options.get("anonymous"):
        return options | dict.fromkeys(_CREDENTIALS)
    if any(name in options for name in _CREDENTIALS):  # They replace the configured ones whole.
        return dict.fromkeys(_CREDENTIALS) | {"anonymous": False} | options
    return options


def _from_client(client: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value in client.items():
        if name in _CLIENT:
            options |= {_CLIENT[name]: value} if value else {}
        elif name == "verify" and value is False:
            raise _refusal("verify=False", "give the path of the server's certificate as verify")
        elif name == "verify":
            options |= {} if value in (None, True) else {"ca_bundle": str(value)}
        elif name != "use_ssl" and value is not None:
            raise _refusal(f"client_kwargs[{name!r}]")
    return options


def _from_config(config: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value in config.items():
        if value is None or name in _TUNING:
            continue
        if name in _CONFIG:
            options[_CONFIG[name]] = value
        elif name == "s3" and value.keys() <= {"addressing_style"}:
            options |= value
        elif name == "retries" and "total_max_attempts" in value:
            options["retries"] = value["total_max_attempts"] - 1
        elif name == "retries":
            options |= {"retries": value["max_attempts"]} if "max_attempts" in value else {}
        elif name == "signature_version" and type(value).__name__ == "UNSIGNED":
            options["anonymous"] = True
        elif not (name == "signature_version" and value in ("s3v4", "v4")):
            raise _refusal(f"config_kwargs[{name!r}]", "AWS's own variables and files do apply")
    return options


def _from_additional(additional: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value in additional.items():
        if not value or name in ("SSECustomerAlgorithm", "SSECustomerKeyMD5"):
            continue  # Those two follow from the key.
        if name in _ADDITIONAL:
            options[_ADDITIONAL[name]] = value
        elif name == "RequestPayer":
            options["requester_pays"] = True
        elif name == "SSECustomerKey" and "SSECustomerKeyMD5" in additional:
            options["sse_customer_key"] = value  # botocore then takes it to be in base64 already.
        elif name == "SSECustomerKey":
            key = value.encode() if isinstance(value, str) else value
            options["sse_customer_key"] = base64.b64encode(key).decode()
        elif name not in LABELS:
            raise _refusal(f"s3_additional_kwargs[{name!r}]")
    return options


def labels_in(additional: Mapping[str, Any]) -> dict[str, Any]:
    """Give those of `s3_additional_kwargs` that no option of the plugin covers."""
    return {name: it for name, it in additional.items() if name in LABELS - _ADDITIONAL.keys()}


def s3fs_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Give the real s3fs the store and the identity that the plugin has, from any source."""
    client = {theirs: options.get(ours) for theirs, ours in _CLIENT.items()}
    client["verify"] = options.get("ca_bundle")
    additional = {theirs: options.get(ours) for theirs, ours in _ADDITIONAL.items()}
    if key := options.get("sse_customer_key"):
        additional |= {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": base64.b64decode(key)}
    style = options.get("addressing_style")
    return {
        "anon": bool(options.get("anonymous")),
        "profile": options.get("profile"),
        "requester_pays": bool(options.get("requester_pays")),
        "client_kwargs": {name: value for name, value in client.items() if value},
        "config_kwargs": {"s3": {"addressing_style": style}} if style else {},
        "s3_additional_kwargs": {name: value for name, value in additional.items() if value},
    }


def _refusal(what: str, advice: str = "leave it out, or use s3fs for this filesystem") -> Exception:
    return ConfigError(f"modfs cannot honour {what}: {advice}")
