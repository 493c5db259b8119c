"""What one case works with: a folder of its own, and ways to fill and inspect it."""

from __future__ import annotations

import contextlib
import copy
import glob
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from modfs.filesystem import ModularFileSystem
from modfs.host import threads
from modfs.host.mount import Mount
from modfs.plugin import FEATURES, temporary_owner
from modfs.testing.expect import expect, expect_equal, expect_names
from modfs.testing.layers import NoRetries
from modfs.testing.workspace import Route, Workspace

Tree: TypeAlias = Mapping[str, bytes | None]
"""Bytes by relative path. An empty directory ends in `/` and has None."""


class Sandbox:
    def __init__(self, workspace: Workspace, route: Route) -> None:
        self.workspace = workspace
        self.route = route
        self.store = workspace.store
        self.fs = workspace.client(route)
        self.folder = workspace.new_folder()
        self._seeded: dict[str, bytes] = {}

    @property
    def mount(self) -> Mount:
        return self.fs.host.locate(self.store.uri).mount

    @property
    def other_fs(self) -> ModularFileSystem:
        """A second instance of the backend, standing for somebody else's program."""
        return self.workspace.client("other")

    @property
    def other_mount(self) -> Mount:
        return self.other_fs.host.locate(self.store.uri).mount

    @contextlib.contextmanager
    def without_retries(self) -> Iterator[None]:
        """For writes that are meant to fail in a way that a plugin may take for passing."""
        usual = self.fs
        with copy.copy(usual) as self.fs:
            self.fs.add_hooks(NoRetries())
            try:
                yield
            finally:
                self.fs = usual

    def has(self, need: str) -> bool:
        if need in FEATURES:
            return need in self.mount.features & self.workspace.features
        support = self.mount.support[need.removeprefix("native:")]
        return support == "native" if need.startswith("native:") else support != "missing"

    def uri(self, name: str = "") -> str:
        return self.workspace.uri(f"{self.folder}/{name}" if name else self.folder)

    def path(self, name: str = "") -> str:
        return self.fs.host.locate(self.uri(name)).path

    def glob(self, pattern: str) -> list[str]:
        authority = self.mount.authority
        head, _, rest = self.uri().partition(f"://{authority}/")
        base = f"{head}://{authority}/{glob.escape(rest)}" if rest else glob.escape(head)
        return self.fs.glob(f"{base}/{pattern}")

    def given(self, tree: Tree, *, shared: bool = False) -> None:
        """Start from `tree`. With `shared`, the case promises to end with it too."""
        key = tuple(tree.items())
        if shared and key in self.workspace.trees:
            self.folder = self.workspace.trees[key]
            return
        if self.workspace.is_seeded:
            self._seed({name: data for name, data in tree.items() if data is not None})
            self.workspace.disconnect()
        else:
            # A few at once, since a store's latency is most of the kit's running time.
            list(threads.map_ordered(self._create, tree.items(), self.mount.overlap))
        if shared:
            self.workspace.trees[key] = self.folder

    def replace_from_outside(self, name: str, data: bytes) -> None:
        if self.workspace.is_seeded:
            self._seed({name: data})
        else:
            self.other_fs.write_bytes(self.uri(name), data)

    def expect_tree(self, tree: Tree, *, temporary_files: bool = False) -> None:
        """Check that the folder holds exactly `tree`, byte for byte."""
        if self.has("list_tree"):
            expect_names(self._leaves(temporary_files), tree, "the folder")
        elif "file" not in tree:
            expect(not self.fs.exists(self.uri("file")), "'file' exists, and should not")
        for name, data in tree.items():
            if data is not None:
                expect_equal(self.fs.read_bytes(self.uri(name)), data, f"content of {name!r}")

    def _leaves(self, temporary_files: bool) -> list[str]:
        """Give the files and empty directories, from the table, which hides no leftovers."""
        prefix = self.path() + "/"
        names = [entry.path[len(prefix) :] for entry in self.mount.filesystem.list_tree(prefix)]
        if temporary_files:
            names = [name for name in names if not any(map(temporary_owner, name.split("/")))]
        parents = {name[: i + 1] for name in names for i, c in enumerate(name[:-1]) if c == "/"}
        return [name for name in names if name and name not in parents]

    def _create(self, item: tuple[str, bytes | None]) -> None:
        name, data = item
        if data is None:
            self.fs.makedirs(self.uri(name))
        else:
            self.fs.write_bytes(self.uri(name), data)

    def _seed(self, files: Mapping[str, bytes]) -> None:
        self._seeded |= {f"{self.folder}/{name}": data for name, data in files.items()}
        self.workspace.seed(dict(self._seeded))
