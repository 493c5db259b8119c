"""Plugins as their authors meet them: installed with pip, and used from a shell."""

import os
import random
import re
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FENCE = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a script in a new environment with modfs's wheel, borrowing only the dependencies."""
    root = tmp_path_factory.mktemp("environment")
    venv.create(root, symlinks=True)
    borrowed = sysconfig.get_path("purelib")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
    # A plain line, so that the editable checkout's own .pth file stays out of it.
    (packages / "dependencies.pth").write_text(borrowed)
    for tool in ("pip", "pytest"):
        (root / "bin" / tool).write_text(f'#!/bin/sh\nexec python -m {tool} "$@"\n')
        (root / "bin" / tool).chmod(0o755)
    environment = {
        **{k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "PYTEST_"))},
        "PATH": f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path_factory.mktemp("home")),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads 0 as "no isolation".
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    def run(script, folder, status=0, **variables):
        command = ["bash", "-euc", script]
        env = environment | {name: str(value) for name, value in variables.items()}
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert result.returncode == status, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    run('pip install --ignore-installed "$CHECKOUT"', root, CHECKOUT=CHECKOUT)
    assert run("python -c 'import modfs; print(modfs.__file__)'", root).startswith(str(root))
    return run


def passed(pytest_output):
    return int(re.search(r"(\d+) passed", pytest_output)[1])


def test_the_sqlite_example_carries_a_tree_from_disk_to_s3(shell, minio, tmp_path):
    files = {"a.txt": b"a", "empty": b"", "d/\u00e9 #1%.bin": random.Random(0).randbytes(9 * 2**20)}
    for name, data in files.items():
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_bytes(data)
    bucket = minio.new_bucket()
    script = """
        pip install --quiet "$EXAMPLE"
        modfs sync tree sqlite://album/tree
        modfs sync sqlite://album/tree "s3://$BUCKET/tree"
    """
    shell(script, tmp_path, EXAMPLE=CHECKOUT / "plugins/example-sqlite", BUCKET=bucket, **minio.env)
    stored = {key: minio.get(bucket, key) for key in minio.keys(bucket) if not key.endswith("/")}
    assert stored == {f"tree/{name}": data for name, data in files.items()}
    assert (tmp_path / "album.sqlite").stat().st_size > 9 * 2**20


def test_the_sqlite_example_passes_its_own_tests(shell, tmp_path):
    example = CHECKOUT / "plugins/example-sqlite"
    script = 'cp -R "$EXAMPLE" example; cd example; pytest -q --basetemp=../scratch -k native'
    assert passed(shell(script, tmp_path, EXAMPLE=example)) > 104


def test_a_new_project_installs_passes_its_tests_and_follows_its_readme(shell, tmp_path):
    shell("modfs plugins new My-Store", tmp_path)
    project = tmp_path / "modfs-my-store"
    ((_, _, commands),) = FENCE.findall((project / "README.md").read_text())
    assert passed(shell(commands, project)) > 104
    stored = shell("modfs cat my-store://box/README.md", tmp_path)
    assert stored == (project / "README.md").read_text()


def test_the_tutorial_works_as_written(shell, tmp_path):
    exports, output, printed = "", "", ""
    blocks = FENCE.findall((CHECKOUT / "docs/plugin-tutorial.md").read_text())
    for language, title, text in blocks:
        if title:
            (tmp_path / title).write_text(text)
        elif language == "sh":
            output = shell(exports + text, tmp_path)
            printed += output
            exports += "".join(re.findall(r"^export .*\n", text, re.MULTILINE))
        else:
            assert (language, text) == ("text", output)
    assert passed(printed) > 104

    plugin = tmp_path / "modfs_hex.py"
    claim = '"atomic_write", "exclusive_write"'
    plugin.write_text(plugin.read_text().replace('"atomic_write"', claim))
    assert "must raise FileExistsError" in shell("pytest -qx -k exclusive", tmp_path, status=1)
