import pytest

from modfs.testing import Conformance, Store
from modfs_sqlite import SqliteBackend


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    config = {"sqlite": {"folder": tmp_path_factory.mktemp("databases")}}
    # A listing is one query, so there is no page boundary to cross.
    return Store("sqlite://test", backend=SqliteBackend, config=config, page_size=20)


class TestSqlite(Conformance):
    pass
