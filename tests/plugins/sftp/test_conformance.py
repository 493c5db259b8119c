import pytest

from modfs.testing import Conformance, Store
from modfs.testing.cases import CASES

# The cases whose outcome hangs on an extension.
USING_EXTENSIONS = [
    case
    for case in CASES
    if case.name.startswith(("guarantees", "moving", "parts")) or "rename" in case.name
]


def store_on(sshd, kind, tmp_path_factory):
    uri = sshd.uri(tmp_path_factory.mktemp("served"))
    return Store(uri, config={"sftp": sshd.options(kind)}, page_size=100)


class TestOpenSsh(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, sshd, tmp_path_factory):
        return store_on(sshd, "full", tmp_path_factory)


class TestServerWithoutExtensions(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, sshd, tmp_path_factory):
        return store_on(sshd, "bare", tmp_path_factory)

    @pytest.mark.parametrize("case", USING_EXTENSIONS, ids=lambda case: case.name)
    def test_conformance(self, modfs_workspace, case):
        super().test_conformance(modfs_workspace, "native", case)
