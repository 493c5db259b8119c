"""The bridge's schemes pass the kit that third parties use."""

import zipfile

import pytest

from modfs.testing import Conformance, Store
from tests.support.ftp_server import running_ftp

LINE_BREAKS = {"newline", "carriage-return"}
FOLDED_SEGMENTS = {"dot", "dot-dot", "double-slash"}


class TestGs(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, gcs):
        unfit = LINE_BREAKS | {"not-utf8"}
        return Store(
            f"gs://{gcs.new_bucket()}", config={"gs": gcs.options}, cannot_hold=unfit, page_size=20
        )


class TestAz(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, azurite):
        unfit = {"not-utf8", "backslash", "tab", "control", "trailing-dot", "dot", "dot-dot"}
        config = {"az": azurite.options}
        return Store(
            f"az://{azurite.new_bucket()}",
            config=config,
            cannot_hold=unfit | LINE_BREAKS,
            page_size=20,
        )


class TestFtp(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        with running_ftp(tmp_path_factory.mktemp("ftp")) as server:
            unfit = LINE_BREAKS | {"not-utf8"}
            yield Store(server.uri, config={"ftp": server.options}, cannot_hold=unfit, page_size=20)


class TestZip(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        archive = tmp_path_factory.mktemp("zip") / "data.zip"

        def seed(files):
            with zipfile.ZipFile(archive.with_suffix(".new"), "w") as new:
                for name, data in files.items():
                    new.writestr(name, data)
            archive.with_suffix(".new").replace(archive)

        seed({})
        return Store(f"zip://{archive}", seed=seed, cannot_hold={"not-utf8"}, page_size=20)


class TestAnyProtocol(Conformance):
    """fsspec's `dir` over its local filesystem gets no special treatment from the bridge."""

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        options = {"path": str(tmp_path_factory.mktemp("dir")), "target_protocol": "file"}
        return Store("dir:///", config={"dir": options}, cannot_hold=FOLDED_SEGMENTS, page_size=20)
