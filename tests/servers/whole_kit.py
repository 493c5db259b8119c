"""The conformance kit on each server: `make conformance`. Its name keeps it out of `make test`."""

import pytest

from modfs.testing import Conformance, reporting
from modfs.testing.cases import CASES
from modfs.testing.workspace import ROUTES


class TestServer(Conformance):
    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    @pytest.mark.parametrize("route", ROUTES)
    def test_conformance(self, modfs_workspace, server, route, case, request):
        if reason := server.faults.get(case.name):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
        try:
            super().test_conformance(modfs_workspace, route, case)
        except OSError as error:
            if not any(refusal in str(error) for refusal in server.refusals):
                raise
            pytest.skip(f"{reporting.PREFIX}{error.strerror}")
