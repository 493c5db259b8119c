"""Finding the class behind a scheme. A plugin is imported on first use, never before."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from modfs.errors import PluginError
from modfs.host.loading.entry_points import EntryPoint, entry_points
from modfs.plugin import Backend, hookimpl
from modfs.redaction import redact

SCHEMES = "modfs.schemes"
HOOKS = "modfs.hooks"
BRIDGES = "modfs.bridges"


def installed(group: str) -> list[EntryPoint]:
    return [point for point in _scan(tuple(sys.path)) if point.group == group]


@functools.lru_cache(maxsize=1)
def _scan(search_path: tuple[str, ...]) -> list[EntryPoint]:
    return list(entry_points(search_path, (SCHEMES, HOOKS, BRIDGES)))


def rescan() -> None:
    _scan.cache_clear()


def claims(scheme: str) -> list[EntryPoint]:
    points = {point.value: point for point in installed(SCHEMES) if point.name.lower() == scheme}
    return list(points.values())


def describe(point: EntryPoint) -> str:
    return f"{point.value} (from {point.dist.name})"


def load(point: EntryPoint) -> Any:
    return _importing(point.load, lambda: describe(point))


def load_named(target: str) -> Any:
    """Import `package.module:Class`."""
    import pkgutil

    module = target.rpartition(":")[0]
    if "/" in module or (module.endswith(".py") and os.path.isfile(module)):
        raise PluginError(
            f'The plugin {target} names a file: write "module:Class", '
            "and put the module's folder on PYTHONPATH"
        )
    return _importing(lambda: pkgutil.resolve_name(target), lambda: target)


def _importing(import_it: Callable[[], Any], name: Callable[[], str]) -> Any:
    try:
        return import_it()
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        cause = redact(f"{type(error).__name__}: {error}")
        raise PluginError(f"The plugin {name()} cannot be imported: {cause}") from error


class OwnSchemes:
    """The first to be asked: registered classes, then entry points."""

    def __init__(self) -> None:
        self.registered: dict[str, type[Backend]] = {}

    @hookimpl(tryfirst=True)
    def modfs_resolve_scheme(self, scheme: str) -> Any:
        if scheme in self.registered:
            return self.registered[scheme]
        points = claims(scheme)
        if len(points) > 1:
            points.sort(key=describe)
            raise PluginError(
                f"The scheme {scheme} is claimed by {' and '.join(map(describe, points))}: "
                f'choose one under [{scheme}] in config.toml, as in plugin = "{points[0].value}"'
            )
        return load(points[0]) if points else None


class Bridges:
    """The last to be asked: modules that serve another library's schemes."""

    @hookimpl(trylast=True)
    def modfs_resolve_scheme(self, scheme: str) -> Any:
        answers = (load(point).resolve(scheme) for point in installed(BRIDGES))
        return next((answer for answer in answers if answer is not None), None)


def bridged_schemes() -> dict[str, EntryPoint]:
    return {scheme: point for point in installed(BRIDGES) for scheme in load(point).schemes()}
