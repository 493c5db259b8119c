"""A program that loses a file by never closing it does not end with status 0."""

import subprocess
import sys

import pytest

KEPT = "file = modfs.open(path, 'w'); file.write('new')\n"
DROPPED = "modfs.open(path, 'w').write('new')\n"


@pytest.fixture
def run(tmp_path):
    def run(code, *options):
        (tmp_path / "a").write_text("old")
        (tmp_path / "program.py").write_text(f"import sys, modfs\npath = 'a'\n{code}")
        command = [sys.executable, *options, "program.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert (tmp_path / "a").read_text() == "old"
        return done

    return run


@pytest.mark.parametrize(
    ("code", "status"),
    [
        (KEPT, 120),
        (DROPPED + "sys.exit(0)", 120),
        ("with modfs.open(path, 'w'): sys.exit()", 120),
        ("def rows():\n with modfs.open(path, 'w'): yield\nnext(rows())", 120),
        (KEPT + "try: sys.exit(3)\nexcept SystemExit: pass", 120),
        (KEPT + "import logging; logging.captureWarnings(True); logging.basicConfig()", 120),
        (KEPT + "import warnings; warnings.simplefilter('error')", 120),
        (KEPT + "sys.exit(3)", 3),
        (DROPPED + "1 / 0", 1),
    ],
)
def test_the_loss_shows_in_the_status_unless_that_tells_of_a_failure_already(run, code, status):
    done = run(code)
    assert (done.returncode, done.stderr.count("UnclosedWriterWarning")) == (status, 1)


@pytest.mark.parametrize(
    "code",
    [
        "import warnings; warnings.simplefilter('ignore', modfs.UnclosedWriterWarning)\n" + KEPT,
        "import warnings\nwith warnings.catch_warnings(record=True): " + DROPPED,
        KEPT + "file.abort()",
        "from modfs import gfile\nlog = gfile.GFile('log', 'w'); log.write('all'); log.flush()",
    ],
)
def test_the_status_stays_0_if_the_warning_is_filtered_or_nothing_is_lost(run, code):
    done = run(code)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_rest_of_the_shutdown_still_happens(run, tmp_path):
    others = (
        "import atexit; atexit.register(print, 'bye'); own = open('own', 'w'); own.write('x')\n"
    )
    done = run(others + KEPT)
    assert (done.returncode, done.stdout, (tmp_path / "own").read_text()) == (120, "bye\n", "x")


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_child_of_multiprocessing_tells_of_its_own_loss(run, method):
    done = run(f"""
import multiprocessing
def work(status):
    global file
    {KEPT}
    sys.exit(status)
if __name__ == "__main__":
    for status in (0, 3):
        child = multiprocessing.get_context({method!r}).Process(target=work, args=(status,))
        child.start(), child.join(), print(child.exitcode)
""")
    assert (done.returncode, done.stdout.split()) == (0, ["120", "3"])
    assert done.stderr.count("UnclosedWriterWarning") == 2


@pytest.mark.parametrize(
    ("pool", "loss", "status"),
    [
        ("multiprocessing.get_context('fork').Pool(1)", DROPPED, 120),
        ("futures.ProcessPoolExecutor(1, multiprocessing.get_context('spawn'))", KEPT, 120),
        ("futures.ProcessPoolExecutor(1, multiprocessing.get_context('fork'))", KEPT, 120),
        ("multiprocessing.get_context('fork').Pool(1)", "modfs.open(path, 'w').abort()", 0),
    ],
)
def test_a_loss_in_a_pool_shows_in_the_programs_status(
    run, tmp_path, monkeypatch, pool, loss, status
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = run(f"""
import multiprocessing
from concurrent import futures
def work(_):
    global file
    {loss}
if __name__ == "__main__":
    with {pool} as pool:
        list(pool.map(work, [0]))
""")
    assert done.returncode == status, done.stderr
    assert not list(tmp_path.glob("modfs-lost-*"))
