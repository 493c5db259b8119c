import contextlib

import pytest

from modfs import ModularFileSystem
from modfs_s3 import S3Backend
from tests.support.fault_proxy import FaultProxy
from tests.support.s3_servers import running_minio

PART = 5 * 2**20


@pytest.fixture(params=["direct", "s3fs"])
def transport(request):
    return request.param


@pytest.fixture(scope="session")
def secure_minio():
    """Speaks only HTTPS, lives in one region, and can encrypt."""
    key = {"MINIO_KMS_SECRET_KEY": "test-key:" + "A" * 43 + "="}
    with running_minio(tls=True, region="eu-west-2", env=key) as server:
        yield server


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def root(bucket):
    return f"s3://{bucket}"


@pytest.fixture
def proxy(minio):
    with FaultProxy(minio, stall_seconds=60) as proxy:
        yield proxy


@pytest.fixture
def connect(transport):
    """A function from S3 options to a filesystem."""
    with contextlib.ExitStack() as stack:

        def new_filesystem(options, **more):
            options = {"transport": transport, "part_size": PART, **options, **more}
            given = {name: value for name, value in options.items() if value is not None}
            return stack.enter_context(ModularFileSystem({"s3": given}))

        yield new_filesystem


@pytest.fixture
def fs(connect, proxy):
    return connect(proxy.options)


@pytest.fixture
def backend(bucket, proxy, transport):
    """The plugin alone, with no host to retry for it."""
    with contextlib.closing(S3Backend(bucket, **proxy.options, transport=transport)) as backend:
        yield backend
