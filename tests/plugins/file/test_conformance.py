import pytest

from modfs.testing import Conformance, Store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(str(tmp_path_factory.mktemp("disk")), page_size=10)


class TestFile(Conformance):
    pass
