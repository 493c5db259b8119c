import contextlib

import pytest

import modfs
from tests.support.ssh_server import Relay, SshServer


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with SshServer(tmp_path_factory.mktemp("sshd")).running() as server:
        yield server


@pytest.fixture(scope="session")
def filesystems(sshd):
    """A filesystem for each kind of server, whose connection all tests share."""
    with contextlib.ExitStack() as stack:
        yield {
            kind: stack.enter_context(modfs.ModularFileSystem({"sftp": sshd.options(kind)}))
            for kind in sshd.keys
        }


@pytest.fixture
def fs(filesystems):
    return filesystems["full"]


@pytest.fixture
def remote(sshd, tmp_path):
    """The URI of `tmp_path`."""
    return sshd.uri(tmp_path)


@pytest.fixture
def relay(sshd):
    with contextlib.closing(Relay(sshd.port)) as relay:
        sshd.trust(relay.port)
        yield relay
