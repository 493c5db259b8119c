"""The examples of each page run, in order, as one program."""

import re
import subprocess
import sys
from os import environ
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["library.md", "training.md"])
def test_the_examples_run(page, minio, tmp_path):
    manual = (DOCS / page).read_text()
    examples = re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    assert examples
    program = "\n".join(examples).replace("://bucket", f"://{minio.new_bucket()}")
    run = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env={**environ, **minio.env},
        capture_output=True,
        text=True,
    )
    assert (run.stderr, run.returncode) == ("", 0)
