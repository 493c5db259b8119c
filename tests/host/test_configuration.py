import os
import pickle
import traceback
from pathlib import Path
from typing import Literal

import pytest

import modfs
from modfs.host import inventory
from modfs.plugin import Secret
from tests.host.backends import DictBackend, backend_of, filesystem_with

TARGET = f"{__name__}:Tunable"


class Tunable(DictBackend):
    def __init__(
        self,
        authority,
        colour: str = "red",
        count: int | None = None,
        ratio: float = 1.0,
        fast: bool = False,
        mode: Literal["a", "b"] = "a",
        home: Path | None = None,
        ports: list[int] | None = None,
        extra: dict[str, str] | None = None,
        pin: Secret | None = None,
    ):
        self.given = {name: value for name, value in locals().items() if name != "__class__"}
        super().__init__(authority)


@pytest.fixture
def config_file(tmp_path, monkeypatch):
    file = tmp_path / "config.toml"
    monkeypatch.setenv("MODFS_CONFIG", str(file))
    return file


def test_the_argument_beats_the_environment_which_beats_the_file(config_file, monkeypatch):
    config_file.write_text('[demo]\ncolour = "file"\ncount = 1\nratio = 1\n')
    monkeypatch.setenv("MODFS_DEMO_COUNT", "2")
    monkeypatch.setenv("MODFS_DEMO_RATIO", "2")
    fs = filesystem_with(Tunable, ratio=3)
    assert [backend_of(fs).given[name] for name in ("colour", "count", "ratio")] == ["file", 2, 3.0]
    sources = {o.name: o.source for o in inventory.describe_scheme(fs.host, "demo").options}
    assert sources["colour"] == str(config_file)
    assert sources["count"] == "MODFS_DEMO_COUNT"
    assert sources["ratio"] == "the config argument"
    assert sources["fast"] == "default"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("colour", "007", "007"),
        ("count", " 12 ", 12),
        ("fast", "Yes", True),
        ("fast", "0", False),
        ("mode", "B", "b"),
        ("home", "~/x", Path.home() / "x"),
        ("ports", "1, 2", [1, 2]),
        ("ports", "[1, 2]", [1, 2]),
        ("extra", '{"a": "b"}', {"a": "b"}),
    ],
)
def test_a_variable_is_converted_to_its_options_type(name, text, value, monkeypatch):
    monkeypatch.setenv(f"MODFS_DEMO_{name.upper()}", text)
    assert backend_of(filesystem_with(Tunable)).given[name] == value


def test_every_wrong_option_is_named_in_one_message():
    fs = filesystem_with(Tunable, color="x", count=True, fast="perhaps", mode="c", retries=-1)
    with pytest.raises(modfs.ConfigError) as caught:
        fs.exists("demo://v/a")
    for words in ("mean 'colour'", "whole number", "true or false", "'a' or 'b'", "at least 0"):
        assert words in str(caught.value)


def test_a_required_option_is_asked_for():
    class Needy(DictBackend):
        def __init__(self, authority, *, database: str):
            super().__init__(authority)

    with pytest.raises(modfs.ConfigError, match="needs the option database"):
        filesystem_with(Needy).exists("demo://v/a")


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf[demo]\ncolour = "blue"\n',
        b'\r\n\r\n[demo]\r\n\r\ncolour = "blue"\r\n',
        b'[demo]\rcolour = "blue"',
        b'[DEMO]\nColour = "blue"',
    ],
)
def test_a_file_is_read_as_editors_save_it(content, config_file):
    config_file.write_bytes(content)
    assert backend_of(filesystem_with(Tunable)).given["colour"] == "blue"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[demo]\n\ncolour = blue\n", "line 3"),
        (b'[demo]\ncolour = """blue', "line 2"),
        ("[demo]".encode("utf-16"), "save it as UTF-8"),
        ("[demo]".encode("utf-16-le"), "save it as UTF-8"),
        (b'colour = "blue"', "scheme's table"),
        (b"[demo]\n[Demo]\n", "twice"),
        (b"[demo]\ncount = 1\nCount = 2", "twice"),
        (None, "MODFS_CONFIG names"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, words, config_file):
    if content is not None:
        config_file.write_bytes(content)
    with pytest.raises(modfs.ConfigError, match=words) as caught:
        filesystem_with(Tunable).exists("demo://v/a")
    assert str(config_file) in str(caught.value)


def test_the_file_is_found_in_the_users_config_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "modfs").mkdir()
    (tmp_path / "modfs/config.toml").write_text('[scratch]\nplugin = "mem"\n')
    assert modfs.ModularFileSystem().isdir("scratch://v")


def test_a_named_scheme_has_its_own_options():
    fs = modfs.ModularFileSystem({"demo": {"colour": "blue"}, "other": {"plugin": "demo"}})
    fs.register("demo", Tunable)
    assert backend_of(fs, "other://v").given["colour"] == "red"
    assert "other" in fs.schemes()


def test_variables_alone_name_a_class_and_keep_to_their_own_scheme(monkeypatch):
    monkeypatch.setenv("MODFS_DEMO_EU_PLUGIN", TARGET)
    monkeypatch.setenv("MODFS_DEMO_EU_COLOUR", "blue")
    fs = filesystem_with(Tunable)
    assert backend_of(fs, "demo_eu://v").given["colour"] == "blue"
    assert backend_of(fs).given["colour"] == "red"


def test_a_table_without_a_plugin_says_what_it_lacks():
    with pytest.raises(modfs.UnknownSchemeError, match="no plugin"):
        modfs.ModularFileSystem({"backup": {"profile": "a"}}).exists("backup://b/k")


def test_secrets_show_in_no_listing_and_no_traceback():
    class Leaky(Tunable):
        def stat(self, path):
            try:
                raise KeyError(self.given["extra"]["api_token"])
            except KeyError as error:
                raise OSError(f"refused {self.given['pin']}") from error

    hidden = [os.urandom(6).hex() for _ in range(3)]
    fs = filesystem_with(Leaky, pin=hidden[0], extra={"api_token": hidden[1]})
    with pytest.raises(OSError, match="refused") as caught:
        fs.stat(f"demo://me:{hidden[2]}@v/a")
    shown = "".join(traceback.format_exception(caught.value))
    shown += repr(inventory.describe_scheme(fs.host, "demo"))
    assert [secret for secret in hidden if secret in shown] == []


def test_a_pickle_carries_only_what_was_given_explicitly(monkeypatch):
    monkeypatch.setenv("MODFS_DEMO_PIN", "from-the-environment")
    fs = filesystem_with(Tunable, colour="blue")
    backend_of(fs)
    pickled = pickle.dumps(fs)
    assert b"from-the-environment" not in pickled
    assert backend_of(pickle.loads(pickled)).given["colour"] == "blue"


def test_an_empty_path_is_not_taken_for_the_working_directory():
    with pytest.raises(modfs.ConfigError, match="home must be a path, not ''"):
        backend_of(filesystem_with(Tunable, home=""))


def test_text_never_reaches_an_option_of_a_type_that_cannot_be_made_from_it():
    class Sharded(DictBackend):
        def __init__(self, authority, hosts: tuple[str, ...] = ()):
            self.hosts = hosts

    assert backend_of(filesystem_with(Sharded, hosts=("a", "b"))).hosts == ("a", "b")
    with pytest.raises(modfs.ConfigError, match="hosts must be a Python tuple"):
        backend_of(filesystem_with(Sharded, hosts="a,b"))


@pytest.mark.parametrize("target", ["mine.py:Mine", "./mine.py:Mine"])
def test_a_plugin_named_by_its_file_gets_the_cure(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").touch()
    with pytest.raises(modfs.PluginError, match="PYTHONPATH"):
        modfs.ModularFileSystem({"demo": {"plugin": target}}).exists("demo://v/a")


def test_a_misspelt_table_stops_the_scheme_that_it_was_meant_for_and_no_other(tmp_path):
    fs = modfs.ModularFileSystem({"meme": {"read_only": True}})
    with pytest.raises(modfs.ConfigError, match=r"did you mean \[mem\]"):
        fs.write_bytes("mem://misspelt/a", b"x")
    assert fs.isdir(tmp_path)


@pytest.mark.parametrize(("plugin", "words"), [("other", "named scheme"), ("pkg.Class", "colon")])
def test_a_wrong_plugin_setting_gives_the_cure(plugin, words):
    fs = modfs.ModularFileSystem({"demo": {"plugin": plugin}, "other": {"plugin": "mem"}})
    with pytest.raises(modfs.ConfigError, match=words):
        fs.exists("demo://v/a")
