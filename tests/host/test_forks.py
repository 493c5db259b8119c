"""A child may be forked at any moment."""

import os
import subprocess
import sys
import threading
import time

import pytest

from modfs.host import forks

FORK_DURING_AN_IMPORT = """
import faulthandler, os, sys, threading, modfs
modfs.host.forks.IMPORT_WAIT_SECONDS = float(sys.argv[1])
sys.parent, sys.importing = os.getpid(), threading.Event()
threading.Thread(target=__import__, args=["slow"], daemon=True).start()
sys.importing.wait()
if not os.fork():
    faulthandler.dump_traceback_later(20, exit=True)
    import slow
    print("by the parent" if slow.loader == sys.parent else "anew", flush=True)
    os._exit(0)
os.wait()
"""
SLOW = """
import os, sys, time
sys.importing.set()
time.sleep(0.5 if os.getpid() == sys.parent else 0)
loader = os.getpid()
"""


@pytest.mark.parametrize(("patience", "imported"), [("20", "by the parent"), ("0", "anew")])
def test_a_module_that_another_thread_is_importing_works_in_the_child(tmp_path, patience, imported):
    (tmp_path / "slow.py").write_text(SLOW)
    command = [sys.executable, "-c", FORK_DURING_AN_IMPORT, patience]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == imported


def test_a_fork_waits_until_no_thread_is_in_a_section_even_if_they_wait_for_each_other():
    library_lock, inside = threading.Lock(), threading.Event()

    def enter_late():
        time.sleep(0.2)
        with forks.no_fork():
            pass

    def work():
        with forks.no_fork(), forks.no_fork(), library_lock:
            inside.set()
            other = threading.Thread(target=enter_late)
            other.start()
            other.join()

    threading.Thread(target=work, daemon=True).start()
    inside.wait()
    with forks.no_fork():
        if not (child := os.fork()):
            os._exit(library_lock.locked())
    assert os.waitpid(child, 0)[1] == 0
