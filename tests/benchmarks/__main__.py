"""Time modfs against its peers, interleaved, on this machine. Run it while nothing else runs."""

import argparse
import compileall
import contextlib
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import relay, reporting
from tests.benchmarks.workloads import ROWS, Bench
from tests.support.programs import free_port, serving
from tests.support.s3_servers import running_minio

ROUND_TRIP_SECONDS = 0.020


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    keys = [row.key for row in ROWS]
    parser.add_argument("rows", nargs="*", help=f"the starts of any of: {', '.join(keys)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", help="where local files go (default: the temporary folder)")
    parser.add_argument("--ram-disk", default="/dev/shm", help="where MinIO's data goes")
    parser.add_argument("--no-rclone", action="store_true", help="leave out the slowest peer")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file")
    arguments = parser.parse_args()
    arguments.rows = [row for row in ROWS if row.key.startswith(tuple(arguments.rows) or "")]
    if not arguments.rows:
        parser.error("no such row")
    if missing := [
        name for name in ("minio", "s5cmd", "rclone", "rsync") if not shutil.which(name)
    ]:
        parser.error(
            f"put {', '.join(missing)} on PATH, as with "
            "`micromamba create -p DIR -c conda-forge minio-server s5cmd rclone rsync`"
        )
    return arguments


@contextlib.contextmanager
def running_bench(arguments):
    # pip compiles what it installs, the peers' code too, but not a checkout.
    for package in ("modfs", "modfs_file", "modfs_s3"):
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as folder,
        tempfile.TemporaryDirectory(dir=arguments.ram_disk) as data,
        running_minio(data) as server,
    ):
        port, target_port = free_port(), server.endpoint.rpartition(":")[2]
        env = {"PATH": os.environ["PATH"], "HOME": folder, **server.env}
        with serving([sys.executable, relay.__file__, port, target_port, ROUND_TRIP_SECONDS], port):
            yield Bench(Path(folder), server, Path(data), f"http://127.0.0.1:{port}", env)


def run_row(bench, row, arguments):
    tools = ["modfs", *(peer for peer in row.peers if peer != "rclone" or not arguments.no_rclone)]
    samples = {tool: [] for tool in tools}
    for turn in range(arguments.rounds):
        first = turn % len(tools)
        for tool in tools[first:] + tools[:first]:
            samples[tool].append(row.run(bench, tool))
    return reporting.Result(row, samples)


def main():
    arguments = parse_arguments()
    results = []
    with running_bench(arguments) as bench:
        print(reporting.HEADER)
        for row in arguments.rows:
            results.append(run_row(bench, row, arguments))
            print(results[-1].line(), flush=True)
    if arguments.chart:
        reporting.draw(results, arguments.chart)


main()
