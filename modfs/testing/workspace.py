"""The scratch folder in a store, and the clients through which the cases reach it."""

from __future__ import annotations

import contextlib
import copy
import errno
import itertools
import secrets
from collections.abc import Hashable, Mapping
from typing import Literal, Self

from modfs.errors import UnsupportedOperationError
from modfs.filesystem import ModularFileSystem
from modfs.host.loading.config import Configuration
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.testing.layers import Withdrawal, fast_paths
from modfs.testing.proxy import FaultProxy
from modfs.testing.store import Store
from modfs.toolkit.paths import parent_prefix

Route = Literal["native", "derived"]
ROUTES: tuple[Route, ...] = ("native", "derived")


class Workspace:
    """Entering creates a new folder below the store's URI, and leaving removes it.

    `template` is only copied. With `tolerates_refusals`, the store may refuse any odd name.
    """

    def __init__(
        self, template: ModularFileSystem, store: Store, *, tolerates_refusals: bool = False
    ) -> None:
        self.store = store
        self.tolerates_refusals = tolerates_refusals
        self.name = f"modfs-check-{secrets.token_hex(8)}"
        self.trees: dict[Hashable, str] = {}
        """The folders that hold a known tree, for the next case that needs the same."""
        self._template = template
        self._clients: dict[str, ModularFileSystem] = {}
        self._proxy: FaultProxy | None = None
        self._numbers = itertools.count()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as self._cleanup:
            self._cleanup.callback(self.disconnect)
            if self.store.seed:
                # A store such as an archive does not exist until it holds something.
                self.seed({f"{self.name}/start": b""})
            root = self.client("native").host.locate(self.store.uri)
            self.scheme = root.mount.scheme
            self.operations = frozenset(root.mount.native)
            self.withdrawn = fast_paths(self.operations, root.mount.features)
            self.is_seeded = bool(self.store.seed) and root.mount.support["write"] == "missing"
            if not self.is_seeded:
                self._create(root)
            self.features = self.client("native").capabilities(self.uri(self.name)).features
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def client(self, role: Route | Literal["other"]) -> ModularFileSystem:
        """Give a filesystem with backends of its own."""
        if role not in self._clients:
            self._clients[role] = copy.copy(self._template)
            if role == "derived":
                self._clients[role].add_hooks(Withdrawal(self.scheme, self.withdrawn))
        return self._clients[role]

    def proxied(self, route: Route, retries: int) -> tuple[ModularFileSystem, FaultProxy]:
        """Give a client that finds the proxy wherever the configuration names the server."""
        server, role = self.store.server or "", f"{route} with {retries} retries"
        if self._proxy is None:
            self._proxy = self._cleanup.enter_context(FaultProxy(server))
        if role not in self._clients:
            host = self.client(route).host
            tables = {scheme: dict(table) for scheme, table in host.configuration.explicit.items()}
            mount: Mount | None = host.locate(self.store.uri).mount
            while mount is not None:
                table = tables.setdefault(mount.scheme, {})
                for name, (value, _) in host.settings(mount.scheme).items():
                    if isinstance(value, str) and server in value:
                        table[name] = value.replace(server, self._proxy.address)
                table["retries"], mount = retries, mount.base
            self._clients[role] = copy.copy(self.client(route))
            self._clients[role].host.configuration = Configuration(tables)
        return self._clients[role], self._proxy

    def disconnect(self) -> None:
        with contextlib.ExitStack() as closing:
            for client in self._clients.values():
                closing.callback(client.close)

    def new_folder(self) -> str:
        return f"{self.name}/{next(self._numbers)}"

    def uri(self, relative: str) -> str:
        spelled = self.store.quote(relative) if self.store.quote else relative
        return self._template.join(self.store.uri, spelled)

    def seed(self, files: Mapping[str, bytes]) -> None:
        assert self.store.seed is not None
        self.trees.clear()
        self.store.seed(files)

    def _create(self, root: Location) -> None:
        fs, mount, scratch = self.client("native"), root.mount, self.uri(self.name)
        if mount.support["write"] == "missing":
            raise UnsupportedOperationError(
                f"{root.shown} cannot be written, so the kit has nowhere to put its files: "
                "test a read-only plugin under pytest, with Store(seed=...)"
            )
        if fs.isfile(root.uri):
            raise root.explain(NotADirectoryError(errno.ENOTDIR, "Not a directory"))
        if "real_directories" in mount.features:
            self._create_directory(root)
        if mount.support["makedirs"] != "missing":
            try:
                fs.makedirs(scratch, exist_ok=False)
            except OSError as error:
                # A store of keys needs no marker for the folder, and may be unable to hold one.
                if error.errno != errno.EINVAL or "real_directories" in mount.features:
                    raise
        if "missing" not in (mount.support["delete"], mount.support["list_tree"]):
            self._cleanup.callback(self._remove, scratch)

    def _create_directory(self, location: Location) -> None:
        fs = self.client("native")
        if location.path and not fs.exists(location.uri):
            self._create_directory(location.at(parent_prefix(location.path)))
            fs.mkdir(location.uri)
            self._cleanup.callback(self._remove_if_empty, location.uri)

    def _remove(self, scratch: str) -> None:
        fs = self.client("native")
        if fs.exists(scratch):
            fs.rmtree(scratch)

    def _remove_if_empty(self, uri: str) -> None:
        try:
            self.client("native").rmdir(uri)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
