"""The examples of docs/library.md run, in order, as one program."""

import re
import subprocess
import sys
from os import environ
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/library.md"


def test_the_examples_run(minio, tmp_path):
    examples = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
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
