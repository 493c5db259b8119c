"""The facts that `modfs plugins` shows."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Any, NamedTuple

from modfs.errors import ModfsError, PluginError
from modfs.host.host import Host
from modfs.host.loading import discovery, options
from modfs.host.loading.entry_points import EntryPoint
from modfs.host.loading.validation import defined_operations
from modfs.host.stacking.tables import stacked_features, stacked_table
from modfs.host.support import (
    Capabilities,
    guarantees_of,
    support_of,
    usable_features,
    usable_operations,
)
from modfs.plugin import FEATURES, OPERATIONS, LayerContext, Operations, Table, Wrapper


class PluginInfo(NamedTuple):
    scheme: str
    """For the kind `hooks`, the entry point's name."""
    kind: str
    """`plugin`, `registered`, `configured`, `bridged` or `hooks`."""
    target: str | None = None
    """`module:Class`."""
    distribution: str | None = None
    version: str | None = None
    error: str | None = None


class OptionInfo(NamedTuple):
    """An option, with any secret masked."""

    name: str
    expects: str
    required: bool
    default: Any
    value: Any
    source: str
    """`default`, the config argument, a variable's name, a file's path or the plugin's words."""
    secret: bool


class SchemeInfo(NamedTuple):
    plugin: PluginInfo
    capabilities: Capabilities
    """Of the plugin's class. A store may turn out to offer less."""
    options: list[OptionInfo]


def list_plugins(host: Host) -> list[PluginInfo]:
    """Load every plugin and say how that went. Bridged schemes are listed but not loaded."""
    own = host.own_schemes() | host.configuration.schemes()
    found = [_plugin_info(host, scheme) for scheme in sorted(own)]
    for point in discovery.installed(discovery.BRIDGES):
        try:
            bridged = sorted(set(discovery.load(point).schemes()) - own)
        except PluginError as error:
            found.append(_from_point(point.name, "bridged", point)._replace(error=str(error)))
        else:
            found += [_from_point(scheme, "bridged", point) for scheme in bridged]
    for point in discovery.installed(discovery.HOOKS):
        failure = host.hooks.load_errors.get(point.name)
        found.append(
            _from_point(point.name, "hooks", point)._replace(
                error=str(failure) if failure else None
            )
        )
    return found


def describe_scheme(host: Host, scheme: str) -> SchemeInfo:
    """Describe a scheme without connecting to anything. Raises if it cannot be loaded."""
    scheme = scheme.lower().removesuffix("://")
    backend_class = host.backend_class(scheme)
    settings = {name.lower(): setting for name, setting in host.settings(scheme).items()}
    resolved = options.resolve(scheme, backend_class, host.settings(scheme), complete=False)
    declared = [*options.declared_options(backend_class)[0], *options.HOST_OPTIONS]
    names = {option.name for option in declared}
    declared += [options.Option(name, Any, None) for name in resolved.options if name not in names]
    in_force = {**resolved.options, **resolved.host, "plugin": host.plugin_of(scheme)}
    in_force["layer_options"] = resolved.layer_options

    elsewhere = backend_class.options_from_elsewhere(resolved.options)

    def option_info(option: options.Option) -> OptionInfo:
        required = option.default is options.REQUIRED
        default = None if required else options.masked(option, option.default)
        setting = settings.get(option.name.lower())
        value = options.masked(option, in_force[option.name]) if setting else default
        source = setting.source if setting else "default"
        if setting is None and option.name in elsewhere:
            found, source = elsewhere[option.name]
            value = options.masked(option, found)
        return OptionInfo(
            option.name, option.expects, required, default, value, source, option.secret
        )

    context = LayerContext(scheme, "", resolved.host)
    defined, claimed = _operations_and_features(host, scheme)
    layered = host.hooks.wrap_backend(defined, context, resolved.layer_options)
    native = usable_operations(layered, scheme).keys()
    features = usable_features(claimed, native)
    support = support_of(native, features)
    limits = (backend_class.max_concurrency, resolved.host["max_concurrency"])
    limit = min(filter(None, limits), default=None)
    capabilities = Capabilities(scheme, support, features, guarantees_of(support, features), limit)
    return SchemeInfo(_plugin_info(host, scheme), capabilities, list(map(option_info, declared)))


def _operations_and_features(host: Host, scheme: str) -> tuple[Table, Set[str]]:
    backend_class = host.backend_class(scheme)
    own = defined_operations(backend_class)
    if not issubclass(backend_class, Wrapper):
        return own, backend_class.features
    # With no base named, show the most that any could give.
    operations: Iterable[str] = OPERATIONS
    features: Set[str] = FEATURES.keys()
    if base := host.base_of(scheme) or backend_class.default_base:
        below = describe_scheme(host, base).capabilities
        operations = (name for name, how in below.operations.items() if how == "native")
        features = below.features
    table = stacked_table(backend_class, own, {it: getattr(Operations, it) for it in operations})
    return table, stacked_features(backend_class, table.keys(), features)


def _from_point(scheme: str, kind: str, point: EntryPoint) -> PluginInfo:
    return PluginInfo(scheme, kind, point.value, point.dist.name, point.dist.version)


def _plugin_info(host: Host, scheme: str) -> PluginInfo:
    info = _provider(host, scheme)
    try:
        backend_class = host.backend_class(scheme)
        options.resolve(scheme, backend_class, host.settings(scheme), complete=False)
    except ModfsError as error:
        return info._replace(error=str(error))
    if info.target is None:
        package = backend_class.__module__.partition(".")[0]
        bridges = discovery.installed(discovery.BRIDGES)
        for point in (point for point in bridges if point.module == package):
            info = _from_point(scheme, "bridged" if info.kind == "plugin" else info.kind, point)
        info = info._replace(target=f"{backend_class.__module__}:{backend_class.__qualname__}")
    return info


def _provider(host: Host, scheme: str) -> PluginInfo:
    plugin = host.plugin_of(scheme)
    kind = "plugin" if plugin is None else "configured"
    if isinstance(plugin, str) and ":" in plugin:
        points = [p for p in discovery.installed(discovery.SCHEMES) if p.value == plugin]
        return _from_point(scheme, kind, points[0]) if points else PluginInfo(scheme, kind, plugin)
    name = scheme if plugin is None else str(plugin).lower()
    if name in host.hooks.own_schemes.registered:
        return PluginInfo(scheme, "registered" if plugin is None else kind)
    points = discovery.claims(name)
    return _from_point(scheme, kind, points[0]) if len(points) == 1 else PluginInfo(scheme, kind)
