"""The bridge's schemes pass the kit that third parties use."""

import pytest

from modfs.testing import Conformance, Store

FOLDED_SEGMENTS = {"dot", "dot-dot", "double-slash"}


class TestAnyProtocol(Conformance):
    """fsspec's `dir` over its local filesystem gets no special treatment from the bridge."""

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        options = {"path": str(tmp_path_factory.mktemp("dir")), "target_protocol": "file"}
        return Store("dir:///", config={"dir": options}, cannot_hold=FOLDED_SEGMENTS, page_size=20)
