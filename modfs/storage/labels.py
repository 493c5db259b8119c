"""The `headers=` and `metadata=` that a user puts on a write."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeAlias

from modfs.errors import UnsupportedOperationError
from modfs.host.location import Location
from modfs.plugin import Attributes

Pairs: TypeAlias = Mapping[str, str] | None

_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_NOT_IN_A_VALUE = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")


def parse(headers: Pairs, metadata: Pairs) -> Attributes | None:
    """Check what no store could take. Give None if there is nothing to set."""
    if not (headers or metadata):
        return None
    lowered = tuple((name.lower(), value.strip()) for name, value in _checked("header", headers))
    for name, value in lowered:
        if not (value and value.isascii()):
            raise ValueError(f"The header {name} needs a value, in ASCII")
    return Attributes(headers=lowered, metadata=_checked("metadata", metadata))


def accepted(location: Location, labels: Attributes | None) -> Attributes | None:
    """Give the labels as the store will tell them, or raise if it would drop any."""
    if labels is None:
        return None
    mount = location.mount
    try:
        if not mount.can("accept_metadata"):
            raise UnsupportedOperationError(f"{mount.scheme} cannot keep headers or metadata")
        return mount.filesystem.accept_metadata(labels)
    except OSError as error:
        location.explain(error)
        raise


def for_write(location: Location, headers: Pairs, metadata: Pairs) -> Attributes | None:
    return accepted(location, parse(headers, metadata))


def laid_over(attributes: Attributes, labels: Attributes | None) -> Attributes:
    """Give `attributes` with each of the labels in place of any pair of its name."""
    if labels is None:
        return attributes
    headers, metadata = (
        tuple(sorted({name.lower(): (name, value) for name, value in pairs}.values()))
        for pairs in (attributes.headers + labels.headers, attributes.metadata + labels.metadata)
    )
    return attributes._replace(headers=headers, metadata=metadata)


def are_on(attributes: Attributes | None, labels: Attributes) -> bool:
    have = attributes or Attributes()
    return {*labels.headers} <= {*have.headers} and {*labels.metadata} <= {*have.metadata}


def _checked(kind: str, given: Pairs) -> tuple[tuple[str, str], ...]:
    if given and not isinstance(given, Mapping):
        raise TypeError(f"Give each {kind} name and its value in a dict")
    pairs, seen = tuple((given or {}).items()), set()
    for name, value in pairs:
        if not (isinstance(name, str) and isinstance(value, str)):
            raise TypeError(f"The {kind} name {name!r} and its value must both be str")
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} is no {kind} name: use letters, digits, '-' and '_'")
        if _NOT_IN_A_VALUE.search(value):
            raise ValueError(f"The value of {name} holds a line break, or is not printable text")
        if name.lower() in seen:
            raise ValueError(f"The {kind} name {name} is given twice")
        seen.add(name.lower())
    return pairs
