"""The three hooks of one filesystem: who implements them, and in which order they are asked."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import pluggy

from modfs.errors import ConfigError, ModfsError, PluginError
from modfs.host.loading import discovery
from modfs.plugin import OPERATIONS, Hooks, LayerContext, Table, TransferEvent

_HOOK_NAMES = [name for name in vars(Hooks) if name.startswith("modfs_")]


class HookRegistry:
    def __init__(self, *built_in_layers: object) -> None:
        self.own_schemes = discovery.OwnSchemes()
        self.load_errors: dict[str, PluginError] = {}
        """By the name of the entry point."""
        self._loaded = False
        self._manager = pluggy.PluginManager("modfs")
        self._manager.add_hookspecs(Hooks)
        for built_in in (self.own_schemes, discovery.Bridges(), *built_in_layers):
            self._manager.register(built_in)

    def add(self, implementation: object) -> None:
        if self._manager.is_registered(implementation):
            return
        name = f"{getattr(implementation, '__name__', type(implementation).__name__)}"
        if problem := self._problem_of(implementation):
            raise PluginError(f"{name} has a wrong hook: {problem}")
        try:
            self._manager.register(implementation, f"{name} at {id(implementation):#x}")
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            if self._manager.is_registered(implementation):
                self._manager.unregister(implementation)
            raise PluginError(f"{name} has a wrong hook: {' '.join(str(error).split())}") from None

    def _problem_of(self, implementation: object) -> str | None:
        """Find what pluggy lets pass, so that a guard is never silently out of use."""
        if inspect.isroutine(implementation):
            return "give the module or object that holds the function"
        for hook in (hook for hook in _HOOK_NAMES if hasattr(implementation, hook)):
            if self._manager.parse_hookimpl_opts(implementation, hook) is None:
                return f"mark {hook} with @modfs.plugin.hookimpl"
            method = inspect.getattr_static(implementation, hook)
            if isinstance(implementation, type) and inspect.isfunction(method):
                return "give an instance, not the class"
        return None

    def load_installed(self) -> None:
        if self._loaded:
            return
        self._loaded = True
        for point in discovery.installed(discovery.HOOKS):
            try:
                self.add(discovery.load(point))
            except PluginError as error:
                self.load_errors[point.name] = error
                warnings.warn(f"The hooks {point.name!r} are not in use. {error}", stacklevel=2)

    def resolve_scheme(self, scheme: str) -> Any:
        # Nobody's `tryfirst` may take a scheme from `register` or an entry point.
        found = self.own_schemes.modfs_resolve_scheme(scheme)
        if found is not None:
            return found
        try:
            return self._manager.hook.modfs_resolve_scheme(scheme=scheme)
        except ModfsError:
            raise
        except Exception as error:
            raise PluginError(f"A hook failed to resolve {scheme}: {error!r}") from error

    def wrap_backend(
        self, table: Table, context: LayerContext, options: Mapping[str, Mapping[str, Any]]
    ) -> Table:
        """Pass the table through each layer in pluggy's order, so the first is the innermost."""
        layers = self._manager.hook.modfs_wrap_backend.get_hookimpls()
        options = {name.lower(): own for name, own in options.items()}
        names = {_name_of(layer.plugin).lower() for layer in layers} - {"read_only", "callrecord"}
        if strays := sorted(options.keys() - names):  # A guard must not be silently out of use.
            raise ConfigError(
                f"[{context.scheme}] has layer_options for {strays[0]!r}, which is no layer in use "
                f"(there are: {', '.join(sorted(names)) or 'none'})"
            )
        for layer in reversed(layers):
            inner, table = table, dict(table)  # A layer may edit it.
            own = MappingProxyType(options.get(_name_of(layer.plugin).lower(), {}))
            arguments = {"table": table, "context": context._replace(options=own)}
            try:
                wrapped = layer.function(*(arguments[name] for name in layer.argnames))
            except ModfsError:
                raise
            except Exception as error:
                raise PluginError(f"The layer {layer.plugin_name} failed: {error!r}") from error
            if isinstance(wrapped, Mapping):
                table = wrapped
            elif wrapped is not None:
                raise PluginError(f"The layer {layer.plugin_name} must give a table or None")
            if unknown := [name for name in table if name not in OPERATIONS]:
                raise PluginError(
                    f"The layer {layer.plugin_name} gave {unknown[0]!r}, which is not an operation"
                )
            api = getattr(layer.plugin, "api", None)
            table = _without_bypasses(table, inner, api if type(api) is tuple else (1, 0))
        return table

    @property
    def observes_transfers(self) -> bool:
        """False if `transfer_event` would reach nobody, so that events need not be built."""
        return bool(self._manager.hook.modfs_transfer_event.get_hookimpls())

    def transfer_event(self, event: TransferEvent) -> None:
        self._manager.hook.modfs_transfer_event(event=event)


def _name_of(layer: object) -> str:
    name = getattr(layer, "name", None)
    if isinstance(name, str):
        return name
    return str(getattr(layer, "__name__", type(layer).__name__)).rpartition(".")[2]


def _without_bypasses(table: Table, inner: Table, api: tuple[int, ...]) -> Table:
    """Drop each operation that would do, unseen, the work of one that a layer has changed."""

    def is_changed(name: str) -> bool:
        return table.get(name) is not inner.get(name)

    def bypasses(name: str) -> bool:
        facts = OPERATIONS[name]
        # A layer may wrap every operation, and still know nothing of a newer one.
        is_seen = is_changed(name) and facts.since <= api
        return not is_seen and any(map(is_changed, facts.stands_in_for))

    return {name: call for name, call in table.items() if not bypasses(name)}
