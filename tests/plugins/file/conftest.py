import os

import pytest

from modfs_file import staging


@pytest.fixture(params=["unnamed", "named"])
def each_staging(request, monkeypatch):
    """Both ways to stage a file: without a name, as on Linux, and with one, as on macOS and NFS."""
    if request.param == "named":
        monkeypatch.setattr(staging, "O_TMPFILE", 0)


@pytest.fixture
def umask():
    previous = os.umask(0o027)
    yield
    os.umask(previous)
