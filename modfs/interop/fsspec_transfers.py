"""Where fsspec's `cp`, `get`, `put` and `mv` send each source."""

from __future__ import annotations

import errno
import glob
from collections.abc import Sequence
from typing import NamedTuple

from fsspec.utils import other_paths

from modfs.errors import InvalidURIError, os_error
from modfs.interop.fsspec_names import below, name_of, uri_of
from modfs.interop.fsspec_queries import Queries, is_real_directory


class Step(NamedTuple):
    source: str
    target: str
    """The exact name that the source gets."""
    is_dir: bool
    whole: bool = True
    """False for a directory whose contents have steps of their own, or are left behind."""


def plan(
    fs: Queries,
    source: str | list[str],
    target: str | list[str],
    recursive: bool,
    maxdepth: int | None,
) -> list[Step]:
    """Follow fsspec's rules, but keep a directory in one step wherever they allow."""
    if isinstance(target, list):
        steps = _pairwise(fs, source if isinstance(source, list) else [source], target, recursive)
    elif isinstance(source, list):
        into = below(name_of(target))
        steps = [
            step for each in source for step in plan(fs, name_of(each), into, recursive, maxdepth)
        ]
    else:
        steps = _from_one_source(fs, source, target, recursive, maxdepth)
    _refuse_shared_targets(steps)
    return steps


def _pairwise(
    fs: Queries, sources: Sequence[str], targets: Sequence[str], recursive: bool
) -> list[Step]:
    return [
        Step(name_of(source), name_of(target), fs.isdir(source), recursive)
        for source, target in zip(sources, targets, strict=True)
    ]


def _from_one_source(
    fs: Queries, source: str, target: str, recursive: bool, maxdepth: int | None
) -> list[Step]:
    name = name_of(source)
    if glob.has_magic(name) and not fs.exists(name):
        return _from_pattern(fs, name, name_of(target), recursive, maxdepth)
    is_dir = fs.info(name)["type"] == "directory"
    if is_dir and not recursive:
        return []
    means_contents = is_dir and source.endswith(("/", "/.", "/.."))
    if not means_contents and (target.endswith("/") or fs.isdir(target)):
        target = below(name_of(target)) + name.rpartition("/")[2]
    target = name_of(target)
    if not is_dir or maxdepth is None:
        return [Step(name, target, is_dir)]
    files = fs.find(name, maxdepth=maxdepth)
    return _inside(target, [Step(f, below(target) + f[len(below(name)) :], False) for f in files])


def _from_pattern(
    fs: Queries, pattern: str, target: str, recursive: bool, maxdepth: int | None
) -> list[Step]:
    found = fs.glob(pattern, maxdepth=maxdepth, detail=True)
    if not found:
        raise FileNotFoundError(errno.ENOENT, "Nothing matches the pattern", pattern)
    if recursive and (maxdepth is None or maxdepth > 1):
        for name in [name for name, info in found.items() if is_real_directory(info)]:
            found |= fs.find(name, maxdepth and maxdepth - 1, withdirs=True, detail=True)
    with_dirs = recursive and maxdepth is None
    names = sorted(name for name, info in found.items() if with_dirs or info["type"] == "file")
    if not names:
        return []
    targets = other_paths(names, target, exists=len(names) == 1)
    steps = [
        Step(name, renamed, found[name]["type"] == "directory", whole=found[name]["islink"])
        for name, renamed in zip(names, targets, strict=True)
    ]
    return _inside(target, steps)


def _inside(target: str, steps: list[Step]) -> list[Step]:
    """A store's key may hold `..`, which on a disk would lead out of the target."""
    for step in steps:
        if ".." in step.target[len(target) :].split("/"):
            raise InvalidURIError(f"{uri_of(step.source)!r} would land outside the destination")
    return steps


def _refuse_shared_targets(steps: Sequence[Step]) -> None:
    sources: dict[str, str] = {}
    for step in steps:
        other = sources.setdefault(step.target, step.source)
        if other != step.source:
            raise os_error(
                errno.EEXIST, f"{other!r} and {step.source!r} would both become {step.target!r}"
            )
