import sys
import textwrap

import pytest

from modfs.toolkit import retry


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that retrying would have made."""
    seconds = []
    monkeypatch.setattr(retry, "sleep", seconds.append)
    return seconds


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution of one module on the path, laid out as pip leaves it."""
    modules = []

    def install(name, source, entry_points):
        site = tmp_path / f"site-{name}"
        info = site / f"{name}-1.2.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(entry_points)
        (site / f"{name}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(site)
        modules.append(name)

    yield install
    for name in modules:
        sys.modules.pop(name, None)
