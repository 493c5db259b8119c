import pytest

from tests.support.cloud_emulators import running_azurite, running_gcs


@pytest.fixture(scope="session", autouse=True)
def no_cloud_lookups():
    """Should a test forget its endpoint or credentials, nothing leaves this machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", "http://127.0.0.1:9")
        patch.setenv("FETCH_RAW_TOKEN_EXPIRY", "false")
        yield


@pytest.fixture(scope="session")
def azurite():
    with running_azurite() as server:
        yield server


@pytest.fixture(scope="session")
def gcs():
    with running_gcs(faithful=True) as server:
        yield server


@pytest.fixture(scope="session")
def plain_gcs():
    with running_gcs(faithful=False) as server:
        yield server
