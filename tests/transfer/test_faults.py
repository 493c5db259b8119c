"""Seeded rounds of network faults and kills. `FAULT_ROUNDS=1000` runs that many in all.

After each spoiled run every file is wholly old or wholly new, and a clean rerun converges.
"""

import collections
import itertools
import os
import random
import shutil

import pytest

import modfs
from tests.support.fault_proxy import PASSING_FAULTS
from tests.transfer.world import MIB, counts, start_modfs, wait_until

ROUNDS = int(os.environ.get("FAULT_ROUNDS", 18))
SETTINGS = list(itertools.product(("direct", "s3fs"), ("up", "down", "within")))
KILL_EVERY = 3


def two_generations(dice):
    def content():
        return dice.randbytes(dice.choice([0, 40, 40, 3000, 3000, 200_000]))

    names = [f"{dice.choice(['', 'a/', 'a/b/', 'c/'])}f{number}" for number in range(24)]
    old = {name: content() for name in names[:16]}
    new = {name: content() for name in names[4:]}
    new.update((name, old[name]) for name in names[4:8])
    new.update((name, dice.randbytes(len(old[name]))) for name in names[8:12])
    if dice.random() < 0.4:
        old["big"], new["big"] = b"small", dice.randbytes(8 * MIB + dice.randint(1, 3 * MIB))
    return old, new


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_files_are_wholly_old_or_new_and_a_rerun_converges(
    world, minio, proxy, cache, short_pauses, seed, record_property
):
    dice = random.Random(seed)
    transport, direction = SETTINGS[seed // KILL_EVERY % len(SETTINGS)]
    old, new = two_generations(dice)
    source = world.tree("disk" if direction == "up" else "s3", old)
    target = world.tree("disk" if direction == "down" else "s3")
    world.configure("s3", **proxy.options, transport=transport, part_size=5 * MIB)
    world.sync(source, target)
    world.fs.rmtree(source)
    source.fill(new)
    if dice.random() < 0.3:
        shutil.rmtree(cache)

    proxy.reset()
    proxy.seed, proxy.stall_seconds = seed, 0.1
    lasting = ("403", "refuse_key") if dice.random() < 0.3 else ()
    proxy.randomize(dice.choice([0.1, 0.3]), (*PASSING_FAULTS, *lasting))
    if seed % KILL_EVERY:
        outcome = run_here(world, source, target)
        assert lasting or outcome == "finished"
    else:
        env = {**proxy.env, "MODFS_S3_TRANSPORT": transport, "MODFS_S3_PART_SIZE": str(5 * MIB)}
        world.fs.close()
        outcome = run_and_kill(dice, proxy, source, target, env)
    record_property("outcome", outcome)
    record_property("faults", dict(collections.Counter(proxy.faults())))
    proxy.heal()

    found = {name: data for name, data in target.files().items() if ".modfs-" not in name}
    assert [name for name in found if found[name] not in (old.get(name), new.get(name))] == []
    assert found.keys() >= old.keys() & new.keys()
    if old.keys() - found.keys():
        assert found.items() >= new.items(), "Something was deleted before all was copied"
    if outcome == "finished":
        assert found == new

    world.sync(source, target, delete=True)
    assert target.files() == source.files() == new
    assert counts(world.sync(source, target, delete=True)) == (0, len(new), 0, 0)


def run_here(world, source, target):
    try:
        world.sync(source, target, delete=True)
    except (modfs.TransferError, PermissionError):
        return "failed"
    return "finished"


def run_and_kill(dice, proxy, source, target, env):
    process = start_modfs("sync", source, target, "--delete", env=env)
    moment = dice.randint(2, 24)
    try:
        wait_until(lambda: len(proxy.requests) >= moment or process.poll() is not None)
    finally:
        process.kill()
        process.communicate()
    # A request that was on its way may still land.
    wait_until(lambda: not proxy._sockets)
    return {0: "finished", 1: "failed", -9: "killed"}[process.returncode]
