"""What only a real process shows: imports, signals, pipes, terminals and workers."""

import io
import json
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.cli.running import (
    MODFS,
    TREE,
    contents,
    fill,
    on_terminal,
    process,
    started,
    wait_until,
)
from tests.support.programs import free_port

SLOW_SYNC = [*MODFS, "sync", "src", "dst", "--bwlimit", "200K"]


def imported_by(*arguments):
    script = "import sys; from modfs.cli.app import run; run(sys.argv[1:]); print(*sys.modules)"
    return set(process(*arguments, command=[sys.executable, "-c", script]).lines[-1].split())


def is_under_way():
    return os.path.isdir("dst") and any(name.endswith(".tmp") for name in os.listdir("dst"))


@pytest.fixture
def slow_source():
    fill("src", {"large": bytes(40 * 2**20)})


def test_the_installed_command_carries_a_real_tree_to_s3_and_back(bucket):
    command = [Path(sysconfig.get_path("scripts"), "modfs")]
    shutil.copytree(Path(json.__file__).parents[1] / "email", "tree")
    tree = contents("tree")
    size = sum(map(len, tree.values()))

    def sync(*ends):
        return process("sync", *ends, "--json", command=command).records[-1]

    nothing = {
        "copied": 0,
        "updated": 0,
        "skipped": 0,
        "deleted": 0,
        "failed": 0,
        "bytes": 0,
        "bytes_reused": 0,
    }
    assert sync("tree", f"{bucket}/tree") == {**nothing, "copied": len(tree), "bytes": size}
    assert sync("tree", f"{bucket}/tree") == {**nothing, "skipped": len(tree)}
    assert sync(f"{bucket}/tree", "back")["copied"] == len(tree)
    assert contents("back") == tree
    listed = process("ls", "-r", f"{bucket}/tree", command=command).lines
    assert [name for name in listed if not name.endswith("/")] == sorted(tree)
    assert process("cp", f"{bucket}/tree/utils.py", "-").out == tree["utils.py"]


def test_a_local_ls_imports_only_what_it_uses():
    modules = imported_by("ls", ".")
    packages = {name.partition(".")[0] for name in modules}
    assert {name for name in packages if name.startswith("modfs_")} == {"modfs_file"}
    assert not packages & {"fsspec", "s3fs", "rich", "botocore", "pycurl", "sqlite3", "asyncio"}
    assert {name for name in modules if ".commands." in name} == {"modfs.cli.commands.ls"}


def test_the_help_loads_no_store_and_a_sync_in_a_log_no_rich():
    fill("src")
    assert not imported_by("--help") & {"modfs.filesystem", "modfs_file", "rich"}
    assert not imported_by("sync", "src", "dst") & {"rich", "multiprocessing", "distributed"}


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("command", ["ls -r src", "cat src/large", "sync -n src dst", "--help"])
def test_a_closed_pipe_ends_a_command_silently(command, closed_pipe):
    fill("src", {"large": bytes(2**20)})
    assert process(*command.split(), stdout=closed_pipe) == (141, b"", "")


def test_a_closed_pipe_does_not_cut_a_transfer_short(closed_pipe):
    files = {f"{number:0100}": b"x" for number in range(100)}
    fill("src", files)
    assert process("sync", "-v", "src", "dst", stdout=closed_pipe).status == 0
    assert contents("dst") == files


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")
@pytest.mark.parametrize("command", ["cat src/a.txt", "sync -q --json src dst"])
def test_output_that_cannot_be_written_is_a_failure(command):
    fill("src")
    with open("/dev/full", "wb") as full:
        message = process(*command.split(), stdout=full).only_message()
    assert "standard output: No space left" in message


@pytest.mark.parametrize(
    ("number", "options"),
    [(signal.SIGINT, []), (signal.SIGTERM, []), (signal.SIGINT, ["--processes", "2"])],
)
def test_a_signal_stops_a_transfer_and_says_what_was_done(slow_source, number, options):
    fill("dst", {"large": b"old"})
    with started([*SLOW_SYNC, "--json", *options]) as child:
        wait_until(is_under_way, child)
        os.killpg(child.pid, number)
        out, err = child.communicate(timeout=10)
    assert child.returncode == 128 + number
    assert re.fullmatch(rb"modfs: interrupted\. 0 files copied .* to finish\n", err)
    assert json.loads(out.splitlines()[-1])["copied"] == 0
    assert contents("dst") == {"large": b"old"}


@pytest.mark.parametrize("command", ["ls s3://bucket", "sync s3://bucket dst"])
def test_ctrl_c_does_not_wait_for_a_silent_server(command):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        environment = {
            **os.environ,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up",
        }
        with started([*MODFS, *command.split()], env=environment) as child, silent.accept()[0]:
            child.send_signal(signal.SIGINT)
            _, err = child.communicate(timeout=5)
    assert (child.returncode, err.count(b"\n")) == (130, 1)


def test_ctrl_c_while_reading_standard_input_keeps_the_old_file():
    fill("dst", {"f": b"old"})
    with started([*MODFS, "cp", "-", "dst/f"], stdin=subprocess.PIPE) as child:
        child.stdin.write(bytes(2**20))
        child.stdin.flush()
        child.send_signal(signal.SIGINT)
        # Ctrl-C ends the writer of the pipe too, which looks like the end of the data.
        _, err = child.communicate(timeout=10)
    assert (child.returncode, err.count(b"\n")) == (130, 1), err
    assert (os.listdir("dst"), contents("dst")) == (["f"], {"f": b"old"})


def test_a_terminal_gets_one_line_of_progress_below_the_other_lines(slow_source):
    fill("src", {"[bold]\x1b]0;title\x07": b"x"})
    with on_terminal([*SLOW_SYNC, "--verbose"], columns=80) as terminal:
        terminal.wait_for(" left")
        terminal.wait_for("title")
        terminal.type("\x03")
        assert terminal.finish() == 130
    text = re.sub(r"\x1b\[[0-9;]*[mK]", "", terminal.shown.decode())
    *_, last = lines = [line.rpartition("\r")[2] for line in text.split("\r\n")[:-1]]
    drawings = [part for part in re.split("[\r\n]", text) if " left" in part]
    assert re.search(r"\d+%  .*/40\.0 MiB  \d/2 files  .*B/s  .* left", drawings[-1])
    assert max(len(drawing.replace("^C", "")) for drawing in drawings) < 80
    assert "\x1b" not in text
    assert any(line.startswith(r"copy $'src/[bold]\x1b]0;title\x07' -> ") for line in lines)
    assert not any(" left" in line for line in lines)
    assert last.startswith("modfs: interrupted. 1 file copied")


def test_worker_processes_move_the_bytes(bucket):
    fill("src")
    outcome = process("sync", "src", bucket, "--processes", "2", "--stats")
    assert (outcome.status, contents(bucket)) == (0, TREE), outcome.err
    assert not re.search(r"^s3 +write ", outcome.err, re.MULTILINE)


def test_workers_end_when_modfs_is_killed(slow_source):
    with started([*SLOW_SYNC, "--processes", "1"]) as child:
        wait_until(is_under_way, child)
        child.kill()
        # The pipes close only when every process that inherited them has ended.
        child.communicate(timeout=10)
    assert contents("dst") == {}


def test_a_dask_cluster_moves_the_bytes_and_its_warnings_stay_unprinted(cli, monkeypatch):
    from distributed import Client, LocalCluster

    def warn_and_get_executor(client, get_executor=Client.get_executor, **settings):
        logging.getLogger("distributed.client").warning("Couldn't gather 1 keys")
        return get_executor(client, **settings)

    log = io.StringIO()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [logging.StreamHandler(log)])
    monkeypatch.setattr(Client, "get_executor", warn_and_get_executor)

    fill("src")
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **settings) as cluster:
        command = ["sync", "src", "dst", "--dask", cluster.scheduler_address]
        assert "has no workers" in cli(*command).only_message()
        cluster.scale(1)
        cluster.wait_for_workers(1)
        assert (cli(*command).status, contents("dst")) == (0, TREE)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    assert "gather" not in log.getvalue()


def test_a_scheduler_that_is_down_or_misspelt_gets_one_line(cli, monkeypatch):
    monkeypatch.setattr("modfs.cli.executors.SCHEDULER_TIMEOUT_SECONDS", 0.2)
    fill("src")
    address = f"tcp://127.0.0.1:{free_port()}"
    assert f"{address}: No Dask" in cli("sync", "src", "dst", "--dask", address).only_message()
    assert "Write it like" in cli("sync", "src", "dst", "--dask", "x://127.0.0.1").only_message()
    assert "empty" in cli("sync", "src", "dst", "--dask", "").only_message(status=2)
