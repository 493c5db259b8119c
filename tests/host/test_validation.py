import pytest

import modfs
from modfs.plugin import Backend, Entry
from tests.host.backends import DictBackend, filesystem_with


async def stat_later(self, path):
    return Entry(path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"api": None}, "api = (1, 1)"),
        ({"api": "1.0"}, "api = (1, 1)"),
        ({"api": (2, 0)}, "upgrade modfs"),
        ({"api": (0, 9)}, "upgrade the plugin"),
        ({"stat": None}, "lacks stat(self, path)"),
        ({"read": None}, "lacks a way to read"),
        ({"read": lambda self, path: b""}, "read(self, path, offset, length)"),
        ({"read": lambda self, path, length, offset: b""}, "out of order"),
        ({"stat": stat_later}, "async def"),
        ({"list_tree": None, "listtree": lambda self, prefix: []}, "did you mean list_tree"),
        ({"open_writer": lambda self, path, options: 1}, "open_writer needs write_chunk"),
        ({"features": {"atomic_rename"}}, "atomic_rename needs rename"),
        ({"features": {"atomic_writes"}}, "did you mean atomic_write"),
        ({"features": "atomic_write"}, "must be a set"),
        ({"features": {"real_directories"}}, "needs mkdir and rmdir"),
        ({"write": lambda self, path, source, options: (yield)}, "write must not use yield"),
        ({"__init__": lambda self, folder="data": None}, "__init__(self, authority, folder)"),
        ({"max_concurrency": 0}, "max_concurrency"),
        ({"__init__": lambda self: None}, "__init__(self, authority)"),
        ({"__init__": lambda self, authority, retries=1: None}, "option retries"),
    ],
)
def test_a_faulty_class_is_refused_with_the_cure(changes, words):
    with pytest.raises(modfs.PluginError) as caught:
        filesystem_with(type("Faulty", (DictBackend,), changes))
    assert words in str(caught.value)


def test_all_problems_come_in_one_message():
    class Hopeless(Backend):
        features = frozenset({"atomic_write"})
        stat = stat_later

        def raed(self, path, offset, length):
            return b""

    with pytest.raises(modfs.PluginError) as caught:
        filesystem_with(Hopeless)
    for words in ("api", "way to read", "async def", "did you mean read", "atomic_write needs"):
        assert words in str(caught.value)


def test_a_newer_minor_version_loads_with_what_this_host_knows():
    class Newer(DictBackend):
        api = (1, 7)
        features = frozenset({"atomic_write", "time_travel"})

        def renames(self):
            return []

    fs = filesystem_with(Newer)
    fs.write_bytes("demo://v/a", b"x")
    assert fs.read_bytes("demo://v/a") == b"x"
    assert fs.capabilities("demo://v").features == {"atomic_write"}


def test_helpers_other_parameter_names_and_static_methods_are_welcome():
    class Homely(DictBackend):
        def connect(self):
            return self

        def read(self, key, start, count, verbose=False):
            return super().read(key, start, count)

        @staticmethod
        def folds_names(prefix):
            return False

    assert filesystem_with(Homely).capabilities("demo://v").operations["folds_names"] == "native"


def test_slots_are_native_derived_or_missing():
    operations = filesystem_with(DictBackend).capabilities("demo://v").operations
    assert [operations[name] for name in ("read", "list_dir", "make_link")] == [
        "native",
        "derived",
        "missing",
    ]


@pytest.mark.parametrize(
    ("changes", "call"),
    [
        ({"read": lambda self, path, offset, length: b"a"}, "read_bytes"),
        ({"read": lambda self, path, offset, length: b"abcd"}, "read_bytes"),
        ({"read": lambda self, path, offset, length: "abc"}, "read_bytes"),
        ({"stat": lambda self, path: {"size": 3}}, "stat"),
        ({"stat": lambda self, path: Entry(path)}, "read_bytes"),
        ({"stat": lambda self, path: Entry(path, size="3")}, "stat"),
        ({"stat": lambda self, path: Entry(path, 3, mtime_ns=1.7e9)}, "stat"),
        ({"list_tree": lambda self, prefix: [Entry(prefix + "x", 3, 1.7e9)]}, "listdir"),
        ({"stat": lambda self, path: 1 / 0}, "exists"),
        ({"list_tree": lambda self, prefix: [Entry("elsewhere/x")]}, "listdir"),
        ({"list_tree": lambda self, prefix: [prefix + "x"]}, "listdir"),
    ],
)
def test_a_wrong_answer_is_the_plugins_error_and_never_a_result(changes, call):
    fs = filesystem_with(type("Wrong", (DictBackend,), changes))
    backend = fs.host.locate("demo://v").mount.backend
    backend.files["a"], backend.versions["a"] = b"abc", "1"
    with pytest.raises(modfs.PluginError, match="demo plugin"):
        getattr(fs, call)("demo://v/a")


def test_a_real_directory_cannot_list_a_way_out_of_itself():
    class Escaping(DictBackend):
        features = frozenset({"real_directories"})
        write = None

        def list_dir(self, prefix):
            return [Entry(prefix + "..", is_dir=True)]

    with pytest.raises(modfs.PluginError, match="not below"):
        filesystem_with(Escaping).listdir("demo://v/a")


def test_a_write_that_leaves_part_of_its_source_unread_is_no_success():
    class Hasty(DictBackend):
        def write(self, path, source, options):
            self.files[path] = source.read(2)

    with pytest.raises(modfs.PluginError, match="only 2 of 3 bytes"):
        filesystem_with(Hasty).write_bytes("demo://v/a", b"abc")
