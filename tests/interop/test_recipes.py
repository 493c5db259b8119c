"""Run each program of docs/recipes.md, and compare what it prints with what the page shows."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.s3_servers import ACCESS_KEY_ID, REGION, SECRET_ACCESS_KEY

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
RECIPES = dict(section.split("\n", 1) for section in PAGE.read_text().split("\n## ")[1:])


@pytest.fixture(scope="module")
def two_accounts(minio, moto, tmp_path_factory):
    minio.client.create_bucket(Bucket="my-bucket")
    moto.client.create_bucket(Bucket="my-backup")
    config = tmp_path_factory.mktemp("aws") / "config"
    keys = f"aws_access_key_id = {ACCESS_KEY_ID}\naws_secret_access_key = {SECRET_ACCESS_KEY}\n"
    config.write_text(f"[default]\n{keys}[profile backup]\n{keys}")
    return {
        **os.environ,
        "AWS_CONFIG_FILE": str(config),
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ENDPOINT_URL": minio.endpoint,
        "MODFS_BACKUP_ENDPOINT_URL": moto.endpoint,
    }


def runs():
    """PyTorch is too large to be a dependency of the tests, so it is used where it is found."""
    for title, text in RECIPES.items():
        if "import torch" not in text:
            yield title, []
        elif importlib.util.find_spec("torch"):
            yield from ((title, [start]) for start in ("fork", "spawn"))


@pytest.mark.parametrize(("title", "arguments"), [*runs()], ids=str)
def test_a_recipe_prints_what_the_page_shows(title, arguments, two_accounts, tmp_path):
    (_, program), (_, output) = re.findall(r"```(python|text)\n(.*?)```", RECIPES[title], re.DOTALL)
    (tmp_path / "recipe.py").write_text(program)
    result = subprocess.run(
        [sys.executable, "recipe.py", *arguments],
        cwd=tmp_path,
        env=two_accounts,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (0, output), result.stderr
