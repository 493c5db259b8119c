"""What a plugin's author tells the kit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any

from modfs.plugin import Backend

ODD_NAMES: Mapping[str, str] = MappingProxyType(
    {
        "space": "a b",
        "leading-space": " a",
        "trailing-space": "a ",
        "leading-dot": ".a",
        "trailing-dot": "a.",
        "leading-dash": "-a",
        "hash": "a#b",
        "question-mark": "a?versionId=1",
        "percent": "a%20b%2Fc%",
        "plus": "a+b",
        "star": "a*",
        "brackets": "a[1]",
        "colons": "a::b:c",
        "quotes": "a'b\"c",
        "markup": "<a>&amp;",
        "punctuation": "~a=b,c;d@e$f!(g){h}^`|",
        "backslash": "a\\b",
        "tab": "a\tb",
        "newline": "a\nb",
        "carriage-return": "a\rb",
        "control": "a\x01b",
        "accents": "\u00e9t\u00e9",
        "decomposed": "e\u0301te\u0301",
        "astral": "\U0001f4be\u6587",
        "not-utf8": "a\udcffb",
        "long": "n" * 255,
        "dot": "d/./a",
        "dot-dot": "d/../a",
        "double-slash": "d//a",
    }
)
"""The awkward names that the kit tries, by the labels that `Store.cannot_hold` takes."""


@dataclass(frozen=True, eq=False)
class Store:
    """A place where the kit may work, and how to reach it."""

    uri: str
    """A directory. The kit keeps to a new folder inside it."""
    _: KW_ONLY
    config: Mapping[str, Mapping[str, Any]] | None = field(default=None, repr=False)
    """As for `ModularFileSystem`."""
    backend: type[Backend] | None = None
    """The class to register for the URI's scheme or outermost wrapper, if it is not installed."""
    cannot_hold: Collection[str] = ()
    """Labels from `ODD_NAMES`. Writing such a name must raise and leave nothing behind."""
    seed: Callable[[Mapping[str, bytes]], object] | None = None
    """For a plugin that cannot write: makes files exist, given their bytes by path below `uri`.
    It replaces a file of the same name, and may drop the files of earlier calls."""
    quote: Callable[[str], str] | None = None
    """Spells a path for a scheme whose URIs are sent as typed, such as `urllib.parse.quote`."""
    page_size: int | None = None
    """The entries in one reply of the store, by default 1,000. One case lists a few more files."""
    server: str | None = None
    """The server's `host:port`, as `uri` or an option spells it. With it, the `faults` cases put a
    `FaultProxy` in its place."""

    def __post_init__(self) -> None:
        if unknown := set(self.cannot_hold) - set(ODD_NAMES):
            raise ValueError(
                f"cannot_hold has no label {', '.join(map(repr, sorted(unknown)))}. "
                f"The labels are: {', '.join(ODD_NAMES)}"
            )
        if self.page_size is not None and self.page_size < 1:
            raise ValueError("page_size must be at least 1")
