"""`gs` and `az` pass the kit that third parties use."""

import pytest

from modfs.testing import Conformance, Store

LINE_BREAKS = {"newline", "carriage-return"}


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
