"""The `file` and `mem` plugins pass the kit that third parties use."""

import pytest

from modfs.testing import Conformance, Store


class TestFile(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        return Store(tmp_path_factory.mktemp("kit").as_uri(), page_size=100)


class TestMem(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls):
        return Store("mem://kit")
