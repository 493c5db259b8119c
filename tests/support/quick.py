"""`pytest --quick` runs the tests that stay within this process and do not take long.

Fixtures often start a server only when asked, so a test is left out at the moment that it, or a
fixture of its, starts a program or opens a port.
"""

import sys
import threading
import traceback

import pytest

LEFT_OUT = "left out of a quick run"
_LEAVING_THE_PROCESS = {"subprocess.Popen", "os.fork", "socket.bind"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="need no server, and skip slow tests")


def pytest_configure(config):
    if config.getoption("quick"):
        sys.addaudithook(_stay_in_the_process)


def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    is_slow = marks & {"slow", "hypothesis"} or "modfs_workspace" in item.fixturenames
    if is_slow and item.config.getoption("quick"):
        pytest.skip(LEFT_OUT)


def _stay_in_the_process(event, arguments):
    """What modfs or another library starts by itself is not disturbed."""
    if event in _LEAVING_THE_PROCESS and threading.current_thread() is threading.main_thread():
        stack = traceback.walk_stack(sys._getframe(1))
        packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in stack)
        if next(name for name in packages if name not in sys.stdlib_module_names) == "tests":
            pytest.skip(LEFT_OUT)
