import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import traceback

import paramiko
import pytest

import modfs
from tests.support.programs import free_port, require
from tests.support.ssh_server import make_key, public_half


@pytest.fixture(autouse=True)
def dot_ssh(tmp_path, monkeypatch, sshd):
    """The ~/.ssh of a user who has met the server and has no key yet."""
    folder = tmp_path / "home" / ".ssh"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder.parent))
    shutil.copy(sshd.known_hosts, folder / "known_hosts")
    (tmp_path / "file").write_bytes(b"content")
    return folder


@pytest.fixture
def default_key(dot_ssh, sshd):
    shutil.copy(sshd.keys["full"], dot_ssh / "id_ed25519")


@pytest.fixture
def read(sshd, tmp_path):
    def read(authority=f"127.0.0.1:{sshd.port}", scheme="sftp", **options):
        with modfs.ModularFileSystem({scheme: {"retries": 0, **options}}) as fs:
            return fs.read_bytes(f"{scheme}://{authority}{tmp_path}/file")

    return read


@pytest.fixture
def agent(tmp_path_factory):
    """The socket of an empty agent."""
    path = tmp_path_factory.mktemp("agent") / "s"
    command = [require("ssh-agent"), "-D", "-a", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.01)
        yield path
        process.terminate()


def add_to(agent, key):
    environment = {**os.environ, "SSH_AUTH_SOCK": str(agent)}
    subprocess.run([require("ssh-add"), "-q", key], env=environment, check=True)


@pytest.mark.parametrize(
    ("scheme", "kind"), [("sftp", "ed25519"), ("ssh", "ecdsa"), ("ssh", "rsa")]
)
def test_a_default_key_and_known_hosts_need_no_configuration(read, sshd, dot_ssh, scheme, kind):
    sshd.authorize(make_key(dot_ssh / f"id_{kind}", kind))
    assert read(scheme=scheme) == b"content"


def test_an_encrypted_key_needs_its_passphrase(read, sshd, dot_ssh):
    sshd.authorize(make_key(dot_ssh / "id_ed25519", passphrase="sésame"))
    with pytest.raises(PermissionError, match="is encrypted"):
        read()
    with pytest.raises(PermissionError, match="`passphrase` is wrong"):
        read(passphrase="barley")
    assert read(passphrase="sésame") == b"content"


def test_a_user_certificate_logs_in(read, sshd, dot_ssh):
    key = make_key(dot_ssh / "id_ed25519")
    signing = ["-q", "-s", sshd.user_ca, "-I", "test", "-n", sshd.user, f"{key}.pub"]
    subprocess.run([require("ssh-keygen"), *signing], check=True)
    assert read() == b"content"


def test_the_agent_logs_in(read, sshd, agent, monkeypatch):
    add_to(agent, sshd.keys["full"])
    monkeypatch.setenv("SSH_AUTH_SOCK", str(agent))
    assert read() == b"content"


def test_identities_only_picks_one_key_of_a_crowded_agent(read, sshd, agent, dot_ssh):
    for number in range(7):
        add_to(agent, make_key(dot_ssh / f"other{number}"))
    add_to(agent, sshd.keys["full"])
    (dot_ssh / "config").write_text(
        f"IdentityAgent {agent}\nIdentitiesOnly yes\nIdentityFile {sshd.keys['full']}.pub\n"
    )
    assert read() == b"content"


def test_a_refused_key_is_named(read, dot_ssh):
    make_key(dot_ssh / "id_ed25519")
    with pytest.raises(PermissionError, match="id_ed25519 was refused"):
        read()


@pytest.mark.parametrize("scheme", ["sftp", "ssh"])
def test_an_unknown_host_is_refused(read, dot_ssh, default_key, scheme):
    (dot_ssh / "known_hosts").unlink()
    with pytest.raises(PermissionError, match=r"SHA256:.* is not in .*known_hosts"):
        read(scheme=scheme)
    assert not (dot_ssh / "known_hosts").exists()


def test_a_new_host_is_remembered_on_request(read, dot_ssh, default_key):
    (dot_ssh / "known_hosts").write_text("# no final newline")
    assert read(accept_new_host_key=True) == b"content"
    assert read() == b"content"


def test_a_changed_host_key_is_always_refused(read, sshd, dot_ssh, default_key):
    other = public_half(make_key(dot_ssh / "other"))
    (dot_ssh / "known_hosts").write_text(f"\n[127.0.0.1]:{sshd.port} {other}\n")
    (dot_ssh / "config").write_text("StrictHostKeyChecking no\n")
    with pytest.raises(PermissionError, match=r"differs from that in .*known_hosts, line 2"):
        read()


@pytest.mark.parametrize(
    ("lines", "refusal"),
    [
        ("\ufeff[127.0.0.1]:{port}\t{key} a comment\r\n\r\n", None),
        ("nonsense\n@cert-authority *.invalid {second}\na,[127.0.0.?]:* {key}", None),
        ("[127.0.0.1]:{port} {second}", None),
        ("127.0.0.1 {key}", "is not in"),
        ("*,![127.0.0.1]:{port} {key}", "is not in"),
        ("[127.0.0.1]:{port} {key}\n@revoked * {key}", "is revoked"),
        ("@cert-authority * {key}", "only through @cert-authority"),
    ],
)
def test_known_hosts_is_read_as_ssh_reads_it(read, sshd, dot_ssh, default_key, lines, refusal):
    keys = {"key": public_half(sshd.host_key), "second": public_half(sshd.other_host_key)}
    (dot_ssh / "known_hosts").write_text(lines.format(port=sshd.port, **keys))
    if refusal is None:
        assert read() == b"content"
    else:
        with pytest.raises(PermissionError, match=refusal):
            read()


def test_hashed_known_hosts_are_understood(read, dot_ssh, default_key):
    hashing = [require("ssh-keygen"), "-H", "-f", dot_ssh / "known_hosts"]
    subprocess.run(hashing, check=True, capture_output=True)
    assert read() == b"content"


def alias(sshd, name, *lines):
    settings = ["HostName 127.0.0.1", f"Port {sshd.port}", f"User {sshd.user}", *lines]
    return "\n  ".join([f"Host {name}", *settings, f"IdentityFile {sshd.keys['full']}"]) + "\n"


def test_an_alias_from_an_included_file_is_resolved(read, sshd, dot_ssh):
    (dot_ssh / "my hosts").write_text(f"box-key {public_half(sshd.host_key)}\n")
    lines = ["HostKeyAlias box-key  # a comment", f'UserKnownHostsFile "{dot_ssh}/my hosts"']
    (dot_ssh / "known_hosts").unlink()
    (dot_ssh / "more").write_text(alias(sshd, "localhost", *lines))
    (dot_ssh / "config").write_text(f"Include {dot_ssh}/more\n")
    assert read("localhost") == b"content"


def test_an_alias_is_resolved_without_the_ssh_program(read, sshd, dot_ssh, monkeypatch):
    (dot_ssh / "config").write_text(alias(sshd, "localhost"))
    monkeypatch.setenv("PATH", "")
    assert read("localhost") == b"content"


def test_a_jump_host_carries_the_connection(read, sshd, dot_ssh, relay):
    shutil.copy(sshd.known_hosts, dot_ssh / "known_hosts")
    gate = f"Host 127.0.0.1\n  IdentityFile {sshd.keys['full']}\n"
    inner = alias(sshd, "localhost", f"ProxyJump 127.0.0.1:{relay.port}")
    (dot_ssh / "config").write_text(inner + gate)
    assert read("localhost") == b"content"
    assert relay.connections == 1


def test_a_proxy_command_carries_the_connection(read, sshd, dot_ssh, relay):
    trust = f"-o UserKnownHostsFile={sshd.known_hosts} -o IdentitiesOnly=yes"
    command = f"ssh -F none {trust} -i {sshd.keys['full']} -p {relay.port} -W %h:%p 127.0.0.1"
    (dot_ssh / "config").write_text(alias(sshd, "localhost", f"ProxyCommand {command}"))
    assert read("localhost") == b"content"
    assert relay.connections == 1


def test_a_faulty_configuration_names_its_line(read, dot_ssh):
    (dot_ssh / "config").write_text("\nHostNaem x\n")
    with pytest.raises(modfs.ConfigError, match="line 2"):
        read()


@pytest.mark.parametrize("authority", ["", "-v", "a;b", "$(a)@127.0.0.1", "127.0.0.1:path", "a:0"])
def test_a_malformed_authority_is_refused(read, authority):
    with pytest.raises(modfs.InvalidURIError, match="Write sftp://"):
        read(authority)


def test_a_closed_port_is_an_error(read):
    with pytest.raises(ConnectionRefusedError, match=r"Cannot connect to 127\.0\.0\.1"):
        read(f"127.0.0.1:{free_port()}")


def test_a_silent_server_is_given_up(read, relay, capfd):
    relay.stalled = True
    with pytest.raises(TimeoutError, match="No SSH server answered"):
        read(f"127.0.0.1:{relay.port}", connect_timeout=0.5, retries=6)
    assert (relay.connections, capfd.readouterr().err) == (1, "")


def test_a_missing_extra_gives_the_line_that_installs_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "paramiko", None)
    for module in ("modfs_sftp", "modfs_sftp.backend"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(modfs.PluginError, match=r"pip install 'modfs\[sftp\]'"):
        read()


class PasswordGate(paramiko.ServerInterface):
    """sshd takes passwords only from the system's accounts. This knows one, and offers no SFTP."""

    def __init__(self):
        self.offered = []

    def check_auth_password(self, username, password):
        self.offered.append((username, password))
        return paramiko.AUTH_SUCCESSFUL if password == "p@ss/word" else paramiko.AUTH_FAILED


@pytest.fixture
def gate(sshd):
    gate = PasswordGate()

    def serve():
        transport = paramiko.Transport(listener.accept()[0])
        transport.add_server_key(paramiko.PKey.from_path(sshd.host_key))
        transport.start_server(threading.Event(), gate)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        gate.address = f"127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=serve, daemon=True).start()
        yield gate


def test_a_password_in_the_uri_logs_in_and_is_never_shown(read, gate):
    authority = f"me:p%40ss%2Fword@{gate.address}"
    with pytest.raises(OSError, match="offers no SFTP") as caught:
        read(authority, accept_new_host_key=True)
    assert gate.offered == [("me", "p@ss/word")]
    assert "2Fword" not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_is_tried_once(read, gate):
    with pytest.raises(PermissionError, match="password was refused"):
        read(f"me@{gate.address}", password="wrong", accept_new_host_key=True, retries=3)
    assert gate.offered == [("me", "wrong")]


def test_an_unknown_host_never_hears_the_password(read, gate):
    with pytest.raises(PermissionError, match="is not in"):
        read(f"me@{gate.address}", password="p@ss/word")
    assert gate.offered == []
