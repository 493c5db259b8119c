import io
import secrets
import sys

import pytest

from modfs.cli.app import run
from tests.cli.running import Outcome


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfdbinary, monkeypatch):
    """Run a command line in this process."""

    def invoke(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capfdbinary.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capfdbinary.readouterr()
        return Outcome(status, out, err.decode())

    return invoke


@pytest.fixture
def bucket(minio, monkeypatch):
    """The URI of a new bucket, with the environment set to reach it."""
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    return f"s3://{minio.new_bucket()}"


@pytest.fixture
def volume():
    return f"mem://cli-{secrets.token_hex(4)}"


@pytest.fixture(params=["file", "mem", "s3"])
def root(request, tmp_path):
    """An empty directory on each bundled store that can write."""
    if request.param == "file":
        (tmp_path / "store").mkdir()
        return str(tmp_path / "store")
    return request.getfixturevalue({"mem": "volume", "s3": "bucket"}[request.param])


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "config.toml").write_text(text)
        monkeypatch.setenv("MODFS_CONFIG", str(tmp_path / "config.toml"))

    return write
