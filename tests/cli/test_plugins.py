import errno
import os
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import pytest

from modfs.plugin import Backend, Entry, Secret
from modfs.testing import live
from tests.cli.running import contents, fill


class ForgetfulBackend(Backend):
    """Reads give zeros in place of what was written."""

    api = (1, 0)
    sizes: ClassVar = {}

    def __init__(self, authority, colour: str = "red", size: int = 3, key: Secret | None = None):
        pass

    def stat(self, path):
        if path not in self.sizes:
            raise FileNotFoundError(errno.ENOENT, "No such file")
        return Entry(path, self.sizes[path])

    def read(self, path, offset, length):
        return bytes(self.stat(path).size)[offset:][:length]

    def list_tree(self, prefix):
        return [self.stat(path) for path in self.sizes if path.startswith(prefix)]

    def write(self, path, source, options):
        self.sizes[path] = len(source.read())

    def delete(self, path):
        self.sizes.pop(path, None)


@pytest.fixture(autouse=True)
def named_schemes(configure):
    configure(f"""
        [demo]
        plugin = "{__name__}:ForgetfulBackend"
        key = "hunter2"
        [broken]
        plugin = "no_such_module:Backend"
    """)


@pytest.fixture
def few_cases(monkeypatch):
    """The kit's own tests run every case."""
    monkeypatch.setattr(live, "CASES", live.CASES[::12])


def test_the_list_gives_distribution_version_and_load_error(cli):
    outcome = cli("plugins")
    rows = {line.split()[0]: line for line in outcome.lines if line}
    assert outcome.status == 0
    assert rows["s3"].split() == ["s3", "modfs", version("modfs"), "plugin", "ok"]
    assert "no_such_module" in rows["broken"]
    assert "zip" in outcome.out.decode().split()


def test_the_list_as_json_has_a_line_for_each_scheme(cli):
    records = {record["scheme"]: record for record in cli("plugins", "--json").records}
    assert (records["file"]["distribution"], records["file"]["error"]) == ("modfs", None)
    assert "no_such_module" in records["broken"]["error"]


def test_a_scheme_shows_operations_guarantees_and_where_options_came_from(cli, monkeypatch):
    monkeypatch.setenv("MODFS_DEMO_COLOUR", "blue")
    outcome = cli("plugins", "demo")
    rows = {words[0]: words[1:] for words in map(str.split, outcome.lines) if words}
    assert [rows[name] for name in ("read", "list_dir", "make_link")] == [
        ["native"],
        ["derived"],
        ["missing"],
    ]
    assert rows["sync_is_durable"][0] == "no:"
    assert rows["colour"][:3] == ["blue", "MODFS_DEMO_COLOUR", "red"]
    assert rows["size"][:2] == ["3", "default"]
    assert rows["key"][:2] == ["***", os.environ["MODFS_CONFIG"]]
    assert b"hunter2" not in outcome.out


@pytest.mark.parametrize("arguments", [["demo", "--json"], ["--json", "DEMO://"]])
def test_a_scheme_as_json_is_one_object(cli, arguments):
    outcome = cli("plugins", *arguments)
    [record] = outcome.records
    assert (record["scheme"], record["operations"]["write"]) == ("demo", "native")
    assert {option["name"]: option["value"] for option in record["options"]}["key"] == "***"
    assert b"hunter2" not in outcome.out


def test_a_broken_or_unknown_scheme_fails_with_its_cause(cli):
    assert "no_such_module" in cli("plugins", "broken").only_message()
    assert "Unknown scheme" in cli("plugins", "nosuch").only_message()


def test_check_passes_a_sound_store_and_leaves_only_what_was_there(cli, volume, few_cases):
    fill(volume, {"mine": b"data"})
    outcome = cli("plugins", "check", volume, "--json")
    *cases, counts = outcome.records
    assert (outcome.status, counts["failed"]) == (0, 0)
    assert 0 < counts["passed"] == sum(case["status"] == "passed" for case in cases)
    assert (cli("ls", volume).lines, contents(volume)) == (["mine"], {"mine": b"data"})


def test_check_names_the_cases_that_a_faulty_plugin_fails(cli, few_cases):
    outcome = cli("plugins", "check", "demo://store")
    assert outcome.status == 1
    statuses = [line.split()[0] for line in outcome.lines]
    assert set(statuses) - {"advised"} == {"failed"}
    assert f" {statuses.count('failed')} failed" in outcome.err


def test_check_hands_the_server_on_and_prints_advice(cli, monkeypatch):
    def check_uri(fs, uri, on_result, server):
        on_result(live.Result("a case", "advised", server))

    monkeypatch.setattr(live, "check_uri", check_uri)
    outcome = cli("plugins", "check", "demo://store", "--server", "127.0.0.1:9")
    assert (outcome.status, outcome.lines) == (0, ["advised  a case: 127.0.0.1:9"])


def test_new_writes_a_project_once_and_says_what_comes_next(cli):
    outcome = cli("plugins", "new", "my-store")
    assert "modfs-my-store/pyproject.toml" in outcome.lines
    assert "pip install -e './modfs-my-store[test]'" in outcome.err
    Path("modfs-my-store/pyproject.toml").write_text("mine")
    assert "not empty" in cli("plugins", "new", "my-store").only_message()
    assert Path("modfs-my-store/pyproject.toml").read_text() == "mine"


def test_new_refuses_a_name_that_cannot_be_a_scheme(cli):
    assert "cannot name a scheme" in cli("plugins", "new", "../up").only_message()
    assert os.listdir() == ["config.toml"]
