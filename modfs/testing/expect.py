"""Checks that explain themselves without pytest, and still run under `python -O`."""

from __future__ import annotations

import contextlib
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator

Errors = type[BaseException] | tuple[type[BaseException], ...]

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 100


class NotApplicableError(Exception):
    """The case asks about something that the plugin does not offer."""


class AdviceError(NotApplicableError):
    """The plugin is sound, and could offer more."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def expect_equal(actual: object, expected: object, what: str) -> None:
    if actual == expected:
        return
    if isinstance(actual, bytes) and isinstance(expected, bytes):
        differing = (i for i, (a, b) in enumerate(zip(actual, expected, strict=False)) if a != b)
        start = next(differing, min(len(actual), len(expected)))
        raise AssertionError(
            f"{what}: expected {len(expected)} bytes and got {len(actual)}; from offset {start}, "
            f"expected {expected[start : start + 16]!r} and got {actual[start : start + 16]!r}"
        )
    raise AssertionError(f"{what}: expected {_brief.repr(expected)} and got {_brief.repr(actual)}")


def expect_names(actual: Iterable[str], expected: Iterable[str], what: str) -> None:
    """Compare in any order. A name given twice is a fault."""
    got, wanted = Counter(iter(actual)), Counter(iter(expected))
    differences = {"lacks": wanted - got, "should not have": got - wanted}
    faults = [
        f"{verb} {_brief.repr(sorted(names))}" for verb, names in differences.items() if names
    ]
    expect(not faults, f"{what} {' and '.join(faults)}")


@contextlib.contextmanager
def expect_error(errors: Errors, what: str, code: int | None = None) -> Iterator[None]:
    kinds = errors if isinstance(errors, tuple) else (errors,)
    wanted = " or ".join(kind.__name__ for kind in kinds)
    try:
        yield
    except kinds as error:
        if code is not None:
            expect_equal(getattr(error, "errno", None), code, f"errno of {what}")
    except NotApplicableError:
        raise
    except Exception as error:
        raise AssertionError(f"{what} must raise {wanted}, not {error!r}") from error
    else:
        raise AssertionError(f"{what} must raise {wanted}, but succeeded")
