import pytest

from modfs.testing import Conformance, Store

MINIO_CANNOT_HOLD = {"dot", "dot-dot", "double-slash", "not-utf8"}


def store_on(server, transport, cannot_hold):
    options = {**server.options, "transport": transport, "part_size": 5 * 2**20}
    bucket = server.new_bucket()
    if transport == "s3fs":
        enabled = {"Status": "Enabled"}
        server.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=enabled)
    return Store(f"s3://{bucket}/kit", config={"s3": options}, cannot_hold=cannot_hold, server=server.endpoint.split("/")[2], page_size=None if transport == "direct" else 20)


class TestDirectOverHttps(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, secure_minio):
        return store_on(secure_minio, "direct", MINIO_CANNOT_HOLD)


class TestS3fs(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, minio):
        return store_on(minio, "s3fs", MINIO_CANNOT_HOLD)
