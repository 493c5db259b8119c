"""`webdav` passes the kit on rclone's server, faults included."""

import pytest

from modfs.testing import Conformance, Store
from tests.support.rclone import rclone_webdav

CONTROLS = {"tab", "newline", "carriage-return", "control"}


class TestRclone(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        login = ("--user", "ada", "--pass", "made-up", "--baseurl", "/remote.php/dav")
        with rclone_webdav(tmp_path_factory.mktemp("dav"), *login) as address:
            url = f"http://{address}/remote.php/dav"
            config = {"webdav": {"base_url": url, "username": "ada", "password": "made-up"}}
            unfit = CONTROLS | {"not-utf8", "decomposed"}
            yield Store(
                "webdav:///kit", config=config, cannot_hold=unfit, page_size=50, server=address
            )
