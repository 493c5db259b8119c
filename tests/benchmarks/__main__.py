"""Time modfs against its peers, interleaved, on this machine. Run it while nothing else runs."""

import argparse
import compileall
import importlib.util
import shutil
import tempfile
import time
from pathlib import Path

from tests.benchmarks import reporting
from tests.benchmarks.rows import ROWS
from tests.benchmarks.stores import Stores
from tests.benchmarks.workloads import Bench

FEWEST_ROUNDS, MOST_ROUNDS = 3, 9
SECONDS_FOR_A_ROW = 7
"""A short row is the noisiest, so it goes on for more rounds until it has had this long."""
SERVERS = {"https": "minio", "http": "minio", "far": "minio", "azure": "azurite-blob"}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    keys = [row.key for row in ROWS]
    parser.add_argument("rows", nargs="*", help=f"the starts of any of: {', '.join(keys)}")
    parser.add_argument("--rounds", type=int, help="default: 3, and up to 9 for short rows")
    parser.add_argument("--ram-disk", default="/dev/shm", help="where the servers' data goes")
    parser.add_argument("--folder", help="where local files go (default: the RAM disk)")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file")
    arguments = parser.parse_args()
    if unknown := [it for it in arguments.rows if not any(key.startswith(it) for key in keys)]:
        parser.error(f"no row starts with {', '.join(unknown)}")
    arguments.rows = [row for row in ROWS if row.key.startswith(tuple(arguments.rows) or "")]
    needed = {name for row in arguments.rows for name in (row.peer, SERVERS.get(row.store))}
    programs = needed - {None, "obstore", "s3fs", "fsspec", "open"}
    if missing := sorted(name for name in programs if not shutil.which(name)):
        parser.error(f"put {', '.join(missing)} on PATH, as docs/performance.md describes")
    return arguments


def compile_modfs():
    """pip compiles what it installs, the peers' code too, but not a checkout."""
    for package in ("modfs", "modfs_file", "modfs_s3", "modfs_sftp", "modfs_azure", "modfs_cache"):
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)


def run_row(bench, store, row, rounds):
    source, tools = row.source(bench), ["modfs", row.peer]
    samples = {tool: [] for tool in tools}
    deadline = time.monotonic() + SECONDS_FOR_A_ROW
    for turn in range(rounds or MOST_ROUNDS):
        if not rounds and turn >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        for tool in tools:
            samples[tool].append(row.work(bench, store, source, tool))
        tools.reverse()
    return reporting.Result(row, samples)


def main():
    arguments = parse_arguments()
    compile_modfs()
    results = []
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder or arguments.ram_disk) as folder,
        tempfile.TemporaryDirectory(dir=arguments.ram_disk) as data,
        Stores(folder, data) as stores,
    ):
        bench = Bench(stores.disk)
        print(reporting.HEADER)
        for row in arguments.rows:
            results.append(run_row(bench, getattr(stores, row.store), row, arguments.rounds))
            print(results[-1].line(), flush=True)
    if arguments.chart:
        reporting.draw(results, arguments.chart)


main()
