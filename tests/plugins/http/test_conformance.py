import os
import urllib.parse

import pytest

from modfs.testing import Conformance, Store
from tests.support.http_servers import File, ScriptedServer, static_server


def quote(path):
    return urllib.parse.quote(path, errors="surrogateescape")


class TestHttpsWithRanges(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory, authority):
        folder = tmp_path_factory.mktemp("site")

        def seed(files):
            for path, content in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / "staged").write_bytes(content)
                os.replace(folder / "staged", folder / path)

        with static_server(folder, authority.context()) as url:
            config = {"https": {"ca_bundle": str(authority.bundle)}}
            yield Store(url, config=config, seed=seed, quote=quote, cannot_hold={"not-utf8"})


class TestHttpWithoutRanges(Conformance):
    framing = "length"

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls):
        def seed(files):
            for path, content in files.items():
                server.serve(File(content, ranges=False, framing=cls.framing), f"/{quote(path)}")

        with ScriptedServer() as server:
            yield Store(server.url, seed=seed, quote=quote, server=server.url.split("/")[2])


class TestHttpWithoutLengths(TestHttpWithoutRanges):
    framing = "chunked"
