"""A case is a function of a sandbox, with what it needs of the plugin."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from modfs.testing.sandbox import Sandbox

_Check = TypeVar("_Check", bound=Callable[..., None])


class NotApplicableError(Exception):
    """The case asks about something that the plugin does not offer."""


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


def _call(check: Callable[[Sandbox, Any], None], value: Any, box: Sandbox) -> None:
    check(box, value)
