"""The examples in the plugin reference and on the kit's page do what the pages say."""

import types
import zipfile
from pathlib import Path

import pytest

from modfs import ModularFileSystem, UnsupportedOperationError
from modfs.plugin import FEATURES, OPERATIONS
from modfs.testing.cases import CASES
from tests.support import api_page
from tests.testing.test_installed_plugins import FENCE
from tests.testing.toys import Rich, new_uri

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    module = types.ModuleType("examples")
    for language, _, code in FENCE.findall((DOCS / page).read_text()):
        if language == "python":
            exec(code, vars(module))
    return module


def test_the_example_layer_lets_nothing_be_removed():
    uri = new_uri().replace("toy", "archive")
    with ModularFileSystem() as fs:
        fs.register("archive", Rich)
        fs.add_hooks(examples("plugin-reference.md"))
        fs.write_bytes(f"{uri}/d/a", b"kept")
        for call, arguments in [
            (fs.remove, [f"{uri}/d/a"]),
            (fs.rmtree, [f"{uri}/d"]),
            (fs.rename, [f"{uri}/d/a", f"{uri}/b"]),
        ]:
            with pytest.raises(UnsupportedOperationError):
                call(*arguments)
        assert fs.read_bytes(f"{uri}/d/a") == b"kept"


def test_the_example_seed_writes_an_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples("conformance.md").seed({"d/a": b"bytes"})
    with zipfile.ZipFile("test.zip") as archive:
        assert archive.read("d/a") == b"bytes"


def test_the_pages_name_every_operation_feature_and_topic():
    reference = (DOCS / "plugin-reference.md").read_text()
    assert [name for name in (*OPERATIONS, *FEATURES) if f"`{name}`" not in reference] == []
    page = (DOCS / "conformance.md").read_text()
    assert [case.name for case in CASES if f"`{case.name.split('.')[0]}`" not in page] == []


def test_the_api_page_is_current_and_explains_every_field():
    page = api_page.PAGE.read_text()
    assert page == api_page.text(), "run: python -m tests.support.api_page"
    assert [line for line in page.splitlines() if line.endswith("|  |")] == []
