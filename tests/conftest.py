"""Every test runs cut off from the user's own configuration, cache and cloud credentials."""

import gc
import os
import signal

import pytest

pytest_plugins = [
    "pytester",
    "modfs.testing.reporting",
    "tests.support.quick",
    "tests.support.s3_servers",
    "tests.support.skips",
]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One more than the cores, since tests wait on timeouts and on servers that are starting."""
    return None if config.getoption("quick") else (os.cpu_count() or 1) + 1


def pytest_configure():
    """A shell starts a background job deaf to Ctrl-C, and its children would be too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Otherwise each full collection, and many tests ask for one, walks every test and library."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            inherited = name.startswith(("AWS_", "AZURE_", "GOOGLE_", "MODFS_", "SSH_AUTH"))
            if inherited or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        # Google's clients ask a metadata address where they run, even when they are anonymous.
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("GCSFS_NO_TELEMETRY", "true")
        patch.setenv("AWS_CONFIG_FILE", str(home / "aws-config"))
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(home / "aws-credentials"))
        # A test that forgets its endpoint meets a closed loopback port, not AWS.
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        # Lasting faults get the counted retries, except in the tests of patience itself.
        patch.setattr("modfs.toolkit.retry.PATIENCE_SECONDS", 0)
        yield
