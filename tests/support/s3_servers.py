"""MinIO and moto on loopback, as session fixtures and as context managers.

MinIO checks signatures, checksums and limits. moto holds the keys that MinIO cannot.
"""

import contextlib
import functools
import secrets
import shutil
import ssl
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

from tests.support.programs import free_port, require, serving

ACCESS_KEY_ID = "modfs-test-key"
SECRET_ACCESS_KEY = "modfs-test-secret-0123456789"
REGION = "us-east-1"


class S3Server:
    """How to reach a running server."""

    def __init__(self, endpoint, region=REGION, ca_bundle=None):
        self.endpoint = endpoint
        self.region = region
        self.ca_bundle = ca_bundle

    @property
    def options(self):
        """The S3 plugin's options."""
        return {
            "endpoint_url": self.endpoint,
            "access_key_id": ACCESS_KEY_ID,
            "secret_access_key": SECRET_ACCESS_KEY,
            "region": self.region,
            **({"ca_bundle": self.ca_bundle} if self.ca_bundle else {}),
        }

    @property
    def env(self):
        """The same as variables, to add to a subprocess's environment."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_ACCESS_KEY,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
            **({"AWS_CA_BUNDLE": self.ca_bundle} if self.ca_bundle else {}),
        }

    @functools.cached_property
    def client(self):
        """A boto3 client, to play somebody else. It stores a checksum only when asked to."""
        import boto3
        from botocore.config import Config

        return boto3.session.Session().client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY_ID,
            aws_secret_access_key=SECRET_ACCESS_KEY,
            region_name=self.region,
            verify=self.ca_bundle,
            config=Config(
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                max_pool_connections=32,
                proxies={},
            ),
        )

    def new_bucket(self):
        name = f"bucket-{secrets.token_hex(6)}"
        self.client.create_bucket(Bucket=name)
        return name

    def get(self, bucket, key):
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def put(self, bucket, key, data, **parameters):
        return self.client.put_object(Bucket=bucket, Key=key, Body=data, **parameters)

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return sorted(item["Key"] for page in pages for item in page.get("Contents", ()))

    def unfinished_uploads(self, bucket, key=""):
        """MinIO is sure to list an upload only when it is given the exact key."""
        return self.client.list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads", [])


@contextlib.contextmanager
def running_minio(data=None, *, tls=False, region=None, env=None):
    """Run MinIO on the folder `data`, or on a temporary one. With `region` it refuses others."""
    program = require("minio")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="minio-") as scratch:
        certificates = Path(scratch, "certificates")
        certificates.mkdir()
        ca_bundle = _issue_certificate(certificates) if tls else None
        command = [program, "server", data or Path(scratch, "data"), "--quiet"]
        command += ["--address", f"127.0.0.1:{port}", "--certs-dir", certificates]
        settings = {
            "MINIO_ROOT_USER": ACCESS_KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET_ACCESS_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            **({"MINIO_SITE_REGION": region} if region else {}),
            **(env or {}),
        }
        with serving(command, port, settings):
            endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
            _await_health(f"{endpoint}/minio/health/cluster", ca_bundle)
            yield S3Server(endpoint, region or REGION, ca_bundle)


@contextlib.contextmanager
def running_moto():
    port = free_port()
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield S3Server(f"http://127.0.0.1:{port}")


def _issue_certificate(folder):
    import trustme

    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "localhost")
    certificate.private_key_pem.write_to_path(folder / "private.key")
    certificate.cert_chain_pems[0].write_to_path(folder / "public.crt")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    return str(shutil.move(folder / "authority.pem", folder.parent))


def _await_health(url, ca_bundle):
    """MinIO accepts connections a moment before it can serve them."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_bundle)),
    )
    deadline = time.monotonic() + 120
    while True:
        try:
            opener.open(url, timeout=10).close()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@pytest.fixture(scope="session")
def minio():
    with running_minio() as server:
        yield server


@pytest.fixture(scope="session")
def moto():
    with running_moto() as server:
        yield server
