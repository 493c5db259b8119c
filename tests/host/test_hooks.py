"""A hook that would not do what its author meant is refused."""

import pytest

import modfs
from modfs.plugin import hookimpl
from tests.host.backends import DictBackend, filesystem_with


class Unmarked:
    def modfs_wrap_backend(self, table):
        return {}


class WrongArgument:
    @hookimpl
    def modfs_wrap_backend(self, operations):
        return {}


class Adding:
    def __init__(self, name):
        self.name = name
        self.calls = 0

    @hookimpl
    def modfs_wrap_backend(self, table):
        stat = table["stat"]

        def counted(path):
            self.calls += 1
            return stat(path)

        table[self.name] = counted


@pytest.mark.parametrize(
    ("hooks", "cure"),
    [
        (Unmarked(), "mark modfs_wrap_backend with"),
        (WrongArgument(), "operations"),
        (Adding, "an instance, not the class"),
        (Adding("stat").modfs_wrap_backend, "the module or object"),
    ],
)
def test_a_faulty_hook_is_refused_and_leaves_the_filesystem_working(hooks, cure):
    fs = filesystem_with(DictBackend)
    with pytest.raises(modfs.PluginError, match=cure):
        fs.add_hooks(hooks)
    fs.write_bytes("demo://v/a", b"x")
    assert fs.read_bytes("demo://v/a") == b"x"


def test_a_layer_with_a_misspelt_operation_is_refused():
    fs = filesystem_with(DictBackend)
    fs.add_hooks(Adding("stats"))
    with pytest.raises(modfs.PluginError, match="'stats', which is not an operation"):
        fs.exists("demo://v/a")


def test_a_layer_that_edits_its_table_is_applied_once():
    fs = filesystem_with(type("Parallel", (DictBackend,), {"max_concurrency": None}))
    fs.add_hooks(layer := Adding("stat"))
    fs.write_bytes("demo://v/a", b"x")
    fs.record_calls()  # The layers are applied anew.
    layer.calls = 0
    fs.stat("demo://v/a")
    assert layer.calls == 1
