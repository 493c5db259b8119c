"""A case is a function of a sandbox, with what it needs of the plugin."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from modfs.testing.expect import NotApplicableError
from modfs.testing.sandbox import Sandbox
from modfs.testing.workspace import Route, Workspace

_Check = TypeVar("_Check", bound=Callable[..., None])


class Case(NamedTuple):
    name: str
    check: Callable[[Sandbox], None]
    needs: tuple[str, ...] = ()
    """Features, operations (native or derived), and operations marked `native:`."""


class Group(list[Case]):
    """The cases of one topic."""

    def __init__(self, topic: str) -> None:
        super().__init__()
        self.topic = topic

    def add(self, name: str, check: Callable[[Sandbox], None], *needs: str) -> None:
        self.append(Case(f"{self.topic}.{name}", check, needs))

    def case(
        self, *needs: str, each: Mapping[str, Any] | None = None
    ) -> Callable[[_Check], _Check]:
        """Add the decorated function, or with `each`, one case for each second argument."""

        def register(check: _Check) -> _Check:
            if each is None:
                self.add(check.__name__, check, *needs)
            for label, value in (each or {}).items():
                self.add(f"{check.__name__}.{label}", partial(_call, check, value), *needs)
            return check

        return register


def run_case(workspace: Workspace, case: Case, route: Route) -> None:
    """Return if the case passes, and raise `NotApplicableError` if it has nothing to ask."""
    if route == "derived" and not workspace.withdrawn:
        raise NotApplicableError("the plugin has no fast path to withdraw")
    box = Sandbox(workspace, route)
    for need in case.needs:
        if not box.has(need):
            raise NotApplicableError(f"needs {need.replace(':', ' ')}")
    try:
        case.check(box)
    except NotApplicableError:
        raise
    except BaseException:
        # One fault must not spoil the cases that would have shared this tree.
        workspace.trees = {k: f for k, f in workspace.trees.items() if f != box.folder}
        raise


def _call(check: Callable[[Sandbox, Any], None], value: Any, box: Sandbox) -> None:
    check(box, value)
