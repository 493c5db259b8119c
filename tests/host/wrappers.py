"""Small wrappers for the host's tests."""

from pathlib import Path

from modfs.plugin import Wrapper
from tests.testing.test_installed_plugins import FENCE

KEY = "5e" * 32

_tutorial = (Path(__file__).parents[2] / "docs/plugin-tutorial.md").read_text()
(_source,) = (code for _, title, code in FENCE.findall(_tutorial) if title == "modfs_sealed.py")
exec(_source)
Sealed = globals()["SealedBackend"]


class Clear(Wrapper):
    api = (1, 1)
    keeps = frozenset({"names", "content"})
    max_concurrency = None


class Reading(Clear):
    """Reads by itself, as a cache does."""

    features = frozenset({"pinned_read"})

    def open_reader(self, path):
        return self.base.open_reader(path)

    def read_at(self, reader, offset, length):
        return self.base.read_at(reader, offset, length)

    def close_reader(self, reader):
        self.base.close_reader(reader)


class Suffixed(Wrapper):
    """Has names of its own: `a` is stored as `a.x`."""

    api = (1, 1)
    keeps = frozenset({"content"})
    features = frozenset({"atomic_write", "durable_write"})

    def base_path(self, path):
        return path if path[-1:] in ("", "/") else f"{path}.x"

    def stat(self, path):
        return self.base.stat(f"{path}.x")

    def read(self, path, offset, length):
        return self.base.read(f"{path}.x", offset, length)

    def list_tree(self, prefix):
        stored = (entry for entry in self.base.list_tree(prefix) if entry.path.endswith(".x"))
        return (entry._replace(path=entry.path[:-2]) for entry in stored)

    def write(self, path, source, options):
        return self.base.write(f"{path}.x", source, options)

    def delete(self, path):
        self.base.delete(f"{path}.x")


CONFIG = {
    "sealed": {"plugin": Sealed, "key": KEY},
    "clear": {"plugin": Clear},
    "reading": {"plugin": Reading},
    "suffixed": {"plugin": Suffixed},
}
