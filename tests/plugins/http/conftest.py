import contextlib

import pytest

import modfs
from tests.support.http_servers import Authority, ScriptedServer


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def elsewhere():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def secure(authority):
    with ScriptedServer(authority.context()) as server:
        yield server


@pytest.fixture
def configured(authority):
    """Make a filesystem that trusts the test CA and has the given options for both schemes."""
    with contextlib.ExitStack() as stack:

        def make(**options):
            options = {"ca_bundle": str(authority.bundle), **options}
            config = {"http": options, "https": options}
            return stack.enter_context(modfs.ModularFileSystem(config))

        yield make


@pytest.fixture
def fs(configured):
    return configured()


@pytest.fixture
def impatient(configured):
    return configured(retries=0)
