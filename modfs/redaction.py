"""Keeping secrets out of whatever is shown."""

import re

MASK = "***"

_PASSWORD = re.compile(r"(://[^/:]*:)[^/]*@")
# A slash must be escaped there, but keys get pasted as they are. `:22/a@b` is a port and a path.
_PASSWORD_WITH_SLASH = re.compile(r"(s3://\w*:|://[^/:@\[\s]*:(?!//|\d{1,5}/))[^@\s]*@")
_SECRET_WORDS = r"secret|passw|passphrase|pwd|token|credential|signature|connection_string"
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|(?:^|[_-]|api)key$|^sig$|^auth$", re.IGNORECASE)
_QUERY_PAIR = re.compile(r"(?<=[?&])([^=&?/]+)=[^&#\s]*[^&#\s:,;'\")]")


def looks_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def redact(text: str) -> str:
    """Mask the password and the secret query values of any URI in `text`."""
    if "://" not in text:
        return text
    for password in (_PASSWORD, _PASSWORD_WITH_SLASH):
        text = password.sub(rf"\1{MASK}@", text)
    return _QUERY_PAIR.sub(
        lambda pair: f"{pair[1]}={MASK}" if looks_secret(pair[1]) else pair[0], text
    )
