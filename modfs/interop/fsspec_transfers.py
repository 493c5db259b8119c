"""Where fsspec's `cp`, `get`, `put` and `mv` send each source."""

from __future__ import annotations

import contextlib
import errno
import glob
from collections.abc import Sequence
from typing import Any, NamedTuple

from fsspec.utils import other_paths

from modfs.errors import InvalidURIError, os_error
from modfs.interop.fsspec_names import below
from modfs.interop.fsspec_queries import Queries, is_real_directory


class Step(NamedTuple):
    source: str
    target: str
    """The exact name that the source gets."""
    is_dir: bool | None
    """None for a name from a list, which is a file unless copying it shows otherwise."""
    whole: bool = True
    """False for a directory whose contents have steps of their own, or are left behind."""


def plan(
    fs: Queries, source: Any, to: Queries, target: Any, recursive: bool, maxdepth: int | None
) -> list[Step]:
    """Follow fsspec's rules, but keep a directory in one step wherever they allow."""
    several = isinstance(source, list | tuple)
    if isinstance(target, list | tuple):
        pairs = zip(fs._names(source), to._names(target), strict=True)
        steps = [Step(one, other, None, recursive) for one, other in pairs]
    elif several:
        into, steps = below(to._name(target)), []
        for name in fs._names(source):
            if glob.has_magic(name) or maxdepth is not None:
                steps += _from_one_source(fs, name, to, into, recursive, maxdepth)
            else:
                steps.append(Step(name, into + name.rpartition("/")[2], None, recursive))
    else:
        spelled = fs._spelling(source)
        steps = _from_one_source(fs, spelled, to, to._spelling(target), recursive, maxdepth)
    _refuse_shared_targets(steps)
    if fs is to:
        _refuse_replacing_later_sources(steps)
    return steps


def is_chained(steps: Sequence[Step]) -> bool:
    """Say whether steps must keep their turns, as in a rotation of logs."""
    return not {step.source for step in steps}.isdisjoint(step.target for step in steps)


def _from_one_source(
    fs: Queries, source: str, to: Queries, target: str, recursive: bool, maxdepth: int | None
) -> list[Step]:
    name = fs._name(source)
    if glob.has_magic(name) and not fs.exists(name):
        return _from_pattern(fs, name, to._name(target), recursive, maxdepth)
    found = fs.info(name)
    is_dir = found["type"] == "directory" or (source.endswith("/") and fs.isdir(name))
    if is_dir and not recursive:
        return []
    means_contents = is_dir and source.endswith(("/", "/.", "/.."))
    if not means_contents and (target.endswith("/") or _is_seen_as_directory(to, target)):
        target = below(to._name(target)) + found["name"].rpartition("/")[2]
    target = to._name(target)
    if not is_dir or maxdepth is None:
        return [Step(name, target, is_dir)]
    files = fs.find(name, maxdepth=maxdepth)
    return _inside(target, [Step(f, below(target) + f[len(below(name)) :], False) for f in files])


def _is_seen_as_directory(fs: Queries, name: str) -> bool:
    """The right to write a file does not imply the right to list."""
    with contextlib.suppress(PermissionError):
        return fs.isdir(name)
    return False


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
        Step(
            name, renamed, found[name]["type"] == "directory", whole=bool(found[name].get("islink"))
        )
        for name, renamed in zip(names, targets, strict=True)
    ]
    return _inside(target, steps)


def _inside(target: str, steps: list[Step]) -> list[Step]:
    """A store's key may hold `..`, which on a disk would lead out of the target."""
    for step in steps:
        if ".." in step.target[len(target) :].split("/"):
            raise InvalidURIError(f"{step.source!r} would land outside the destination")
    return steps


def _refuse_replacing_later_sources(steps: Sequence[Step]) -> None:
    written: dict[str, str] = {}
    for step in steps:
        if other := written.get(step.source):
            message = f"{other!r} would replace {step.source!r} before that is read"
            raise os_error(errno.EEXIST, f"{message}: list them in another order")
        if not step.is_dir and step.source != step.target:
            written[step.target] = step.source


def _refuse_shared_targets(steps: Sequence[Step]) -> None:
    sources: dict[str, str] = {}
    for step in steps:
        other = sources.setdefault(step.target, step.source)
        if other != step.source:
            raise os_error(
                errno.EEXIST, f"{other!r} and {step.source!r} would both become {step.target!r}"
            )
