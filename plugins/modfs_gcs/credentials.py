"""Finds a Google login through gcsfs, without its silent fall back on anonymous access."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from modfs.plugin import ConfigError

_KEY_FILE = re.compile(r"[~.].*|.*\.(json|key|p12)|(?!ya29\.).*[/\\].*", re.IGNORECASE)


def find_credentials(token: str | None, project: str | None) -> Any:
    """Give gcsfs's `GoogleCredentials`."""
    found: Any = token
    is_json = token is not None and token.lstrip().startswith("{")
    if token and not is_json and _KEY_FILE.fullmatch(token):
        # gcsfs would send the name of a missing file to Google as an access token.
        found = os.path.expanduser(token)
        if not os.path.isfile(found):
            raise ConfigError("The key file that the option token names does not exist")
    if not token:
        return _search(project)
    try:
        return _connect(json.loads(token) if is_json else found, project)
    except Exception as error:
        # Parsers quote the key in their messages.
        cause = type(error).__name__
        raise ConfigError(f"No usable Google credentials ({cause}). Check `token`") from None


def _search(project: str | None) -> Any:
    from google.auth.exceptions import GoogleAuthError

    methods = ["google_default", "cache", "cloud"]
    advice = 'Run `gcloud auth application-default login`, or set token = "anon" for public data'
    if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        # The user has chosen an identity, and no other may stand in for it.
        methods, advice = methods[:1], "Check the file that GOOGLE_APPLICATION_CREDENTIALS names"
    elif os.environ.get("NO_GCE_CHECK") == "true":
        methods.remove("cloud")
    for method in methods:
        try:
            return _connect(method, project)
        except (GoogleAuthError, ValueError):
            continue
    raise ConfigError(f"No usable Google credentials. {advice}")


def _connect(token: Any, project: str | None) -> Any:
    from gcsfs.credentials import GoogleCredentials

    # gcsfs refuses a default login whose project is another, though only the bill depends on it.
    project = "" if token == "google_default" else project or ""
    return GoogleCredentials(project, "full_control", token)
