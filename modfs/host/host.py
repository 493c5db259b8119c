"""Dispatch: from a URI to the mount that serves it."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from modfs.errors import ConfigError, InvalidURIError, PluginError, UnknownSchemeError
from modfs.host import forks
from modfs.host import uri as uris
from modfs.host.instance import Instance
from modfs.host.layers import read_only
from modfs.host.loading import discovery, options
from modfs.host.loading.config import ConfigTables, Configuration, Setting
from modfs.host.loading.hooks import HookRegistry
from modfs.host.loading.validation import validate
from modfs.host.location import Location, explain
from modfs.host.mount import Mount
from modfs.plugin import Backend

if TYPE_CHECKING:
    from modfs.host.layers.retry import Wait
    from modfs.host.layers.stats import CallRecord

_Key = tuple[str, str]
_LOCAL: _Key = (uris.LOCAL_SCHEME, "")


class Host:
    """The configuration, hooks and running backends of one filesystem."""

    def __init__(self, config: ConfigTables | None = None) -> None:
        self.configuration = Configuration(config)
        self.hooks = HookRegistry(read_only)
        self._added_hooks: list[object] = []
        self._record: CallRecord | None = None
        self._classes: dict[str, type[Backend]] = {}
        self._instances: dict[_Key, Instance] = {}
        self._replaced: list[Instance] = []
        self._mounts: dict[_Key, Mount] = {}
        self._lock = threading.RLock()
        self._loading_locks: dict[Any, threading.RLock] = {}
        forks.watch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # What came from the file or the environment, secrets too, is found anew on arrival.
        state = (self.hooks.own_schemes.registered, self._added_hooks)
        return Host, (self.configuration.explicit,), state

    def __setstate__(self, state: tuple[dict[str, type[Backend]], list[object]]) -> None:
        self.hooks.own_schemes.registered.update(state[0])
        for implementation in state[1]:
            self.add_hooks(implementation)

    def twin(self) -> Host:
        _, arguments, state = self.__reduce__()
        twin = Host(*arguments)
        twin.__setstate__(state)
        return twin

    def locate(self, uri: uris.URILike) -> Location:
        text = uri if type(uri) is str else uris.as_text(uri)
        if ":" in text:
            scheme, authority, path = uris.split(text, self._is_scheme, self._is_own_scheme)
            key = (scheme, authority)
        else:
            key, path = _LOCAL, uris.local_path(text)
        return tuple.__new__(
            Location, (self._mounts.get(key) or self._mount(key, text), path, text)
        )

    def relocate(self, location: Location) -> Location:
        """Give the same place on this process's own mount, which differs after a fork."""
        return location._replace(mount=self.locate(location.absolute_uri).mount)

    def register(self, scheme: str, backend_class: type[Backend]) -> None:
        if not uris.SCHEME.fullmatch(scheme):
            raise InvalidURIError(f"{scheme!r} cannot be a scheme: write a name such as 'demo'")
        validate(backend_class, _class_name(backend_class))
        scheme = scheme.lower()
        with self._lock:
            self.hooks.own_schemes.registered[scheme] = backend_class
            for name in [name for name in self._classes if scheme in (name, self.plugin_of(name))]:
                del self._classes[name]
                for key in [key for key in self._instances if key[0] == name]:
                    self._replaced.append(self._instances.pop(key))
                    self._mounts.pop(key, None)

    def add_hooks(self, implementation: object) -> None:
        with self._lock:
            self.hooks.add(implementation)
            self._added_hooks.append(implementation)
            self._mounts = {}

    def record_calls(self) -> CallRecord:
        from modfs.host.layers.stats import CallRecord

        with self._lock:
            if self._record is None:
                self._record = CallRecord()
                self.hooks.add(self._record)
                self._mounts = {}
            return self._record

    def own_schemes(self) -> set[str]:
        """Give the schemes that need no bridge, importing nothing."""
        named = (s for s in self.configuration.schemes() if self.plugin_of(s) is not None)
        return {*self._claimed_schemes(), *named}

    def schemes(self) -> list[str]:
        found = self.own_schemes()
        with contextlib.suppress(PluginError):  # `modfs plugins` shows why.
            found.update(discovery.bridged_schemes())
        return sorted(found)

    def settings(self, scheme: str) -> dict[str, Setting]:
        return self.configuration.settings(scheme, self._claimed_schemes())

    def plugin_of(self, scheme: str) -> Any:
        """Give the value of a scheme's `plugin` setting, or None."""
        named = (s.value for name, s in self.settings(scheme).items() if name.lower() == "plugin")
        return next(named, None)

    def backend_class(self, scheme: str) -> type[Backend]:
        self._load_hooks()
        with self._loading_locks.setdefault(scheme, threading.RLock()):
            if scheme not in self._classes:
                found = self._find(scheme)
                self._refuse_misspelt_table(scheme)
                self._classes[scheme] = validate(found, f"{_class_name(found)}, for {scheme}://,")
            return self._classes[scheme]

    def waits(self) -> list[Wait]:
        """Describe each store that has calls in flight. Any thread may ask."""
        instances = self._instances.copy().items()
        waits = (instance.retrying.wait("://".join(key)) for key, instance in instances)
        return [wait for wait in waits if wait is not None]

    def flush_caches(self) -> None:
        discovery.rescan()
        for key in list(self._instances):
            self._mount(key, f"{key[0]}://{key[1]}").filesystem.flush_caches()

    def close(self) -> None:
        """Close every backend. A later call starts new ones."""
        with self._lock:
            instances = [*self._replaced, *self._instances.values()]
            self._replaced, self._instances, self._mounts = [], {}, {}
        with contextlib.ExitStack() as closing:
            for instance in instances:
                closing.callback(instance.close)

    def after_fork(self) -> None:
        forks.abandon((self._instances, self._replaced, self._mounts))
        self._instances = {key: i for key, i in self._instances.items() if i.survives_fork()}
        self._replaced, self._mounts, self._loading_locks = [], {}, {}
        self._lock = threading.RLock()

    def _claimed_schemes(self) -> set[str]:
        installed = (point.name.lower() for point in discovery.installed(discovery.SCHEMES))
        return {*self.hooks.own_schemes.registered, *installed}

    def _is_scheme(self, name: str) -> bool:
        return name in self._classes or name in self.own_schemes() or name in self.schemes()

    def _is_own_scheme(self, name: str) -> bool:
        return uris.SCHEME.fullmatch(name) is not None and name in self.own_schemes()

    def _load_hooks(self) -> None:
        with self._lock:
            self.hooks.load_installed()
            # Whoever never imported `logging` has not asked for a log.
            logging = sys.modules.get("logging")
            if logging and logging.getLogger("modfs.calls").isEnabledFor(logging.DEBUG):
                self.record_calls()

    def _find(self, scheme: str) -> Any:
        plugin = self.plugin_of(scheme)
        if isinstance(plugin, type):
            return plugin
        if plugin is not None and not isinstance(plugin, str):
            raise ConfigError(f'The plugin of [{scheme}] must be text: "s3" or "pkg.module:Class"')
        if plugin and ":" in plugin:
            return discovery.load_named(plugin)
        name = plugin.lower() if plugin else scheme
        # A scheme that two distributions claim stays settled when another is named after it.
        if name != scheme and isinstance(chosen := self.plugin_of(name), str) and ":" in chosen:
            return discovery.load_named(chosen)
        found = self.hooks.resolve_scheme(name)
        if found is None:
            discovery.rescan()  # It may have been installed while this program ran.
            found = self.hooks.resolve_scheme(name)
        if found is None:
            raise self._unknown(scheme, name)
        return found

    def _unknown(self, scheme: str, plugin: str) -> Exception:
        own = sorted(self.own_schemes() - {scheme})
        if plugin in own:
            return ConfigError(f"[{scheme}] must name a plugin, but {plugin} is a named scheme")
        close = _closest(plugin, own, 0.5)
        hint = f" (did you mean {close}?)" if close else ""
        if "." in plugin and plugin != scheme:
            hint = ' (write a class with a colon: "package.module:Class")'
        elif plugin == "modfs":
            hint = " (modfs://s3/bucket is for fsspec: here, write s3://bucket)"
        known = f"there are {', '.join(own)}, and `modfs plugins` lists those from fsspec"
        if plugin != scheme:
            return ConfigError(f"[{scheme}] names the unknown plugin {plugin!r}{hint}: {known}")
        if self.settings(scheme):
            return UnknownSchemeError(
                f'The scheme {scheme} has options but no plugin: add a line such as plugin = "s3" '
                f"under [{scheme}], or correct its name{hint}; {known}"
            )
        return UnknownSchemeError(f"Unknown scheme {scheme!r}{hint}: {known}")

    def _refuse_misspelt_table(self, scheme: str) -> None:
        """Going on without the options that were meant could send data to the wrong store."""
        tables = self.configuration.schemes()
        if scheme not in tables and (strays := tables - self.own_schemes()):
            stray = _closest(scheme, strays, 0.75)
            if stray and stray not in self.schemes():
                raise ConfigError(
                    f"The configuration has a table [{stray}], which is no scheme: "
                    f"did you mean [{scheme}]? If it is a new scheme, give it a plugin"
                )

    def _mount(self, key: _Key, uri: str) -> Mount:
        scheme, authority = key
        backend_class = self.backend_class(scheme)
        # A lock for each store, so that one that is slow to connect holds up no other.
        with self._loading_locks.setdefault(key, threading.RLock()):
            mounts = self._mounts
            if key not in mounts:
                if key not in self._instances:
                    resolved = options.resolve(scheme, backend_class, self.settings(scheme))
                    try:
                        self._instances[key] = Instance(scheme, authority, backend_class, resolved)
                    except OSError as error:
                        explain(error, uri)
                        raise
                mounts[key] = Mount(self._instances[key], self.hooks)
            return mounts[key]


def _closest(name: str, names: Iterable[str], cutoff: float) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name, names, n=1, cutoff=cutoff)), None)


def _class_name(candidate: Any) -> str:
    if isinstance(candidate, type):
        return f"{candidate.__module__}:{candidate.__qualname__}"
    return str(getattr(candidate, "__name__", type(candidate).__name__))
