import importlib.util
import tomllib

import pytest

from modfs import InvalidURIError, ModularFileSystem
from modfs.testing.scaffold import create_project


@pytest.mark.parametrize("name", ["demo", "Demo", "x", "my-2nd-store", "class"])
def test_the_entry_point_names_a_working_backend(name, tmp_path):
    project = tmp_path / "new/project"
    written = create_project(name, project)
    assert sorted(written) == sorted(path for path in project.rglob("*") if path.is_file())
    settings = tomllib.loads((project / "pyproject.toml").read_text())
    ((scheme, target),) = settings["project"]["entry-points"]["modfs.schemes"].items()
    assert scheme == name.lower()
    package, class_name = target.split(":")
    spec = importlib.util.spec_from_file_location(package, project / package / "__init__.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with ModularFileSystem({scheme: {"folder": tmp_path / "data"}}) as fs:
        fs.register(scheme, getattr(module, class_name))
        fs.write_bytes(f"{name}://box/a", b"bytes")
        assert fs.read_bytes(f"{name}://box/a") == b"bytes"


@pytest.mark.parametrize(
    "name", ["", "1st", "a b", "a/b", "../up", "a-", "a://", 'a"', "a\n", "\u00e9", "a" * 65]
)
def test_a_name_that_cannot_be_a_scheme_writes_nothing(name, tmp_path):
    with pytest.raises(InvalidURIError, match="cannot name a scheme"):
        create_project(name, tmp_path / "project")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["s3", "File", "fsspec"])
def test_a_name_that_would_clash_with_an_installed_plugin_is_refused(name, tmp_path):
    with pytest.raises(InvalidURIError, match="is taken"):
        create_project(name, tmp_path)


def test_a_folder_that_holds_anything_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(FileExistsError, match="not empty"):
        create_project("demo", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"README.md": "mine"}
