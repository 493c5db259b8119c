"""The kit without pytest, against a store in use: `modfs plugins check URI`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Literal, NamedTuple

from modfs.errors import InvalidURIError, UnsupportedOperationError
from modfs.filesystem import ModularFileSystem
from modfs.host.uri import URILike
from modfs.redaction import redact
from modfs.testing.case import Case, run_case
from modfs.testing.cases import CASES
from modfs.testing.expect import AdviceError, NotApplicableError
from modfs.testing.store import Store
from modfs.testing.workspace import ROUTES, Route, Workspace


class Result(NamedTuple):
    name: str
    """The route and the case, as in pytest's output."""
    status: Literal["passed", "failed", "skipped", "advised"]
    detail: str = ""
    """Why it failed or was skipped, or the advice, on one line."""


def check_uri(
    fs: ModularFileSystem,
    uri: URILike,
    on_result: Callable[[Result], object] | None = None,
    *,
    server: str | None = None,
) -> list[Result]:
    """Run every case in a new folder below `uri`, then remove that folder, whatever happens.

    `server` is as in `Store`.
    """
    if isinstance(uri, str) and uri.lower().removesuffix(":") in fs.schemes():
        # As a local path it would pass, and say nothing about the plugin.
        raise InvalidURIError(
            f"Name a place in the store, as in {uri.removesuffix(':')}://authority/folder, "
            f"or write ./{uri} to check the local disk"
        )
    root = fs.host.locate(uri)
    for operation in ("write", "list_tree", "delete"):
        if root.mount.support[operation] == "missing":
            raise root.explain(
                UnsupportedOperationError(
                    f"A live check must fill and remove a scratch folder, and this store has no "
                    f"{operation}: test its plugin with modfs.testing under pytest"
                )
            )
    results = []

    def note(result: Result) -> None:
        results.append(result)
        if on_result is not None:
            on_result(result)

    with contextlib.ExitStack() as cleaning:
        store = Store(root.absolute_uri, server=server)
        workspace = cleaning.enter_context(Workspace(fs, store, tolerates_refusals=True))
        for route in ROUTES if workspace.withdrawn else ROUTES[:1]:
            for case in CASES:
                note(_attempt(workspace, case, route))
        try:
            cleaning.close()
        except Exception as error:
            note(Result("clean-up", "failed", redact(f"{workspace.name} remains: {error}")))
    return results


def _attempt(workspace: Workspace, case: Case, route: Route) -> Result:
    name = f"{route}-{case.name}"
    try:
        run_case(workspace, case, route)
    except AdviceError as advice:
        return Result(name, "advised", str(advice))
    except NotApplicableError as reason:
        return Result(name, "skipped", str(reason))
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        return Result(name, "failed", redact(" ".join(f"{kind}{error}".splitlines())))
    return Result(name, "passed")
