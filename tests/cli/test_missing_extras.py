import json
import subprocess
import sys

WITHOUT_EXTRAS = """
import sys
sys.modules.update(gcsfs=None, adlfs=None, paramiko=None)
from modfs.cli import main
main()
"""


def test_the_list_of_plugins_gives_the_line_that_installs_each_missing_extra():
    lines = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS, "plugins", "--json"])
    errors = {row["scheme"]: row["error"] for row in map(json.loads, lines.splitlines())}
    for extra in ("gs", "az", "sftp"):
        assert f"pip install 'modfs[{extra}]'" in errors[extra]
    assert errors["s3"] is None
