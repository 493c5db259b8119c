"""fsspec's own suite for filesystems, on disk and on MinIO."""

import pytest
from fsspec.tests import abstract


class TestFsspecSuite(
    abstract.AbstractFixtures,
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
    abstract.AbstractPutTests,
):
    @pytest.fixture
    def fs(self, fs):
        return fs

    @pytest.fixture
    def fs_path(self, name):
        return name
