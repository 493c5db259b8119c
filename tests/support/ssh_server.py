"""OpenSSH's sshd on loopback with keys and configuration of its own, and a relay that can fail."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.support.programs import free_port, require, serving

_SFTP_SERVERS = "/usr/lib/openssh:/usr/libexec/openssh:/usr/libexec:/usr/lib/ssh"
FILE_SIZE_LIMIT = 2**20
NOBODY = 65534


def make_key(file, kind="ed25519", passphrase=""):
    size = ["-b", "2048"] if kind == "rsa" else []
    command = [require("ssh-keygen"), "-q", "-t", kind, *size, "-N", passphrase, "-a", "1"]
    subprocess.run([*command, "-C", "test", "-f", file], check=True)
    return file


def public_half(key):
    return " ".join(Path(f"{key}.pub").read_text().split()[:2])


class SshServer:
    """The key that logs in chooses the kind of SFTP server that answers.

    `full` has all of OpenSSH's extensions, `bare` none that modfs uses, `cramped` refuses to let a
    file pass `FILE_SIZE_LIMIT`, and `unprivileged` is subject to permissions even under root.
    `no_setstat` refuses to change times and modes.
    """

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.user = getpass.getuser()
        self.host_key = make_key(folder / "host")
        self.other_host_key = make_key(folder / "host-ecdsa", "ecdsa")
        self.user_ca = make_key(folder / "ca")
        self.known_hosts = folder / "known_hosts"
        self.trust(self.port)
        self.keys = {}
        for kind, command in self._commands().items():
            self.keys[kind] = self.authorize(make_key(folder / kind), command)

    def authorize(self, key, command=None):
        with (self.folder / "authorized_keys").open("a") as keys:
            print(*([f'command="{command}"'] if command else []), public_half(key), file=keys)
        return key

    def trust(self, port):
        with self.known_hosts.open("a") as hosts:
            print(f"[127.0.0.1]:{port}", public_half(self.host_key), file=hosts)

    def uri(self, path, port=None):
        return f"sftp://127.0.0.1:{port or self.port}{path}"

    def options(self, kind="full"):
        return {
            "key_file": str(self.keys[kind]),
            "known_hosts": str(self.known_hosts),
            "ssh_config": os.devnull,
        }

    def _commands(self):
        program = shutil.which("sftp-server", path=_SFTP_SERVERS) or require("sftp-server")

        def after(statement):
            script = f"import os, resource; {statement}; os.execv('{program}', ['sftp-server'])"
            launcher = self.folder / f"launcher-{len(statement)}.py"
            launcher.write_text(script)
            return f"{sys.executable} -S {launcher}"

        # Python ignores SIGXFSZ, and so does what it becomes: a write past the limit just fails.
        limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({FILE_SIZE_LIMIT},) * 2)"
        return {
            "full": None,
            "bare": f"{program} -P posix-rename,fsync,hardlink,statvfs,copy-data,limits",
            "no_setstat": f"{program} -P setstat,fsetstat,lsetstat",
            "cramped": after(limit),
            "unprivileged": after(f"os.getuid() or (os.setgid({NOBODY}), os.setuid({NOBODY}))"),
        }

    @contextlib.contextmanager
    def running(self):
        if os.getuid() == 0 and sys.platform == "linux":
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # Its service would make this.
        config = self.folder / "sshd_config"
        config.write_text(
            f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {self.host_key}
            HostKey {self.other_host_key}
            AuthorizedKeysFile {self.folder}/authorized_keys
            TrustedUserCAKeys {self.user_ca}.pub
            AuthenticationMethods publickey
            PermitRootLogin prohibit-password
            PermitOpen 127.0.0.1:{self.port}
            PermitUserRC no
            SetEnv HOME={self.folder}
            StrictModes no
            UsePAM no
            PidFile none
            MaxStartups 100
            Subsystem sftp internal-sftp
            """
        )
        sshd = shutil.which("sshd", path="/usr/sbin") or require("sshd")
        with serving([sshd, "-D", "-e", "-f", config], self.port):
            yield self


class Relay:
    """Passes connections on to a port, until told to cut or to stall them."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.connections = 0
        self.bytes_passed = 0
        self.stalled = False
        self._cut_at = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut_after(self, count):
        self._cut_at = self.bytes_passed + count

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._target)
                self.connections += 1
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, target):
        with source, contextlib.suppress(OSError):
            while data := source.recv(2**16):
                self.bytes_passed += len(data)
                if self._cut_at is not None and self.bytes_passed > self._cut_at:
                    self._cut_at = None
                    self.cut()
                elif not self.stalled:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
