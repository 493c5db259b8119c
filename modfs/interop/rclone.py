"""Turning the remotes of an rclone configuration into named schemes."""

from __future__ import annotations

import configparser
import json
import os
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from modfs.errors import ConfigError

_Fields = dict[str, str]
_Table = dict[str, Any]


class Remote(NamedTuple):
    name: str
    scheme: str | None
    """None if the remote could not be carried over at all."""
    table: _Table
    uri: str | None
    """What stands for rclone's `name:`."""
    left_out: list[str]
    """What was not carried over, in words. No value is among them."""

    def __repr__(self) -> str:
        return f"Remote({self.name!r}, {self.scheme!r})"

    def as_toml(self) -> list[str]:
        pairs = (
            f"{name} = {json.dumps(it, ensure_ascii=False)}" for name, it in self.table.items()
        )
        return [f"[{self.scheme}]", *pairs]


class _NoEquivalentError(Exception):
    """The rest of the remote would reach another server, or reach it less safely."""


def default_file() -> str:
    base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    places = [f"{base}/rclone/rclone.conf", "~/.config/rclone/rclone.conf", "~/.rclone.conf"]
    found = (it for it in map(os.path.expanduser, places) if os.path.exists(it))
    return os.environ.get("RCLONE_CONFIG") or next(found, places[0])


def remotes_in(text: str, taken: Collection[str] = ()) -> list[Remote]:
    """`taken` holds the schemes that a remote's name must not replace."""
    if "RCLONE_ENCRYPT_V" in text:
        cure = "run: rclone config show | modfs config import rclone -"
        raise ConfigError(f"The rclone configuration is encrypted; {cure}")
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, default_section="\0", delimiters="="
    )
    try:
        parser.read_string("\n".join(line.strip() for line in text.splitlines()))
    except configparser.Error as error:  # Its own text would quote the line.
        number = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
        raise ConfigError(f"Line {number} is not as in an rclone configuration") from None
    schemes, remotes = set(taken), []
    for name in parser.sections():
        fields = {key: value for key, value in parser[name].items() if value}
        remotes.append(remote := _remote(name, fields, schemes))
        schemes.add(remote.scheme or "")
    return remotes


def _remote(name: str, fields: _Fields, taken: Collection[str]) -> Remote:
    kind = fields.pop("type", "")
    if kind not in _KINDS:
        reason = _OTHER_KINDS.get(kind, f"modfs has no scheme for the type {kind!r}")
        return Remote(name, None, {}, None, [reason])
    plugin, same_names, convert = _KINDS[kind]
    table: _Table = {"plugin": plugin}
    table |= {ours: fields.pop(theirs) for theirs, ours in same_names.items() if theirs in fields}
    try:
        start = convert(fields, table)
    except _NoEquivalentError as error:
        return Remote(name, None, {}, None, [str(error)])
    scheme = re.sub(r"[^a-z0-9-]+", "-", name.lower()).strip("-")
    scheme = scheme if scheme[:1].isalpha() else f"remote-{scheme}".rstrip("-")
    while scheme in taken:
        scheme += "-remote"
    left_out = [
        f"{key} is obscured: `rclone reveal` shows it, for the option {_OBSCURED[key]}"
        if key in _OBSCURED
        else f"{key} has no equivalent"
        for key in fields
        if key != "description"
    ]
    return Remote(name, scheme, table, f"{scheme}://{start}", left_out)


def _is_on(fields: _Fields, name: str) -> bool:
    return fields.pop(name, "").lower() in ("true", "1", "t", "yes")


def _refuse(fields: _Fields, *names: str) -> None:
    for name in names:
        if fields.get(name, "false").lower() != "false":
            raise _NoEquivalentError(f"it relies on {name}, which has no equivalent")


def _s3(fields: _Fields, table: _Table) -> str:
    _refuse(fields, "sse_customer_key", "sse_customer_key_base64", "shared_credentials_file")
    _refuse(fields, "role_arn")
    provider, endpoint = fields.pop("provider", "AWS"), fields.pop("endpoint", None)
    if endpoint:
        table["endpoint_url"] = endpoint if "://" in endpoint else f"https://{endpoint}"
    elif provider.upper() != "AWS":
        raise _NoEquivalentError(f"it names no endpoint for the provider {provider}")
    if not _is_on(fields, "env_auth") and "access_key_id" not in table:
        table["anonymous"] = True
    if "force_path_style" in fields:
        table["addressing_style"] = "path" if _is_on(fields, "force_path_style") else "virtual"
    if _is_on(fields, "requester_pays"):
        table["requester_pays"] = True
    if table.get("acl") == "private":  # The default, which buckets without ACLs would refuse.
        del table["acl"]
    return ""


def _gcs(fields: _Fields, table: _Table) -> str:
    fields.pop("env_auth", None)
    for name in ("service_account_file", "service_account_credentials"):
        if name in fields:
            table["token"] = os.path.expanduser(fields.pop(name))
    if _is_on(fields, "anonymous"):
        table["token"] = "anon"
    if "user_project" in fields:
        table |= {"project": fields.pop("user_project"), "requester_pays": True}
    if "endpoint" in fields:
        table["endpoint_url"] = re.sub(r"/storage/v1/?$", "", fields.pop("endpoint"))
    return ""


def _azure(fields: _Fields, table: _Table) -> str:
    _refuse(fields, "endpoint", "use_emulator")
    fields.pop("env_auth", None)
    if "sas_url" in fields:
        url = urlsplit(fields.pop("sas_url"))
        host = url.hostname or ""
        table |= {"account_name": host.partition(".")[0], "sas_token": url.query}
        if not host.endswith(".blob.core.windows.net"):
            table["account_host"] = host
    return ""


def _sftp(fields: _Fields, table: _Table) -> str:
    _refuse(fields, "ssh", "socks_proxy", "http_proxy")
    for name in ("shell_type", "md5sum_command", "sha1sum_command"):  # rclone's notes to itself.
        fields.pop(name, None)
    user, host, port = (fields.pop(name, "") for name in ("user", "host", "port"))
    host = f"[{host}]" if ":" in host else host
    return f"{user}{'@' * bool(user)}{host}{':' * bool(port)}{port}/"


def _ftp(fields: _Fields, table: _Table) -> str:
    _refuse(fields, "tls", "socks_proxy", "http_proxy")
    if _is_on(fields, "explicit_tls"):
        table["tls"] = True
    host, port = fields.pop("host", ""), fields.pop("port", "")
    return f"{host}{':' * bool(port)}{port}/"


def _webdav(fields: _Fields, table: _Table) -> str:
    fields.pop("vendor", None)
    return "/"


def _same(*names: str, **renamed: str) -> dict[str, str]:
    return {**{name: name for name in names}, **renamed}


_KINDS: dict[str, tuple[str, dict[str, str], Callable[[_Fields, _Table], str]]] = {
    "s3": (
        "s3",
        _same(
            *("access_key_id", "secret_access_key", "session_token", "region", "profile"),
            *("storage_class", "acl", "server_side_encryption", "sse_kms_key_id"),
        ),
        _s3,
    ),
    "google cloud storage": ("gs", _same(project_number="project"), _gcs),
    "azureblob": (
        "az",
        _same(
            *("client_id", "client_secret", "connection_string"),
            account="account_name",
            key="account_key",
            tenant="tenant_id",
        ),
        _azure,
    ),
    "sftp": ("sftp", _same("key_file", known_hosts_file="known_hosts"), _sftp),
    "ftp": ("ftp", _same(user="username"), _ftp),
    "webdav": ("webdav", _same(url="base_url", user="username", bearer_token="token"), _webdav),
}
_KINDS["gcs"] = _KINDS["google cloud storage"]
_OTHER_KINDS = {
    "local": "it needs no table: write the path itself",
    "alias": "it needs no table: write the URI that it stands for",
    "http": "it needs no table: write its URL",
}
_OBSCURED = {"pass": "password", "key_file_pass": "passphrase"}
