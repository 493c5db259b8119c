"""Wall time, CPU time and peak memory of one whole process."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process launches each command.
LAUNCHER = """
import os, sys, time
output = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
started = time.perf_counter()
pid = os.posix_spawnp(
    sys.argv[2], sys.argv[2:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, output, 1)]
)
_, status, usage = os.wait4(pid, 0)
wall = time.perf_counter() - started
print([status, wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss])
"""


class Sample(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(command, env, output):
    os.sync()  # So that nobody pays for the dirty pages of whoever ran before.
    launcher = [sys.executable, "-I", "-S", "-c", LAUNCHER, output, *command]
    run = subprocess.run(list(map(str, launcher)), env=env, capture_output=True, text=True)
    status, wall, cpu, peak = json.loads(run.stdout or "[1, 0, 0, 0]")
    if status:
        raise RuntimeError(f"{command} failed:\n{run.stderr}")
    return Sample(wall, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))
