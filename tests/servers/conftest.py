import pytest

from tests.servers.running import SERVERS


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    return SERVERS[request.param]


@pytest.fixture(scope="module")
def store(server, tmp_path_factory):
    with server.running(tmp_path_factory) as store:
        yield store


def pytest_collection_modifyitems(items):
    """Narrowing the parameters instead would start a server a second time."""
    items[:] = [
        item
        for item in items
        if all(item.callspec.params["server"] in it.args for it in item.iter_markers("only_on"))
    ]
