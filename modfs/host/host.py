"""Dispatch: from a URI to the mount that serves it."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from modfs.errors import ConfigError, InvalidURIError, PluginError, UnknownSchemeError
from modfs.host import forks
from modfs.host import uri as uris
from modfs.host.base_view import BaseView, CheckedRead
from modfs.host.instance import Instance
from modfs.host.layers import read_only
from modfs.host.loading import discovery, options
from modfs.host.loading.config import ConfigTables, Configuration, Setting
from modfs.host.loading.hooks import HookRegistry
from modfs.host.loading.validation import defined_operations, validate
from modfs.host.location import Location, explain
from modfs.host.mount import Mount
from modfs.plugin import ALL_BUCKETS, Backend, Wrapper

if TYPE_CHECKING:
    from modfs.host.layers.retry import Wait
    from modfs.host.layers.stats import CallRecord

_Key = tuple[str, str]
_LOCAL: _Key = (uris.LOCAL_SCHEME, "")
MOST_WRAPPERS = 16
_resolving: ContextVar[tuple[str, ...]] = ContextVar("modfs_resolving", default=())
"""The stacks whose parts are being looked for."""


class Host:
    """The configuration, hooks and running backends of one filesystem."""

    def __init__(
        self, config: ConfigTables | None, checked_read: CheckedRead, at_ns: int | None = None
    ) -> None:
        self._at_ns = at_ns
        self._pasts: dict[int, Host] = {}
        self._checked_read = checked_read
        """How a wrapper reads a whole file of its base."""
        self.configuration = Configuration(config)
        self.hooks = HookRegistry(read_only)
        self._added_hooks: list[object] = []
        self._record: CallRecord | None = None
        self._classes: dict[str, type[Backend]] = {}
        self._stacks: dict[str, tuple[str, str]] = {}
        """The wrapper and the base of each scheme that has turned out to be a stack."""
        self._instances: dict[_Key, Instance] = {}
        self._replaced: list[Instance] = []
        self._mounts: dict[_Key, Mount] = {}
        self._lock = threading.RLock()
        self._loading_locks: dict[Any, threading.RLock] = {}
        forks.watch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # What came from the file or the environment, secrets too, is found anew on arrival.
        state = (self.hooks.own_schemes.registered, self._added_hooks)
        return Host, (self.configuration.explicit, self._checked_read, self._at_ns), state

    def __setstate__(self, state: tuple[dict[str, type[Backend]], list[object]]) -> None:
        self.hooks.own_schemes.registered.update(state[0])
        for implementation in state[1]:
            self.add_hooks(implementation)

    def twin(self) -> Host:
        _, arguments, state = self.__reduce__()
        twin = Host(*arguments)
        twin.__setstate__(state)
        return twin

    def at(self, at_ns: int | None) -> Host:
        """Give the host that shows every store as it was then. It is closed with this one."""
        if at_ns is None or at_ns == self._at_ns:
            return self
        with self._lock:
            if at_ns not in self._pasts:
                past = self._pasts[at_ns] = self.twin()
                past._at_ns = at_ns
                if self._record is not None:
                    past._record = self._record
                    past.hooks.add(self._record)
            return self._pasts[at_ns]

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

    def locate_buckets(self, uri: uris.URILike) -> Location | None:
        """Give what a bare `scheme://` stands for, if that is a list of buckets."""
        text = uris.as_text(uri)
        scheme = text.removesuffix("://").lower()
        if not (text.endswith("://") and uris.SCHEME.fullmatch(scheme)):
            return None
        if self._at_ns is not None or "list_buckets" not in defined_operations(
            self.backend_class(scheme)
        ):
            return None
        return Location(self._mount((scheme, ALL_BUCKETS), text), "", text)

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
            for name in [name for name in self._classes if self._depends_on(name, scheme)]:
                del self._classes[name]
                self._stacks.pop(name, None)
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
        """Give a scheme's own settings, over those of its wrapper if it is a known stack."""
        others = self._claimed_schemes()
        if scheme not in self._stacks:
            # MODFS_CACHE_S3_SIZE is for cache+s3, and is no option of cache.
            is_wrapper = issubclass(self._classes.get(scheme, Backend), Wrapper)
            bases = {*others, *self.configuration.schemes()} if is_wrapper else ()
            return self.configuration.settings(scheme, {*others, *(f"{scheme}+{b}" for b in bases)})
        wrappers = self.settings(self._stacks[scheme][0]).items()
        ranked = [
            *(pair for pair in wrappers if pair[0].lower() != "plugin"),
            *self.configuration.settings(scheme, others).items(),
        ]
        return dict({pair[0].lower(): pair for pair in ranked}.values())

    def base_of(self, scheme: str) -> str | None:
        """Give the scheme that a stack names below its outermost wrapper."""
        self.backend_class(scheme)
        return self._stacks[scheme][1] if scheme in self._stacks else None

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
        found = {wait.store: wait for wait in waits if wait is not None}
        for (scheme, authority), _ in instances:  # The store that is slow is the one to name.
            if scheme in self._stacks and f"{self._stacks[scheme][1]}://{authority}" in found:
                found[f"{scheme}://{authority}"] = found[f"{self._stacks[scheme][1]}://{authority}"]
        in_the_past = (wait for past in self._pasts.copy().values() for wait in past.waits())
        return list(dict.fromkeys((*found.values(), *in_the_past)))

    def flush_caches(self) -> None:
        discovery.rescan()
        for key in list(self._instances):
            self._mount(key, f"{key[0]}://{key[1]}").filesystem.flush_caches()

    def close(self) -> None:
        """Close every backend. A later call starts new ones."""
        with self._lock:
            instances: list[Instance | Host] = [
                *self._replaced,
                *self._instances.values(),
                *self._pasts.values(),
            ]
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
        if name in self._classes or name in self.own_schemes() or name in self.schemes():
            return True
        return "+" in name and all(map(self._is_scheme, name.split("+")))

    def _is_own_scheme(self, name: str) -> bool:
        if uris.SCHEME.fullmatch(name) is None:
            return False
        own = self.own_schemes()
        return name in own or (name.rpartition("+")[2] in own and self._is_scheme(name))

    def _depends_on(self, name: str, scheme: str) -> bool:
        parts = self._stacks.get(name) or [getattr(self._classes.get(name), "default_base", None)]
        return scheme in (name, self.plugin_of(name)) or any(
            part and self._depends_on(part, scheme) for part in parts
        )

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
        if found is None and "+" in name.strip("+"):
            return self._find_stack(scheme, name)
        if found is None:
            raise self._unknown(scheme, name)
        return found

    def _find_stack(self, scheme: str, name: str) -> type[Backend]:
        if name.count("+") > MOST_WRAPPERS or scheme in _resolving.get():
            raise ConfigError(
                f"The scheme {scheme} stands on itself, or on more than {MOST_WRAPPERS} others"
            )
        own = self.own_schemes()
        cuts = [at for at, character in enumerate(name) if character == "+"]
        cut = next((at for at in reversed(cuts) if name[:at] in own), cuts[0])
        wrapper, base = name[:cut], name[cut + 1 :]
        token = _resolving.set((*_resolving.get(), scheme))
        try:
            found = self.backend_class(wrapper)
            if not issubclass(found, Wrapper) or wrapper in self._stacks:
                raise UnknownSchemeError(
                    f"Unknown scheme {name!r}: {wrapper} is no wrapper that can stand on {base}"
                )
            self.backend_class(base)
        finally:
            _resolving.reset(token)
        self._stacks[scheme] = wrapper, base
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
            if stray and not self._is_scheme(stray):
                raise ConfigError(
                    f"The configuration has a table [{stray}], which is no scheme: "
                    f"did you mean [{scheme}]? If it is a new scheme, give it a plugin"
                )

    def _mount(self, key: _Key, uri: str) -> Mount:
        backend_class = self.backend_class(key[0])
        # A lock for each store, so that one that is slow to connect holds up no other.
        with self._loading_locks.setdefault(key, threading.RLock()):
            mounts = self._mounts
            if key not in mounts:
                base_key = self._base_key(key, backend_class)
                base = base_key and self._mount(base_key, uri)
                if key not in self._instances:
                    try:
                        self._instances[key] = self._start(key, backend_class, base)
                    except OSError as error:
                        explain(error, uri)
                        raise
                elif base:
                    self._instances[key].base.attach(base)
                mounts[key] = Mount(self._instances[key], self.hooks, base, self._at_ns)
            return mounts[key]

    def _base_key(self, key: _Key, backend_class: type[Backend]) -> _Key | None:
        scheme, authority = key
        if not issubclass(backend_class, Wrapper):
            return None
        if scheme in self._stacks:
            return self._stacks[scheme][1], authority
        if backend_class.default_base is None:
            raise InvalidURIError(
                f"{scheme} stands on another scheme: write {scheme}+file:///path, "
                f"{scheme}+s3://bucket/key or the like"
            )
        return backend_class.default_base, ""

    def _start(self, key: _Key, backend_class: Any, base: Mount | None) -> Instance:
        resolved = options.resolve(key[0], backend_class, self.settings(key[0]))
        if base is None:
            return Instance(*key, backend_class, resolved)
        keeps_content = "content" in backend_class.keeps
        view = BaseView(self._checked_read, keeps_content, is_implied=key[0] not in self._stacks)
        view.attach(base)
        return Instance(*key, backend_class, resolved, view, base.secrets)


def _closest(name: str, names: Iterable[str], cutoff: float) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name, names, n=1, cutoff=cutoff)), None)


def _class_name(candidate: Any) -> str:
    if isinstance(candidate, type):
        return f"{candidate.__module__}:{candidate.__qualname__}"
    return str(getattr(candidate, "__name__", type(candidate).__name__))
