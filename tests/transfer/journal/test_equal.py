"""The journal vouches only for what cannot change unseen, and nothing about it costs data."""

import mmap
import random
import subprocess
import sys

import pytest

from modfs.transfer.journal.database import FILE_NAME
from tests.transfer.world import CHECKOUT, SAMPLE, counts, edit_in_secret

FORKING = """
import os, signal, sys, threading, time, modfs
source, target = sys.argv[1:]
modfs.sync(source, target)

def keep_syncing():
    while True:
        modfs.sync(source, target)

threading.Thread(target=keep_syncing, daemon=True).start()
for number in range(15):
    time.sleep(number / 1000)
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(modfs.sync(source, f"{target}-{number}").copied)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
os._exit(0)
"""


def reasons(world, source, target):
    events = []
    world.sync(source, target, on_event=events.append)
    return {event.reason.split()[0] for event in events}


@pytest.mark.parametrize("there", ["disk", "mem"])
def test_a_file_that_is_mapped_for_writing_is_looked_at_every_time(world, there):
    source, target = world.tree("disk", {"f": b"0000"}), world.tree(there)
    with open(source / "f", "r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    with mapped:
        for data in (b"1111", b"2222", b"3333"):  # Only the first store changes the file's times.
            mapped[:] = data
            for _ in range(2):
                world.sync(source, target)
                assert target.files() == {"f": data}


def test_where_nobody_can_tell_who_writes_a_fresh_file_is_not_recorded(world, monkeypatch):
    world.layer("file", is_being_written=lambda _, path: None)
    source, target = world.tree("disk", {"f": b"1"}), world.tree("mem")
    world.sync(source, target)
    assert reasons(world, source, target) == {"same"}
    monkeypatch.setattr("modfs.transfer.versions.QUIET_NS", 0)
    world.sync(source, target)
    assert reasons(world, source, target) == {"unchanged"}


def test_a_new_host_name_costs_nothing(world):
    def sync_on(host):
        world.hooks.clear()
        world.layer("file", locate=lambda plain, path: (host, plain(path)[1]))
        return reasons(world, source, target)

    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk")
    assert [sync_on(host) for host in ("first", "second")] == [{"new"}, {"unchanged"}]


@pytest.mark.parametrize("seed", range(8))
def test_flipped_bytes_in_the_journal_hide_no_edit(world, cache, seed):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    world.sync(source, target)
    dice, data = random.Random(seed), bytearray((cache / FILE_NAME).read_bytes())
    for offset in dice.sample([at for at, byte in enumerate(data) if byte], 10):
        data[offset] ^= 1 << dice.randrange(8)
    (cache / FILE_NAME).write_bytes(data)
    edit_in_secret(source / "a.txt", b"ALPHA")
    assert counts(world.sync(source, target)) == (1, 3, 0, 0)
    assert target.files() == source.files()


def test_a_child_forked_while_the_journal_is_in_use_can_sync(world):
    command = [sys.executable, "-c", FORKING, world.tree("disk", SAMPLE), world.tree("disk")]
    subprocess.run(command, cwd=CHECKOUT, check=True, timeout=120)
