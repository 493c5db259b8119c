"""Reading the entry points of installed distributions.

`importlib.metadata` does the same, but importing it takes a fifth of a short command's time.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from importlib.metadata import Distribution


class EntryPoint(NamedTuple):
    name: str
    value: str
    group: str
    home: str | Distribution
    """The distribution, or the folder of its metadata."""

    @property
    def module(self) -> str:
        return self.value.partition("[")[0].partition(":")[0].strip()

    @property
    def dist(self) -> Distribution:
        from importlib.metadata import Distribution

        return Distribution.at(self.home) if isinstance(self.home, str) else self.home

    def load(self) -> Any:
        found = importlib.import_module(self.module)
        for name in self.value.partition("[")[0].partition(":")[2].strip().split("."):
            found = getattr(found, name) if name else found
        return found


def entry_points(search_path: Sequence[str], groups: Collection[str]) -> Iterator[EntryPoint]:
    finders = (it for it in sys.meta_path if it is not PathFinder)
    is_packed = any(it.endswith(".egg") or os.path.isfile(it) for it in map(str, search_path))
    if is_packed or any(hasattr(finder, "find_distributions") for finder in finders):
        from importlib import metadata

        for point in (it for group in groups for it in metadata.entry_points(group=group)):
            yield EntryPoint(point.name, point.value, point.group, point.dist or "")
        return
    for folder in _distributions(search_path):
        try:
            with open(f"{folder}/entry_points.txt", "rb", buffering=0) as file:
                content = file.read()
        except OSError:
            continue
        if b"[modfs." in content:
            yield from (it for it in _parsed(content.decode(), folder) if it.group in groups)


def _distributions(search_path: Sequence[str]) -> Iterator[str]:
    """Of two with one name, the first on the path counts."""
    seen = set()
    for directory in search_path:
        try:
            names = os.listdir(directory or ".")
        except OSError:
            continue
        for name in names:
            if name.lower().endswith((".dist-info", ".egg-info")):
                project = re.sub(r"[_.]+", "_", name.rpartition(".")[0].partition("-")[0]).lower()
                if project not in seen:
                    seen.add(project)
                    yield os.path.abspath(os.path.join(directory, name))


def _parsed(text: str, folder: str) -> Iterator[EntryPoint]:
    group = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            group = line[1:-1]
        elif "=" in line and not line.startswith("#"):
            name, _, value = line.partition("=")
            yield EntryPoint(name.strip(), value.strip(), group, folder)
