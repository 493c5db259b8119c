import pytest

from modfs.testing import Conformance, Store


class TestOpenSsh(Conformance):
    kind = "full"

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, sshd, tmp_path_factory):
        uri = sshd.uri(tmp_path_factory.mktemp("served"))
        return Store(uri, config={"sftp": sshd.options(cls.kind)}, page_size=500)


class TestServerWithoutExtensions(TestOpenSsh):
    kind = "bare"
