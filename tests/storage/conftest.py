from tests.transfer.conftest import cache, world  # noqa: F401
