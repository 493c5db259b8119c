"""Makes and releases fsspec instances that share nothing with other users of fsspec."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Mapping
from typing import Any

from modfs.plugin import ConfigError, PluginError

TIME_KEYS = ("mtime", "LastModified", "last_modified", "modified", "updated")
VERSION_KEYS = ("ETag", "etag")
# No promise, but when one of these differs the file is another.
_HINT_KEYS = ("created", "ino", "unique", "modify", "generation", "sha", "blob_id", "md5", "CRC")
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_SSH_MODULES = ("fsspec.implementations.sftp", "sshfs")

_live: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def create(filesystem_class: Any, options: Mapping[str, Any]) -> Any:
    refuse_ssh(filesystem_class, options)
    options = _typed(filesystem_class, options)
    private = {"skip_instance_cache": True}
    filesystem = filesystem_class(**(options | private))
    _live[id(filesystem)] = filesystem
    return filesystem


def forget_listings(filesystem: Any) -> None:
    """Empty the listing cache. Switching it off instead breaks classes that read it back."""
    filesystem.invalidate_cache()
    # The base class's `invalidate_cache` does nothing.
    filesystem.dircache.clear()
    if (wrapped := getattr(filesystem, "fs", None)) is not None and hasattr(wrapped, "dircache"):
        forget_listings(wrapped)


def fingerprint(info: Mapping[str, Any]) -> list[Any]:
    """Give all in `info` that could show a replaced file."""
    return [info.get(key) for key in ("type", "size", *TIME_KEYS, *VERSION_KEYS, *_HINT_KEYS)]


def release(filesystem: Any) -> None:
    """Close an instance's sessions now. Some finalizers would keep it alive until exit."""
    for finalizer in _finalizers(filesystem):
        finalizer()


def refuse_ssh(filesystem_class: Any, options: Mapping[str, Any]) -> None:
    is_ssh = any(cls.__module__.startswith(_SSH_MODULES) for cls in filesystem_class.__mro__)
    wraps_ssh = any(
        (name.endswith("protocol") and value in ("sftp", "ssh"))
        or (isinstance(value, str) and ("sftp://" in value or "ssh://" in value))
        for name, value in options.items()
        if not str(value).startswith("modfs://")
    )
    if is_ssh or wraps_ssh:
        raise PluginError("fsspec's SSH classes accept any host key. Use modfs's own sftp://")


def _typed(filesystem_class: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Convert text from the environment, since to fsspec `anon="false"` is true."""
    typed = dict(options)
    for name, parameter in inspect.signature(filesystem_class.__init__).parameters.items():
        value, kind = typed.get(name), _kind(parameter)
        if not isinstance(value, str) or kind is None:
            continue
        try:
            typed[name] = _BOOLEANS[value.strip().lower()] if kind is bool else kind(value)
        except (KeyError, ValueError):
            # Some options take either a flag or a word, such as `verify` and a CA bundle's path.
            if kind is not bool:
                raise ConfigError(f"The option {name} must be a number") from None
    return typed


def _kind(parameter: inspect.Parameter) -> type | None:
    for kind in (bool, int, float):
        name = kind.__name__
        spellings = (kind, kind | None, name, f"{name} | None", f"Optional[{name}]")
        if type(parameter.default) is kind or parameter.annotation in spellings:
            return kind
    return None


def _finalizers(filesystem: Any) -> list[Any]:
    registered = list(weakref.finalize._registry)  # type: ignore[attr-defined]
    return [each for each in registered if (held := each.peek()) and held[0] is filesystem]


def _disown_in_child() -> None:
    """At exit, an inherited finalizer would wait for ever on the parent's event loop."""
    for filesystem in list(_live.values()):
        for finalizer in _finalizers(filesystem):
            finalizer.detach()
    _live.clear()


os.register_at_fork(after_in_child=_disown_in_child)
