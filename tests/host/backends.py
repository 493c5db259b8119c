"""Small plugins for the host's tests."""

import itertools

import modfs
from modfs.plugin import Backend, Entry


class DictBackend(Backend):
    """The five methods, over a dict."""

    api = (1, 0)
    features = frozenset({"atomic_write", "durable_write"})

    def __init__(self, authority):
        self.files = {}
        self.versions = {}
        self._counter = itertools.count()

    def stat(self, path):
        if path not in self.files:
            raise FileNotFoundError(path)
        return Entry(path, size=len(self.files[path]), version=self.versions[path])

    def read(self, path, offset, length):
        return self.files[path][offset:][:length]

    def list_tree(self, prefix):
        return [self.stat(path) for path in self.files if path.startswith(prefix)]

    def write(self, path, source, options):
        self.files[path] = source.read()
        self.versions[path] = str(next(self._counter))

    def delete(self, path):
        self.files.pop(path, None)


def filesystem_with(backend_class, **settings):
    fs = modfs.ModularFileSystem({"demo": settings})
    fs.register("demo", backend_class)
    return fs


def backend_of(fs, uri="demo://v"):
    return fs.host.locate(uri).mount.backend
