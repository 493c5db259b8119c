"""A full disk, a kill, and folders that a user other than root may not read or write."""

import errno
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import modfs
from tests.transfer.world import CHECKOUT, MIB, failed_names, noise, start_modfs, wait_until

NOBODY = 65534
# The interpreter's own files may be closed to other users, so a first sync imports all it needs.
AS_A_USER = f"""
import json, os, sys, tempfile, modfs
with tempfile.TemporaryDirectory() as scratch:
    os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = scratch
    for number in range(20):
        modfs.write_bytes(f"{{scratch}}/{{number // 19}}/{{number}}", b"")
    modfs.sync(f"{{scratch}}/0", f"{{scratch}}/1", delete=True)
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = os.getcwd()
if not os.getuid():
    os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
try:
    report = modfs.sync("source", "target", delete=True)
except modfs.TransferError as error:
    report = error.report
print(json.dumps([failure.uri for failure in report.failures]))
"""


@pytest.fixture
def home(world):
    folder = Path(tempfile.mkdtemp())
    yield world.tree_at(str(folder))
    subprocess.run(["chmod", "-R", "u+rwx", folder], check=True)
    shutil.rmtree(folder)


def sync_as_a_user(home):
    if not os.getuid():
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
    env = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    return json.loads(subprocess.check_output([sys.executable, "-c", AS_A_USER], cwd=home, env=env))


def test_an_unreadable_folder_fails_by_name_and_nothing_is_deleted(home):
    (home / "source").fill({"closed/f": b"1", "open/f": b"2", "secret": b"3"})
    target = (home / "target").fill({"closed/f": b"1", "extra": b"4"})
    os.chmod(home / "source/closed", 0)
    os.chmod(home / "source/secret", 0)
    assert sorted(sync_as_a_user(home)) == ["source/closed/", "source/secret"]
    assert target.files() == {"closed/f": b"1", "extra": b"4", "open/f": b"2"}


def test_a_read_only_directory_is_mirrored_and_kept_up_to_date(home):
    source, target = home / "source", home / "target"
    for files in ({"d/a": b"1", "gone/e/f": b"2"}, {"d/b": b"3", "d/new/c": b"4"}):
        subprocess.run(["chmod", "-Rf", "u+w", source], check=False)
        shutil.rmtree(source, ignore_errors=True)
        subprocess.run(["chmod", "-R", "a-w", source.fill(files)], check=True)
        assert sync_as_a_user(home) == []
        assert target.files() == files
        assert not any(path.stat().st_mode & 0o222 for path in target.path.glob("**/"))


@pytest.mark.parametrize("size", [MIB, 9 * MIB])
def test_a_full_disk_fails_by_name_keeps_the_old_file_and_frees_the_space(world, monkeypatch, size):
    source = world.tree("mem", {"big": noise(size), "small": b"new"})
    target = world.tree("disk", {"big": b"old", "extra": b"1"})
    real_pwrite = os.pwrite

    def pwrite(descriptor, data, offset):
        if offset >= size // 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real_pwrite(descriptor, data[: size // 2 - offset], offset)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", pwrite)
        with pytest.raises(modfs.TransferError, match="No space") as caught:
            world.sync(source, target, delete=True)
    assert failed_names(caught.value, target) == ["big"]
    assert target.files() == {"big": b"old", "small": b"new", "extra": b"1"}
    world.sync(source, target, delete=True)
    assert target.files() == source.files()


def test_a_disk_that_stays_full_ends_the_run(world):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    source = world.tree("mem", {str(number): b"x" for number in range(200)})
    world.watch().before["file", "write"] = refuse
    with pytest.raises(modfs.TransferError, match="No space") as caught:
        world.sync(source, world.tree("disk"))
    assert caught.value.report.failed == 8


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_between_disks_leaves_whole_files_and_a_rerun_converges(world, seed):
    dice = random.Random(seed)
    old, new = ({f"{n % 5}/{n}": dice.randbytes(2000) for n in range(150)} for _ in range(2))
    source, target = world.tree("disk", new), world.tree("disk", old)
    first = dice.choice(list(new))
    process = start_modfs("sync", source, target, "--bwlimit", "600K")
    try:
        wait_until(lambda: (target / first).read() == new[first])
        time.sleep(dice.random() / 100)
    finally:
        process.kill()
        process.communicate()
    found = target.files()
    assert all(found[name] in (old[name], new[name]) for name in new)
    world.sync(source, target)
    assert target.files() == new
