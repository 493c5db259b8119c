"""Proving who the user is: key files, the agent and a password. Nothing prompts."""

from __future__ import annotations

import contextlib
import errno
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from modfs.plugin import os_error
from modfs_sftp.ssh_config import HostSettings

_AGENT_PATIENCE_SECONDS = 60
"""An agent may wait for the user to confirm."""


@dataclass(frozen=True)
class Secrets:
    password: str | None = field(default=None, repr=False)
    passphrase: str | None = field(default=None, repr=False)


def log_in(transport: paramiko.Transport, settings: HostSettings, secrets: Secrets) -> None:
    notes: list[str] = []
    # A password goes first, since a server hangs up after a few refused keys.
    password_is_wanted_later = _offer_password(transport, settings.user, secrets.password, notes)
    if transport.is_authenticated():
        return
    with contextlib.closing(_Agent(settings.agent, notes)) as agent:
        for label, key in _keys(settings, agent, secrets.passphrase, notes):
            if not transport.is_active():
                notes.append("then it hung up: name the right key with `key_file`")
                break
            try:
                next_methods = transport.auth_publickey(settings.user, key)
            except paramiko.SSHException:
                notes.append(f"{label} was refused")
                continue
            if next_methods and password_is_wanted_later:
                _offer_password(transport, settings.user, secrets.password, notes)
            if transport.is_authenticated():
                return
            notes.append(f"{label} is not enough without {' or '.join(next_methods)}")
    reasons = "; ".join(notes) or "there is no key. Set `key_file` or `password`, or use ssh-add"
    raise os_error(errno.EACCES, f"Cannot log in to {settings.host} as {settings.user}: {reasons}")


def _offer_password(
    transport: paramiko.Transport, user: str, password: str | None, notes: list[str]
) -> bool:
    """Try the password, and say whether the server may yet ask for it after a key."""
    if password is not None:
        try:
            transport.auth_password(user, password)
        except paramiko.BadAuthenticationType:
            notes.append("the server takes no password alone")
            return True
        except paramiko.SSHException:
            notes.append("the password was refused")
    return False


class _Agent(AgentSSH):
    """paramiko's own class looks only at SSH_AUTH_SOCK, and not at IdentityAgent."""

    def __init__(self, path: str | None, notes: list[str]) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        if path is not None:
            try:
                self._socket.settimeout(_AGENT_PATIENCE_SECONDS)
                self._socket.connect(path)
                self._connect(self._socket)  # type: ignore[attr-defined]
            except (OSError, paramiko.SSHException):
                notes.append("the agent does not answer")

    def close(self) -> None:
        self._socket.close()


def _keys(
    settings: HostSettings, agent: _Agent, passphrase: str | None, notes: list[str]
) -> Iterator[tuple[str, paramiko.PKey]]:
    held = {key.get_base64(): key for key in agent.get_keys()}
    for file in filter(Path.exists, settings.key_files):
        try:
            key = _load(file, passphrase)
        except (
            OSError,
            TypeError,
            ValueError,
            UnsupportedAlgorithm,
            paramiko.SSHException,
            UnknownKeyType,
        ) as error:
            if (unlocked := held.pop(_public_half(file), None)) is not None:
                yield f"the agent's copy of {file}", unlocked
            else:
                notes.append(f"{file} {_why_unusable(error, passphrase)}")
            continue
        held.pop(key.get_base64(), None)
        for certificate in (*settings.certificate_files, Path(f"{file}-cert.pub")):
            try:
                key.load_certificate(str(certificate))
            except (OSError, ValueError):
                continue
            yield str(certificate), key
        key.public_blob = None
        yield str(file), key
    if not settings.only_key_files:
        yield from ((f"the agent's {key.fingerprint}", key) for key in held.values())


def _load(file: Path, passphrase: str | None) -> paramiko.PKey:
    try:
        return paramiko.PKey.from_path(file)
    except (TypeError, ValueError):
        if passphrase is None:
            raise
    # cryptography, which reads the file first, takes only bytes.
    return paramiko.PKey.from_path(file, passphrase.encode())  # type: ignore[arg-type]


def _why_unusable(error: Exception, passphrase: str | None) -> str:
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror})"
    if isinstance(error, TypeError):
        return "is encrypted: use ssh-add, or set `passphrase`"
    return "is not a usable private key" + (", or `passphrase` is wrong" if passphrase else "")


def _public_half(file: Path) -> str:
    try:
        return Path(f"{str(file).removesuffix('.pub')}.pub").read_text().split()[1]
    except (OSError, ValueError, IndexError):
        return ""
