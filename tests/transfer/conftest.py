import secrets

import pytest

from tests.support.fault_proxy import FaultProxy
from tests.transfer.world import World


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test starts without a journal, on Linux and on macOS."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    from modfs.transfer.journal.runs import cache_folder

    return tmp_path / cache_folder()


@pytest.fixture(scope="session")
def shared_bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def proxy(minio):
    with FaultProxy(minio, stall_seconds=30) as proxy:
        yield proxy


@pytest.fixture
def world(request, tmp_path):
    """Every kind of store in one filesystem. A server starts only if a test uses it."""
    world = World(tmp_path / secrets.token_hex(3), request.getfixturevalue)
    yield world
    world.close()


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("modfs.toolkit.retry.FIRST_PAUSE_SECONDS", 0.001)
