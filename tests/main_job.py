"""The main job, run with an installed modfs: `python -m tests.main_job ENVIRONMENT`.

It carries that Python's standard library from disk to MinIO and back.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.s3_servers import running_minio

PROGRAM = """
import importlib.resources, sys, modfs
source, store, back = sys.argv[1:]
assert modfs.__file__.startswith(sys.prefix), modfs.__file__
assert (importlib.resources.files("modfs") / "py.typed").is_file()
first = modfs.sync(source, store)
assert first.copied > 0 and modfs.sync(source, store).copied == 0
assert modfs.sync(store, back).copied == first.copied
assert modfs.listdir(store) == modfs.listdir(source)
assert modfs.read_bytes(f"{store}/os.py") == modfs.read_bytes(f"{source}/os.py")
"""


def contents(top):
    return {
        path.relative_to(top).as_posix(): (
            (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
            if path.is_file()
            else None
        )
        for path in top.rglob("*")
    }


def main(environment, scratch, server):
    os.umask(0)  # A mode that comes back from a store passes through it.
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    env |= server.env | {"XDG_CACHE_HOME": f"{scratch}/cache", "XDG_CONFIG_HOME": str(scratch)}

    def run(program, *arguments):
        command = [environment / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=scratch, env=env)

    def records(*arguments):
        return [json.loads(line) for line in run("modfs", *arguments, "--json").splitlines()]

    library = run("python", "-c", "import os; print(os.path.dirname(os.__file__))").decode().strip()
    source = scratch / "library"
    shutil.copytree(library, source, ignore=shutil.ignore_patterns("site-packages", "__pycache__"))
    expected = contents(source)
    files = sorted(name for name, content in expected.items() if content)
    store = f"s3://{server.new_bucket()}"

    for pair in ((source, f"{store}/cli"), (f"{store}/cli", scratch / "back")):
        assert records("sync", *pair)[-1]["copied"] == len(files)
        assert records("sync", *pair)[-1]["copied"] == 0
    assert contents(scratch / "back") == expected
    run("modfs", "sync", source, scratch / "beside")
    assert contents(scratch / "beside") == expected

    listed = [
        record["path"] for record in records("ls", "-r", f"{store}/cli") if not record["is_dir"]
    ]
    assert sorted(listed) == [f"{store}/cli/{name}" for name in files]
    run("modfs", "cp", f"{store}/cli/os.py", ".")
    assert (scratch / "os.py").read_bytes() == expected["os.py"][0]

    run("python", "-c", PROGRAM, source, f"{store}/python", scratch / "back-again")
    assert contents(scratch / "back-again") == expected
    version = run("python", "--version").decode().strip()
    print(f"{version}: {len(files)} files went to S3 and came back unchanged")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_minio() as minio:
        main(Path(sys.argv[1]).absolute(), Path(folder), minio)
