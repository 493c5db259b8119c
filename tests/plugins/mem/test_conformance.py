import pytest

from modfs.testing import Conformance, Store


@pytest.fixture(scope="module")
def store():
    return Store("mem://conformance", cannot_hold={"dot", "dot-dot", "double-slash"}, page_size=10)


class TestMem(Conformance):
    pass
