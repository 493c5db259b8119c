"""Time and peak memory of `modfs sync` on growing trees, disk to disk. Run by hand:

python tests/benchmarks/scale.py /dev/shm 10000 100000 1000000
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

FILES_PER_FOLDER = {"one folder": sys.maxsize, "many folders": 100}
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def fill(root, count, per_folder):
    for number in range(count):
        folder = f"{root}/{number // per_folder // 100}/{number // per_folder}"
        if not number % per_folder:
            os.makedirs(folder)
        os.close(os.open(f"{folder}/a-file-of-ordinary-name-{number:08}.bin", os.O_CREAT, 0o644))


def measure(scratch, source, *options):
    command = [sys.executable, "-c", "from modfs.cli import main; main()", "sync", "--quiet"]
    env = {**os.environ, "XDG_CACHE_HOME": scratch, "HOME": scratch}
    started = time.monotonic()
    process = subprocess.Popen([*command, source, f"{scratch}/target", *options], env=env)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"modfs exited with {process.returncode}")
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * RSS_UNIT / 2**20
    return f"{time.monotonic() - started:7.1f} s {cpu:7.1f} s CPU {peak:5.0f} MiB"


def count_files(root):
    total = 0
    with os.scandir(root) as children:
        for child in children:
            total += count_files(child.path) if child.is_dir() else 1
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition(" Run")[0])
    parser.add_argument("folder", help="where to make the trees")
    parser.add_argument("counts", type=int, nargs="+", help="numbers of files")
    arguments = parser.parse_args()
    for shape, per_folder in FILES_PER_FOLDER.items():
        for count in arguments.counts:
            with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
                fill(f"{scratch}/source", count, per_folder)
                os.mkdir(f"{scratch}/empty")
                for work, source, options, left in [
                    ("first copy", "source", (), count),
                    ("unchanged", "source", ("--delete",), count),
                    ("delete all", "empty", ("--delete", "--allow-empty"), 0),
                ]:
                    result = measure(scratch, f"{scratch}/{source}", *options)
                    if count_files(f"{scratch}/target") != left:
                        sys.exit(f"After '{work}' the target does not hold {left} files")
                    print(f"{shape:12} {count:9,} {work:10} {result}", flush=True)
                # Here it would take memory, which later children would count as their own peak.
                subprocess.run(["rm", "-r", f"{scratch}/source"], check=True)


if __name__ == "__main__":
    main()
