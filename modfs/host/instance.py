"""One running backend: its construction, its thread and its native operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from modfs.errors import PluginError
from modfs.host.layers.error_check import ErrorCheck
from modfs.host.layers.retry import Retrying
from modfs.host.loading.options import Resolved
from modfs.host.loading.validation import attribute_problems, defined_operations
from modfs.host.uri import unquote
from modfs.plugin import OPERATIONS, Backend, Table
from modfs.redaction import MASK, redact


class Instance:
    def __init__(
        self,
        scheme: str,
        authority: str,
        backend_class: type[Backend],
        resolved: Resolved,
        base: Any = None,
        base_secrets: Iterable[str] = (),
    ) -> None:
        self.base = base
        """For a wrapper, what it gets as `self.base`."""
        self.scheme = scheme
        self.authority = authority
        self.resolved = resolved
        # Before Python 3.12, `cached_property` holds a lock that a fork could leave locked.
        self.identity = functools.cache(self._identify)
        """Stands for the store of a plugin that has no `locate`, and gives away no secret."""
        user, _, password = authority.rpartition("@")[0].partition(":")
        is_token = redact(f"{scheme}://{authority}").startswith(f"{scheme}://{MASK}")
        typed = [text for text in (user if is_token else "", password) if text]
        self.secrets = (*resolved.secrets, *base_secrets, *typed, *map(unquote, typed))
        self.error_check = ErrorCheck(scheme, self.secrets)
        construct = self.error_check.call("its constructor", lambda: self._construct(backend_class))
        self._confine: Callable[[Table], Table] | None = None
        if backend_class.max_concurrency == 1:
            self._confine = self._own_thread()
            construct = self._confine({"construct": construct})["construct"]
        self.retrying = Retrying(resolved.host["retries"])
        self.backend: Backend = self.retrying.patience.call(construct)
        self._operations = defined_operations(self.backend)
        # Features whose operations the instance withdrew are dropped, and are no fault.
        if problems := list(attribute_problems(self.backend, OPERATIONS.keys(), newer=True)):
            raise PluginError(f"The {scheme} plugin is not valid: {'; '.join(problems)}")
        if self._confine is None and self.backend.max_concurrency == 1:
            self._confine = self._own_thread()

    @property
    def is_serial(self) -> bool:
        return self._confine is not None

    @property
    def table(self) -> Table:
        return self._confine(self._operations) if self._confine else self._operations

    def survives_fork(self) -> bool:
        """Say whether the backend goes on in this child, and if so give it a thread again."""
        if "fork_safe" not in self.backend.features or self.base is not None:
            return False
        if self._confine is not None:
            self._confine = lambda table: self._renew_thread()(table)
        return True

    def close(self) -> None:
        if "close" in self._operations:
            self.error_check.call("close", self.table["close"])()

    def helper(self, name: str) -> Callable[..., Any]:
        """Give a method that is no operation, under the same rules for threads and errors."""
        table: Table = {name: getattr(self.backend, name)}
        return self.error_check.call(name, (self._confine(table) if self._confine else table)[name])

    def _construct(self, backend_class: Any) -> Any:
        if self.base is None:
            return backend_class(self.authority, **self.resolved.options)
        wrapper = backend_class.__new__(backend_class)
        wrapper.base = self.base
        wrapper.__init__(self.authority, **self.resolved.options)
        return wrapper

    def _identify(self) -> str:
        import hashlib

        kind = type(self.backend)
        options: list[Any] = sorted(self.resolved.options.items())
        # Where a wrapper stands is for its base to say.
        authority = self.authority if self.base is None else ""
        described = repr((authority, options)).encode(errors="backslashreplace")
        rounds = 100_000 if self.resolved.secrets or "@" in authority else 1
        digest = hashlib.pbkdf2_hmac("sha256", described, b"modfs", rounds).hex()
        return f"{kind.__module__}.{kind.__qualname__}:{digest[:32]}"

    def _renew_thread(self) -> Callable[[Table], Table]:
        self._confine = self._own_thread()
        return self._confine

    def _own_thread(self) -> Callable[[Table], Table]:
        from modfs.host.layers.serial import OwnThread

        return OwnThread(f"modfs-{self.scheme}").wrap
