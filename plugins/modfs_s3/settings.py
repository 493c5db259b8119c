"""Where and how to connect, taken from the options, `AWS_*` variables and AWS's config files.

This follows botocore's order without loading its session, which costs a third of a second.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from modfs.plugin import ConfigError

REGION_NAME = re.compile(r"[A-Za-z0-9_-]{1,63}")

_BOTOCORE_ONLY_VARIABLES = (
    "AWS_AUTH_SCHEME_PREFERENCE",
    "AWS_DATA_PATH",
    "AWS_DEFAULTS_MODE",
    "AWS_S3_US_EAST_1_REGIONAL_ENDPOINT",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
)
_BOTOCORE_ONLY_KEYS = (
    "auth_scheme_preference",
    "defaults_mode",
    "payload_signing_enabled",
    "signature_version",
    "us_east_1_regional_endpoint",
    "use_accelerate_endpoint",
    "use_dualstack_endpoint",
    "use_fips_endpoint",
)
_PROFILE = ("AWS_DEFAULT_PROFILE", "AWS_PROFILE")
_VARIABLES = {
    "endpoint_url": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "profile": _PROFILE,
    "ca_bundle": ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    "addressing_style": (),
}


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None = None

    def __repr__(self) -> str:
        return "Keys(...)"


class Settings(NamedTuple):
    endpoint_url: str | None = None
    region: str | None = None
    addressing_style: str | None = None
    ca_bundle: str | None = None
    profile: str | None = None
    keys: Keys | None = None
    """None leaves the search to botocore's chain of providers."""
    anonymous: bool = False
    connect_timeout: float = 5
    timeout: float = 30
    needs_botocore: bool = False
    """True if AWS's configuration asks for something that only botocore implements."""


def resolve(given: Settings) -> Settings:
    """Fill in what the options leave open, and check the result."""
    if min(given.timeout, given.connect_timeout) <= 0:
        raise ConfigError("The S3 options timeout and connect_timeout must be above zero")
    profile, services = _read_profile(given.profile)
    s3_section = _section(profile, "s3")
    switches = [_variable(name) for name in _BOTOCORE_ONLY_VARIABLES]
    switches += [{**profile, **s3_section}.get(name) for name in _BOTOCORE_ONLY_KEYS]
    settings = given._replace(
        endpoint_url=_checked_endpoint(given.endpoint_url or _endpoint(profile, services)),
        region=given.region
        or _variable("AWS_REGION")
        or _variable("AWS_DEFAULT_REGION")
        or profile.get("region"),
        addressing_style=given.addressing_style or s3_section.get("addressing_style"),
        ca_bundle=_checked_bundle(
            given.ca_bundle
            or _variable("AWS_CA_BUNDLE")
            or profile.get("ca_bundle")
            or _variable("REQUESTS_CA_BUNDLE")
        ),
        keys=None if given.anonymous else given.keys or _environment_keys(given.profile),
        needs_botocore=any(value and value.lower() not in ("false", "s3v4") for value in switches),
    )
    if settings.region and not REGION_NAME.fullmatch(settings.region):
        raise ConfigError(f"{settings.region!r} is not a region; use a name such as eu-west-1")
    if settings.addressing_style not in (None, "auto", "path", "virtual"):
        raise ConfigError("The S3 addressing_style must be auto, path or virtual")
    return settings


def found_in_aws_settings(profile: str | None) -> dict[str, tuple[str, str]]:
    """Give the options that AWS's variables and files fill in, each with its origin."""
    try:
        settings = resolve(Settings(profile=profile))
    except ConfigError:  # The first call will say why.
        return {}
    values = {**settings._asdict(), "profile": next(filter(None, map(_variable, _PROFILE)), None)}
    found = {}
    for name, variables in _VARIABLES.items():
        if value := values[name]:
            origins = (it for it in variables if (_variable(it) or "").startswith(value))
            found[name] = value, next(origins, "AWS's config file")
    return found


def keys_from(access_key: str | None, secret_key: str | None, token: str | None) -> Keys | None:
    """Check keys as people paste them. No message repeats a value."""
    access_key, secret_key, token = ((v or "").strip() for v in (access_key, secret_key, token))
    if not (access_key or secret_key or token):
        return None
    if not (access_key and secret_key):
        raise ConfigError(
            "S3 keys come in pairs: set both access_key_id and secret_access_key, "
            "or both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    joined = access_key + secret_key + token
    if not (joined.isprintable() and (access_key + token).isascii()):
        raise ConfigError("An S3 key or session token holds a character that cannot be part of it")
    return Keys(access_key, secret_key, token or None)


def proxy_for(url: str) -> str | None:
    """Give the proxy that the environment names for `url`, by botocore's rules."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _section(table: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = table.get(name)
    return section if isinstance(section, dict) else {}


def _environment_keys(profile: str | None) -> Keys | None:
    access_key = _variable("AWS_ACCESS_KEY_ID")
    if profile or not access_key or _variable("AWS_CREDENTIAL_EXPIRATION"):
        return None
    token = _variable("AWS_SECURITY_TOKEN") or _variable("AWS_SESSION_TOKEN")
    return keys_from(access_key, _variable("AWS_SECRET_ACCESS_KEY"), token)


def _read_profile(name: str | None) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Give the profile's settings, and the `services` section that it names."""
    name = name or _variable("AWS_DEFAULT_PROFILE") or _variable("AWS_PROFILE")
    config = _load("AWS_CONFIG_FILE", "~/.aws/config", "load_config")
    credentials = _load("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", "raw_config_parse")
    profiles = config.get("profiles", {})
    if name and name not in profiles and name not in credentials:
        known = ", ".join(sorted({*profiles, *credentials})) or "none"
        raise ConfigError(f"There is no AWS profile {name!r}; the profiles are: {known}")
    profile = {**profiles.get(name or "default", {}), **credentials.get(name or "default", {})}
    services = config.get("services", {})
    if "services" in profile and profile["services"] not in services:
        raise ConfigError(f"The AWS config file has no section [services {profile['services']}]")
    return profile, services.get(profile.get("services"), {})


def _load(variable: str, default: str, parser: str) -> Mapping[str, Any]:
    path = os.path.expanduser(os.path.expandvars(os.environ.get(variable, default)))
    if not os.path.isfile(path):
        return {}
    from botocore import configloader, exceptions

    try:
        content: Mapping[str, Any] = getattr(configloader, parser)(path)
    except exceptions.BotoCoreError:
        # The parser's own error quotes the line, which may hold a secret.
        raise ConfigError(
            f"Cannot parse {path}; it must be an INI file that starts with a [section], "
            "repeats no name and has no byte order mark"
        ) from None
    return content


def _endpoint(profile: Mapping[str, Any], services: Mapping[str, Any]) -> str | None:
    ignored = _variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS") or profile.get(
        "ignore_configured_endpoint_urls", ""
    )
    if ignored.lower() == "true":
        return None
    return (
        _variable("AWS_ENDPOINT_URL_S3")
        or _variable("AWS_ENDPOINT_URL")
        or _section(services, "s3").get("endpoint_url")
        or profile.get("endpoint_url")
    )


def _checked_endpoint(url: str | None) -> str | None:
    if not url:
        return None
    match = re.fullmatch(
        r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?(/[\w./~%:-]*)?",
        url.strip(),
        re.IGNORECASE | re.ASCII,
    )
    if not match or int(match[3] or 0) > 65535:
        raise ConfigError(
            "The S3 endpoint must look like https://host or http://host:9000, with no user, "
            "password or query; check endpoint_url and AWS_ENDPOINT_URL"
        )
    scheme, host, port = match[1].lower(), match[2].lower(), match[3]
    if port and int(port) != (443 if scheme == "https" else 80):
        host += f":{int(port)}"
    return f"{scheme}://{host}{(match[4] or '').rstrip('/')}"


def _checked_bundle(path: str | None) -> str | None:
    if not path:
        return None
    path = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(path):
        raise ConfigError(f"The CA bundle {path} is not a file; check ca_bundle and AWS_CA_BUNDLE")
    return path
