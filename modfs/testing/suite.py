"""The kit as a pytest class."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from modfs.filesystem import ModularFileSystem
from modfs.plugin import Wrapper
from modfs.testing import reporting
from modfs.testing.case import Case, run_case
from modfs.testing.cases import CASES
from modfs.testing.expect import AdviceError, NotApplicableError
from modfs.testing.store import Store
from modfs.testing.workspace import ROUTES, Route, Workspace


class Conformance:
    """Subclass this as `Test...`, and supply a fixture called `store` that gives a `Store`.

    If the fixture's scope is `class` or wider, the cases share connections and sample files.
    """

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def modfs_reporting(cls, pytestconfig: pytest.Config) -> None:
        if not pytestconfig.pluginmanager.is_registered(reporting):
            pytestconfig.pluginmanager.register(reporting, reporting.__name__)

    @pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
    @pytest.mark.parametrize("route", ROUTES)
    def test_conformance(self, modfs_workspace: Workspace, route: Route, case: Case) -> None:
        try:
            run_case(modfs_workspace, case, route)
        except AdviceError as advice:
            pytest.skip(f"{reporting.ADVICE}{advice}")
        except NotApplicableError as reason:
            pytest.skip(f"{reporting.PREFIX}{reason}")

    @pytest.fixture
    def modfs_workspace(self, request: pytest.FixtureRequest, store: Store) -> Iterator[Workspace]:
        if not isinstance(store, Store):
            kind = type(store).__name__
            pytest.fail(f"The fixture `store` must give a modfs.testing.Store, not {kind}", False)
        try:
            shared = request.getfixturevalue("modfs_shared_workspace")
        except pytest.fail.Exception:  # A scope mismatch: there is a new store for each case.
            shared = None
        if shared is not None:
            yield shared
        else:
            with _workspace(store) as workspace:
                yield workspace

    @pytest.fixture(scope="class")
    @classmethod
    def modfs_shared_workspace(cls, store: Store) -> Iterator[Workspace]:
        with _workspace(store) as workspace:
            yield workspace


def _workspace(store: Store) -> Workspace:
    fs = ModularFileSystem(store.config)
    if store.backend is not None:
        scheme = store.uri.partition("://")[0]
        is_wrapper = issubclass(store.backend, Wrapper)
        fs.register(scheme.partition("+")[0] if is_wrapper else scheme, store.backend)
    return Workspace(fs, store)
