"""A failed write changes nothing, however it fails."""

import gc
import subprocess
import sys
import threading

import pytest

import modfs
from tests.library.helpers import PART, CrashError, crashing, forked
from tests.support.programs import require
from tests.support.schemes import only

OPENERS = {
    "text": (lambda fs, uri: fs.open(uri, "w"), "new"),
    "binary": (lambda fs, uri: fs.open(uri, "wb"), b"new"),
    "writable": (lambda fs, uri: fs.open_writable(uri), b"new"),
}
each_writer = pytest.mark.parametrize(("opener", "data"), OPENERS.values(), ids=OPENERS)


@each_writer
def test_an_exception_in_the_block_changes_nothing(fs, place, opener, data):
    for uri in (place.put("old", b"old"), place / "absent"):
        with crashing(opener(fs, uri)) as file:
            file.write(data)
            file.flush()
        assert file.closed
        file.close()
    assert place.files() == {"old": b"old"}


@each_writer
def test_abort_changes_nothing(fs, place, opener, data):
    with opener(fs, place.put("a", b"old")) as file:
        file.write(data)
        file.abort()
    assert place.files() == {"a": b"old"}


@each_writer
@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_forgotten_writer_is_discarded_with_a_warning(fs, place, opener, data, in_a_cycle):
    holder = [opener(fs, place.put("a", b"old"))]
    holder[0].write(data)
    if in_a_cycle:
        holder.append(holder)
    with pytest.warns(modfs.UnclosedWriterWarning, match=place / "a") as warnings:  # noqa: PT031
        del holder
        if in_a_cycle:
            gc.collect()
    # The collection also finds what earlier tests left behind.
    assert sum(place / "a" in str(warning.message) for warning in warnings) == 1
    assert place.files() == {"a": b"old"}


def test_a_failure_after_several_parts_leaves_no_trace(fs, place):
    with crashing(fs.open(place.put("a", b"old"), "wb")) as file:
        file.write(bytes(PART + 1))
        file.flush()
    assert place.files() == {"a": b"old"}
    assert place.leftovers("a") == []


@only("disk", "minio")
@pytest.mark.parametrize("interruption", [KeyboardInterrupt(), SystemExit(1)], ids=repr)
def test_an_interruption_changes_nothing(fs, place, interruption):
    with pytest.raises(type(interruption)), fs.open(place.put("a", b"old"), "w") as file:  # noqa: PT012
        file.write("new")
        raise interruption
    assert place.files() == {"a": b"old"}


@only("disk", "minio")
def test_a_file_written_while_an_exception_is_handled_is_published(fs, place):
    try:
        raise CrashError
    except CrashError:
        with fs.open(place / "rescue", "w") as file:
            file.write("saved")
            file.close()
            assert fs.exists(place / "rescue")
    assert place.files() == {"rescue": b"saved"}


@only("disk")
@pytest.mark.parametrize(
    "ending",
    [
        "",
        "raise RuntimeError",
        "import logging; logging.basicConfig(stream=file)",
        "sys.stdout = file",
        "owner = type('Owner', (), {'__del__': lambda self, f=file: f.close()})(); 1 / 0",
        "import threading as t; t.Thread(target=lambda f=file: t.Event().wait(), daemon=1).start()",
    ],
)
def test_a_writer_left_open_at_exit_is_discarded_with_a_warning_that_shows(place, ending):
    script = f"import modfs, sys\nfile = modfs.open(sys.argv[1], 'w')\nfile.write('new')\n{ending}"
    command = [sys.executable, "-c", script, place.put("a", b"old")]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert errors.count("UnclosedWriterWarning") == 1
    assert place / "a" in errors
    assert "Exception ignored" not in errors
    assert place.files() == {"a": b"old"}


@only("disk")
@pytest.mark.parametrize("opener", ["contextlib.nullcontext(modfs)", "modfs.transaction()"])
def test_a_daemon_thread_learns_that_the_exit_discarded_its_file(place, opener):
    script = f"""
import contextlib, sys, threading, warnings, modfs
written, discarded = threading.Event(), threading.Event()
def save():
    with contextlib.suppress(OSError), {opener} as fs:
        with fs.open(sys.argv[1], "w") as file:
            file.write("new")
            written.set()
            discarded.wait()
        fs.write_text(sys.argv[2], "saved")
saver = threading.Thread(target=save, daemon=True)
saver.start()
written.wait()
warnings.showwarning = lambda *_: (discarded.set(), saver.join(), print("joined"))
"""
    command = [sys.executable, "-c", script, place.put("a", b"old"), place / "latest"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (run.stdout, run.returncode) == ("joined\n", 120)
    assert place.files() == {"a": b"old"}


@only("disk")
def test_an_exit_handler_that_closes_a_writer_publishes_it_without_a_warning(place):
    script = (
        "import atexit, sys\natexit.register(lambda: file.close())\n"
        "import modfs\nfile = modfs.open(sys.argv[1], 'w')\nfile.write('new')"
    )
    command = [sys.executable, "-c", script, place.put("a", b"old")]
    assert subprocess.run(command, capture_output=True, text=True).stderr == ""
    assert place.files() == {"a": b"new"}


@only("disk")
def test_an_exit_handler_publishes_nothing_after_a_crash(place):
    script = (
        "import atexit, sys, modfs\nfile = modfs.open(sys.argv[1], 'w')\n"
        "atexit.register(file.close)\nfile.write('half')\n1 / 0"
    )
    command = [sys.executable, "-c", script, place.put("a", b"old")]
    assert subprocess.run(command, capture_output=True).returncode == 1
    assert place.files() == {"a": b"old"}


@only("disk", "minio", "five")
@pytest.mark.parametrize("syncs", [0, 1, 3])
def test_a_kill_leaves_the_old_content_or_the_last_sync(fs, place, syncs):
    uri = place.put("a", b"old")

    def write(send):
        with fs.open(uri, "wb") as file:
            for _ in range(syncs):
                file.write(b"synced")
                file.sync()
            file.write(bytes(PART + 1))
            file.flush()
            send("written")
            threading.Event().wait()

    with forked(write) as receive:
        assert receive() == "written"
    assert place.files() == {"a": b"synced" * syncs or b"old"}


@only("disk", "minio")
def test_a_kill_among_rewrites_leaves_one_of_them_whole(fs, place):
    uri, size = place / "a", 300_000

    def rewrite(send):
        for number in range(1, 250):
            with fs.open(uri, "wb") as file:
                for _ in range(3):
                    file.write(bytes([number]) * (size // 3))
            send(number)

    for rounds in (1, 2, 5):
        with forked(rewrite) as receive:
            confirmed = [receive() for _ in range(rounds)][-1]
        data = fs.read_bytes(uri)
        assert data.count(data[0]) == len(data) == size
        assert data[0] >= confirmed


FILL_THE_DISK = """
import errno, os, sys, modfs

os.chdir(sys.argv[1])
too_much = b"x" * (2 * 2**20)  # A copy of zeros would take no space.
modfs.write_bytes("a", b"old")
modfs.write_bytes("mem://source/big", too_much)

def stream(mode):
    with modfs.open("a", mode) as file:
        for _ in range(2048):
            file.write(bytes(1024) if "b" in mode else "x" * 1024)

def ignore_the_error():
    file = modfs.open_writable("a")
    try:
        file.write(too_much)
        file.flush()
    except OSError:
        pass
    file.close()

for write in (
    lambda: modfs.write_bytes("a", too_much),
    lambda: modfs.write_bytes("new", too_much),
    lambda: stream("wb"),
    lambda: stream("w"),
    lambda: modfs.copy("mem://source/big", "a"),
    lambda: modfs.rename("mem://source/big", "a"),
    ignore_the_error,
):
    try:
        write()
    except OSError as error:
        assert os.strerror(errno.ENOSPC) in str(error), error
    else:
        sys.exit(f"no error from line {write.__code__.co_firstlineno}")
    assert (os.listdir(), modfs.read_bytes("a")) == (["a"], b"old")
assert modfs.read_bytes("mem://source/big") == too_much
modfs.write_bytes("b", bytes(900_000))  # The failed writes gave their space back.
try:
    stream("ab")
except OSError as error:
    print(errno.errorcode[error.errno], error.filename, modfs.read_bytes("a")[:3])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small disk in a namespace")
def test_a_full_disk_raises_and_changes_nothing(tmp_path):
    mount = 'mount -t tmpfs -o size=1m small "$0" && exec "$@" "$0"'
    private = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a disk in a namespace")
    run = subprocess.run(
        [*private, sys.executable, "-c", FILL_THE_DISK], capture_output=True, text=True
    )
    assert (run.stderr, run.stdout) == ("", "ENOSPC a b'old'\n")
