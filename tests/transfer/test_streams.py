"""Input that gives nothing most likely comes from a program that failed, and empties no file."""

import io
import os
import subprocess
import threading

import pytest

from modfs import transfer
from tests.transfer.world import MIB, start_modfs


def from_a_stream(world, target, **options):
    transfer.copy_stream(world.fs.host, io.BytesIO(), target, **options)


def from_a_named_pipe(world, target, **options):
    os.mkfifo(pipe := world.tree("disk"))
    threading.Thread(target=lambda: open(pipe, "wb").close(), daemon=True).start()
    world.copy(pipe, target, **options)


@pytest.mark.parametrize("there", ["disk", "five"])
@pytest.mark.parametrize("copy", [from_a_stream, from_a_named_pipe])
def test_empty_input_makes_a_new_file_but_empties_one_only_if_allowed(world, copy, there):
    target = world.tree(there, {"full": b"old", "empty": b""})
    with pytest.raises(OSError, match="--allow-empty"):
        copy(world, target / "full")
    for name in ("empty", "new"):
        copy(world, target / name)
    assert target.files() == {"full": b"old", "empty": b"", "new": b""}
    copy(world, target / "full", allow_empty=True)
    assert (target / "full").read() == b""


@pytest.mark.parametrize(
    ("flags", "status", "left"), [([], 1, b"old"), (["--allow-empty"], 0, b"")]
)
def test_the_command_line_does_so_with_standard_input(world, flags, status, left):
    target = world.tree("disk", {"f": b"old"})
    process = start_modfs("cp", "-", target / "f", *flags, stdin=subprocess.PIPE)
    process.communicate("")
    assert (process.returncode, target.files()) == (status, {"f": left})


def test_a_stream_of_unknown_length_counts_its_bytes_as_they_go(world, monkeypatch):
    monkeypatch.setattr("modfs.transfer.relay._PROGRESS_SECONDS", 0)
    seen, source = [], io.BytesIO(bytes(3 * MIB))
    transfer.copy_stream(world.fs.host, source, world.tree("disk") / "f", progress=seen.append)
    assert [it.bytes_done for it in seen[:2]] == [MIB, 2 * MIB]
