"""One SSH connection with the SFTP subsystem started, through jump hosts if need be."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import logging
import os
import socket
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import paramiko

from modfs.plugin import ConfigError, os_error, retryable
from modfs_sftp.addresses import Address, parse_authority
from modfs_sftp.host_keys import KnownHost
from modfs_sftp.login import Secrets, log_in
from modfs_sftp.ssh_config import HostSettings, look_up

_MOST_JUMPS = 8
_KEEPALIVE_SECONDS = 30
_WINDOW_SIZE = 16 * 2**20
_PACKET_SIZE = 2**17
_LOGGER = "modfs.sftp.ssh"

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger(_LOGGER).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Route:
    hops: list[HostSettings]
    """The jump hosts in order, and then the server."""
    secrets: Secrets
    timeout: float


def find_hops(
    address: Address,
    ssh_config: Path | None,
    key_file: Path | None,
    known_hosts: Path | None,
    accept_new_host_key: bool | None,
) -> list[HostSettings]:
    hops = [look_up(address, ssh_config)]
    while hops[0].jumps:
        names = [name.removeprefix("ssh://") for name in hops[0].jumps]
        hops[:0] = [look_up(parse_authority(name)[0], ssh_config) for name in names]
        if len(hops) > _MOST_JUMPS + 1:
            raise ConfigError(f"ProxyJump loops, or names more than {_MOST_JUMPS} hosts")
    if known_hosts is not None:
        hops = [dataclasses.replace(hop, known_hosts=[known_hosts]) for hop in hops]
    if accept_new_host_key is not None:
        hops = [dataclasses.replace(hop, accepts_new_key=accept_new_host_key) for hop in hops]
    if key_file is not None:
        if not key_file.is_file():
            raise ConfigError(f"key_file names {key_file}, which is not a file")
        hops = [dataclasses.replace(hop, key_files=[key_file, *hop.key_files]) for hop in hops]
        hops[-1] = dataclasses.replace(hops[-1], key_files=[key_file], only_key_files=True)
    return hops


class Connection:
    def __init__(self, route: Route) -> None:
        self._timeout = route.timeout
        self._socket: socket.socket | None = None
        self._proxy: subprocess.Popen[bytes] | None = None
        self._transports: list[paramiko.Transport] = []
        self._channels: list[paramiko.Channel] = []
        _open_connections.add(self)
        try:
            for hop in route.hops:
                is_server = hop is route.hops[-1]
                secrets = route.secrets if is_server else Secrets(None, route.secrets.passphrase)
                log_in(self._shake_hands(hop), hop, secrets)
            self.host_key = self._transports[-1].get_remote_server_key().fingerprint
            self.software = self._transports[-1].remote_version.split("-", 2)[-1]
            self.channel = self._start_sftp()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        try:
            _open_connections.remove(self)
        except KeyError:
            return
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        for transport in self._transports:
            transport.close()
        if self._socket is not None:
            self._socket.close()
        if self._proxy is not None:
            self._proxy.kill()
            self._proxy.wait()

    def abandon(self) -> None:
        """In a forked child, let go without a word: the connection is the parent's."""
        for channel in self._channels:
            channel.lock = threading.Lock()
            channel.closed = True
        for transport in self._transports:
            transport.active = False  # type: ignore[attr-defined]
        if self._socket is not None:
            self._socket.close()

    def _shake_hands(self, hop: HostSettings) -> paramiko.Transport:
        known = KnownHost(hop)
        transport = paramiko.Transport(self._reach(hop))
        self._transports.append(transport)
        transport.set_log_channel(_LOGGER)
        transport.use_compression(hop.compress)
        transport.banner_timeout = transport.handshake_timeout = self._timeout
        offer = transport.get_security_options()
        offer.key_types = sorted(offer.key_types, key=known.knows_algorithm, reverse=True)
        # GCM needs no separate MAC, which halves the work.
        offer.ciphers = sorted(offer.ciphers, key=lambda name: "gcm" not in name)
        deadline = time.monotonic() + self._timeout
        try:
            transport.start_client(timeout=self._timeout)
            key = transport.get_remote_server_key()
        except paramiko.ssh_exception.IncompatiblePeer as error:
            raise os_error(errno.EPROTO, f"Cannot agree with {hop.host}: {error}") from None
        except (paramiko.SSHException, OSError, EOFError):
            route = " through its ProxyCommand" if self._proxy else ""
            message = f"No SSH server answered at {hop.host} port {hop.port}{route}"
            code = errno.ECONNRESET if time.monotonic() < deadline else errno.ETIMEDOUT
            raise retryable(os_error(code, message)) from None
        known.check(key)
        transport.set_keepalive(_KEEPALIVE_SECONDS)
        return transport

    def _reach(self, hop: HostSettings) -> socket.socket | paramiko.Channel:
        failure = f"Cannot connect to {hop.host} port {hop.port}"
        try:
            if self._transports:
                channel = self._transports[-1].open_channel(
                    "direct-tcpip", (hop.host, hop.port), ("", 0), _WINDOW_SIZE, None, self._timeout
                )
                self._channels.append(channel)
                return channel
            if hop.proxy_command:
                self._socket, theirs = socket.socketpair()
                with theirs:
                    command, end = f"exec {hop.proxy_command}", theirs.fileno()
                    self._proxy = subprocess.Popen(command, shell=True, stdin=end, stdout=end)
            else:
                self._socket = socket.create_connection((hop.host, hop.port), self._timeout)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self._socket
        except (socket.gaierror, UnicodeError):
            raise os_error(errno.EHOSTUNREACH, f"Cannot find the host {hop.host}") from None
        except OSError as error:
            code = error.errno or errno.ETIMEDOUT
            raise retryable(os_error(code, f"{failure}: {os.strerror(code)}")) from None
        except (paramiko.SSHException, EOFError):
            raise os_error(errno.EHOSTUNREACH, f"{failure} from its jump host") from None

    def _start_sftp(self) -> paramiko.Channel:
        transport = self._transports[-1]
        # paramiko would wait for ever for the subsystem.
        watchdog = threading.Timer(self._timeout, self.close)
        watchdog.daemon = True
        watchdog.start()
        try:
            channel = transport.open_session(_WINDOW_SIZE, _PACKET_SIZE)
            self._channels.append(channel)
            channel.invoke_subsystem("sftp")
        except (paramiko.SSHException, OSError, EOFError):
            if transport.is_active():
                raise os_error(errno.EPROTONOSUPPORT, "The server offers no SFTP") from None
            raise retryable(os_error(errno.ECONNRESET, "The connection was lost")) from None
        finally:
            watchdog.cancel()
        return channel


_open_connections: set[Connection] = set()


def _abandon_connections() -> None:
    while _open_connections:
        _open_connections.pop().abandon()


os.register_at_fork(after_in_child=_abandon_connections)
