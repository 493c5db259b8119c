"""What `~/.ssh/config` says about a host."""

from __future__ import annotations

import getpass
import os
import pwd
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import paramiko

from modfs.plugin import ConfigError
from modfs_sftp.addresses import Address

_DEFAULTS = {
    "identityfile": ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"],
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
    "identityagent": ["SSH_AUTH_SOCK"],
    "port": ["22"],
}


@dataclass(frozen=True)
class HostSettings:
    host: str
    port: int
    user: str
    known_as: str
    """The name under which known_hosts lists the server."""
    known_hosts: list[Path]
    """New keys go to the first."""
    accepts_new_key: bool
    key_files: list[Path]
    certificate_files: list[Path]
    only_key_files: bool
    agent: str | None
    compress: bool
    jumps: list[str]
    proxy_command: str | None


def look_up(address: Address, config_file: Path | None) -> HostSettings:
    values = {**_DEFAULTS, **_evaluate(address, config_file)}

    def first(keyword: str) -> str:
        value = values.get(keyword, [""])[0]
        return "" if value == "none" else value

    host = first("hostname") or address.host
    port = address.port or int(first("port"))
    user = address.user or first("user") or getpass.getuser()
    tokens = {"%": "%", "h": host, "n": address.host, "p": str(port), "r": user}

    def paths(keyword: str) -> list[Path]:
        names = values.get(keyword, [])
        if keyword.endswith("knownhostsfile"):
            names = re.split(r" (?=[/~])", names[0])
        return [_at_home(_expand(name, tokens)) for name in names if name != "none"]

    agent = first("identityagent")
    if agent == "SSH_AUTH_SOCK" or agent.startswith("$"):
        agent = os.environ.get(agent.removeprefix("$"), "")
    elif agent:
        agent = str(paths("identityagent")[0])
    return HostSettings(
        host=host,
        port=port,
        user=user,
        known_as=(first("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}")).lower(),
        known_hosts=(paths("userknownhostsfile") or [Path(os.devnull)])
        + paths("globalknownhostsfile"),
        accepts_new_key=first("stricthostkeychecking") in ("accept-new", "no", "off", "false"),
        key_files=paths("identityfile"),
        certificate_files=paths("certificatefile"),
        only_key_files=first("identitiesonly") == "yes",
        agent=agent or None,
        compress=first("compression") == "yes",
        jumps=first("proxyjump").split(",") if first("proxyjump") else [],
        proxy_command=_expand(first("proxycommand"), {**tokens, "r": user.replace("\\", "\\\\")})
        or None,
    )


def _evaluate(address: Address, config_file: Path | None) -> dict[str, list[str]]:
    """Ask `ssh`, which alone knows all of its format. paramiko knows the common part."""
    if config_file is not None and not config_file.exists():
        raise ConfigError(f"ssh_config names {config_file}, which does not exist")
    file = config_file or Path.home() / ".ssh/config"
    # ssh refuses to run for a user without an account, as containers often have.
    program = shutil.which("ssh") if _account_home() else None
    if program is None:
        return _parse(address, file) if file.exists() else {}
    command = [program, "-G", "-T"]
    if config_file is not None or str(Path.home()) != _account_home():
        command += ["-F", str(file) if file.exists() else os.devnull]
    if address.port:
        command += ["-p", str(address.port)]
    if address.user:
        command += ["-l", address.user]
    done = subprocess.run(
        [*command, "--", address.host],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if done.returncode:
        raise ConfigError("ssh rejects its configuration: " + "; ".join(done.stderr.splitlines()))
    values = defaultdict(list)
    for line in done.stdout.splitlines():
        keyword, _, value = line.partition(" ")
        values[keyword].append(value)
    return values


def _parse(address: Address, file: Path) -> dict[str, list[str]]:
    try:
        config = paramiko.SSHConfig.from_text(file.read_text("utf-8-sig"))
        found: dict[str, str | list[str] | None] = dict(config.lookup(address.host))
    except (paramiko.SSHException, ValueError) as error:
        raise ConfigError(f"Cannot read {file}: {error}") from None
    if "include" in found:
        raise ConfigError(f"{file} uses Include, which needs the ssh program. Install OpenSSH")
    return {key: [it] if isinstance(it, str) else it for key, it in found.items() if it}


def _expand(text: str, tokens: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        if match[2]:
            return os.environ.get(match[2], match[0])
        local = {"d": Path.home, "i": os.getuid, "l": socket.gethostname, "u": getpass.getuser}
        return str(local[match[1]]()) if match[1] in local else tokens.get(match[1], match[0])

    return re.sub(r"%(.)|\$\{(\w+)\}", value, text)


def _at_home(name: str) -> Path:
    """`ssh` takes `~` from the account. Python programs, and so modfs, follow `HOME`."""
    default_folder = f"{_account_home().rstrip('/')}/.ssh/"
    if name.startswith(default_folder):
        name = "~/.ssh/" + name.removeprefix(default_folder)
    return Path(os.path.expanduser(name))


def _account_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return ""
