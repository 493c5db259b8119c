"""Keeping secrets out of whatever is shown."""

import re

MASK = "***"

_SECRET_WORDS = r"secret|passw|passphrase|pwd|token|credential|signature|connection_string"
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|(?:^|[_-]|api)key$|^sig$|^auth$", re.IGNORECASE)

_literal_schemes = {"file", "mem", "s3", "gs", "az", "sftp", "ftp"}
_LOGIN_SCHEMES = {"sftp", "ssh", "ftp", "ftps", "smb", "abfs", "abfss", "az", "wasb", "wasbs"}
"""What stands before their `@` is an account or a container."""
_LOGIN_NAME = re.compile(r"[a-z][a-z._-]{0,15}\d{0,2}")
_TOKEN_LENGTH = 24
_STAND_IN_PASSWORDS = {"", "x", "x-oauth-basic", "api_token", "token"}
"""Services that take a token as the user's name ask for one of these beside it."""

# A scheme, and the ways in which the slashes after a well-known one get mistyped.
_START = re.compile(
    r"(?:(?<![\w.+-])(?P<known>(?:[\w.-]+\+)*(?:https?|s?ftp|s3))(?:[:;]/{1,3}|//|:(?=\S))"
    r"|modfs://(?P<inner>[\w+]+)/|(?<![\w.+-])(?P<any>[\w.+-]*)://)",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?P<user>[^/:\s]*):(?P<password>[^/]*)@|(?P<alone>[^/?\s]+)@")
# A slash must be escaped there, but keys get pasted as they are. `:22/a@b` is a port and a path.
_LOGIN_WITH_SLASH = re.compile(r"(?P<user>[^/:@\[\s]*):(?!//|\d{1,5}/)(?P<password>[^@\s]*)@")
_KEY_WITH_SLASH = re.compile(r"(?P<user>\w*):(?P<password>[^@\s]*)@")
_PARAMETER = re.compile(r"(?P<name>[?&#](?:[^=&#?\s]+=(?![=&#]|$))?)(?P<value>[^&#]+)")
_NAMED_PARAMETER = re.compile(r"(?<=[?&])([^=&?/]+)=[^&#\s]*[^&#\s:,;'\")]")
_QUERY_IN_PROSE = re.compile(r"\?\S*[^\s:,;.'\")]")


def looks_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def declare_literal(scheme: str) -> None:
    """Note that in a scheme's paths `?` is a character like any other, and starts no query."""
    _literal_schemes.add(scheme)


def is_literal(scheme: str) -> bool:
    return scheme in _literal_schemes


def redact(text: str) -> str:
    """Mask the passwords, tokens and query values of any URIs in `text`."""
    if "@" not in text and "?" not in text:
        return text
    # From the last, so that earlier positions hold and a URI inside another is seen too.
    for start in reversed(list(_START.finditer(text))):
        scheme = start[start.lastgroup or 0].lower()
        rest = _mask_login(scheme.rpartition("+")[2], text[start.end() :])
        if scheme in _literal_schemes:
            rest = _NAMED_PARAMETER.sub(_mask_if_secret, rest)
        else:
            rest = _QUERY_IN_PROSE.sub(lambda query: mask_query(query[0]), rest, count=1)
        text = text[: start.end()] + rest
    return text


def redact_uri(uri: str) -> str:
    """As `redact`, for text that is one URI to its end, spaces and all."""
    shown, start = redact(uri), "?" in uri and _START.match(uri)
    if not start or start[start.lastgroup or 0].lower() in _literal_schemes:
        return shown
    place, mark, query = shown.partition("?")
    return place + mask_query(mark + query)


def mask_query(query: str) -> str:
    """Mask each value, and whatever stands alone, in a query that begins with its `?`."""
    return _PARAMETER.sub(
        lambda part: part[0] if _is_empty(part["value"]) else part["name"] + MASK, query
    )


def _is_empty(parameter: str) -> bool:
    """Tell `name=` from a token that ends in the padding of base64."""
    return re.fullmatch(r"[a-z_-]{1,16}=", parameter) is not None


def _mask_if_secret(pair: re.Match[str]) -> str:
    return f"{pair[1]}={MASK}" if looks_secret(pair[1]) else pair[0]


def _mask_login(scheme: str, rest: str) -> str:
    with_slash = _KEY_WITH_SLASH if scheme == "s3" else _LOGIN_WITH_SLASH
    login = _LOGIN.match(rest) or with_slash.match(rest)
    if login is None or scheme == "file":
        return rest
    password = login["password"]
    user = login["alone"] if password is None else login["user"]
    if user and _may_be_token(scheme, user, password):
        user = MASK
    after_user = "" if password is None else ":" + (password and MASK)
    return f"{user}{after_user}@{rest[login.end() :]}"


def _may_be_token(scheme: str, user: str, password: str | None) -> bool:
    is_web = scheme.startswith("http")
    if scheme in _LOGIN_SCHEMES:
        return password == "" or (len(user) >= _TOKEN_LENGTH and not _is_wordy(user))
    if password is None:
        return is_web or not _LOGIN_NAME.fullmatch(user)
    if password.lower() in _STAND_IN_PASSWORDS:
        return True
    return not _LOGIN_NAME.fullmatch(user) and (is_web or len(user) >= _TOKEN_LENGTH)


def _is_wordy(name: str) -> bool:
    return all(len(word) <= _TOKEN_LENGTH // 2 for word in re.split(r"[-._@]|%40", name))
