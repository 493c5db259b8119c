"""`ftp` passes the kit that third parties use."""

import pytest

from modfs.testing import Conformance, Store
from tests.support.ftp_server import running_ftp

LINE_BREAKS = {"newline", "carriage-return"}


class TestFtp(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        with running_ftp(tmp_path_factory.mktemp("ftp")) as server:
            unfit = LINE_BREAKS | {"not-utf8"}
            yield Store(server.uri, config={"ftp": server.options}, cannot_hold=unfit, page_size=20)
