"""Archives pass the kit that third parties use."""

import zipfile

import pytest

from modfs.testing import Conformance, Store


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
