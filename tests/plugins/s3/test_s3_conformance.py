import dataclasses
from urllib.parse import urlsplit

import pytest

from modfs.testing import Conformance, Store
from modfs.testing.cases import CASES

MINIO_CANNOT_HOLD = {"dot", "dot-dot", "double-slash", "not-utf8"}
# Spoiling each request in turn is slow, so only the route that users take gets the faults.
RUNS = [("native", case) for case in CASES]
RUNS += [("derived", case) for case in CASES if not case.name.startswith("faults.")]


def store_on(server, transport, cannot_hold):
    options = {**server.options, "transport": transport, "part_size": 5 * 2**20}
    bucket = server.new_bucket()
    if transport == "s3fs":
        enabled = {"Status": "Enabled"}
        server.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=enabled)
    store = Store(f"s3://{bucket}/kit", config={"s3": options}, cannot_hold=cannot_hold)
    if transport == "s3fs":
        return dataclasses.replace(store, page_size=20)
    return dataclasses.replace(store, server=urlsplit(server.endpoint).netloc)


class TestDirectOverHttps(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, secure_minio):
        return store_on(secure_minio, "direct", MINIO_CANNOT_HOLD)

    @pytest.mark.parametrize(("route", "case"), RUNS, ids=lambda it: getattr(it, "name", it))
    def test_conformance(self, modfs_workspace, route, case):
        super().test_conformance(modfs_workspace, route, case)


class TestS3fs(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, minio):
        return store_on(minio, "s3fs", MINIO_CANNOT_HOLD)
