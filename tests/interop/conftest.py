import contextlib
import uuid

import pytest

import modfs
from modfs.filesystem import default_filesystem
from modfs.interop.fsspec_adapter import ModfsFileSystem


@contextlib.contextmanager
def configured_default(config):
    with modfs.ModularFileSystem(config) as filesystem, pytest.MonkeyPatch.context() as patch:
        patch.setattr(default_filesystem(), "host", filesystem.host)
        yield filesystem


@pytest.fixture(scope="module")
def default(minio):
    """Make the default instance reach MinIO."""
    with configured_default({"s3": minio.options}) as filesystem:
        yield filesystem
    ModfsFileSystem.clear_instance_cache()


@pytest.fixture(scope="session")
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def on_s3(default, bucket):
    """The URI of a new, empty directory on MinIO."""
    uri = f"s3://{bucket}/{uuid.uuid4().hex}"
    default.makedirs(uri)
    return uri


@pytest.fixture
def on_disk(default, tmp_path):
    (tmp_path / "root").mkdir()
    return str(tmp_path / "root")


@pytest.fixture(params=["on_disk", "on_s3"])
def root(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name(root):
    """`root` as the fsspec adapter names it."""
    return root.replace("://", "/") if "://" in root else f"file{root}"


@pytest.fixture
def url(name):
    return f"modfs://{name}"


@pytest.fixture
def fs(default):
    return ModfsFileSystem()


@pytest.fixture
def refused(default, minio, bucket):
    """The URI of a directory on which every request is refused."""
    options = {**minio.options, "plugin": "s3", "secret_access_key": "not-the-secret"}
    with configured_default({"refused": options}):
        yield f"refused://{bucket}/folder"
