"""S3 servers on loopback, as context managers. MinIO and moto are also session fixtures.

MinIO checks signatures, checksums and limits. moto holds the keys that MinIO cannot. Garage,
SeaweedFS and rclone each depart from AWS in their own way, and come with an empty `bucket`.
"""

import contextlib
import functools
import json
import os
import secrets
import shutil
import ssl
import subprocess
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
_KEYS = (ACCESS_KEY_ID, SECRET_ACCESS_KEY)
_GARAGE_KEYS = ("GK" + "0" * 24, "1" * 64)
"""Garage takes keys of this shape only."""


class S3Server:
    """How to reach a running server."""

    bucket = None
    """The bucket that the server was started with, if any."""

    def __init__(self, endpoint, region=REGION, ca_bundle=None, keys=_KEYS):
        self.access_key_id, self.secret_access_key = keys
        self.endpoint = endpoint
        self.region = region
        self.ca_bundle = ca_bundle

    @property
    def options(self):
        """The S3 plugin's options."""
        return {
            "endpoint_url": self.endpoint,
            "access_key_id": self.access_key_id,
            "secret_access_key": self.secret_access_key,
            "region": self.region,
            **({"ca_bundle": self.ca_bundle} if self.ca_bundle else {}),
        }

    @property
    def env(self):
        """The same as variables, to add to a subprocess's environment."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret_access_key,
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
            aws_access_key_id=self.access_key_id,
            aws_secret_access_key=self.secret_access_key,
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


@contextlib.contextmanager
def running_garage():
    program = require("garage")
    port, rpc_port = free_port(), free_port()
    with tempfile.TemporaryDirectory(prefix="garage-") as scratch:
        Path(scratch, "garage.toml").write_text(
            f'metadata_dir = "{scratch}/meta"\ndata_dir = "{scratch}/data"\n'
            f'db_engine = "sqlite"\nreplication_factor = 1\nrpc_secret = "{"2" * 64}"\n'
            f'rpc_bind_addr = "127.0.0.1:{rpc_port}"\nrpc_public_addr = "127.0.0.1:{rpc_port}"\n'
            f'[s3_api]\ns3_region = "{REGION}"\napi_bind_addr = "127.0.0.1:{port}"\n'
        )
        command = [program, "-c", f"{scratch}/garage.toml"]

        def garage(*words):
            return subprocess.run([*command, *words], check=True, capture_output=True).stdout

        with serving([*command, "server"], port):
            node = _once_ready(lambda: garage("node", "id", "-q")).decode().partition("@")[0]
            _once_ready(lambda: garage("layout", "assign", "-z", "here", "-c", "1G", node))
            garage("layout", "apply", "--version", "1")
            garage("key", "import", "--yes", *_GARAGE_KEYS)
            garage("key", "allow", "--create-bucket", _GARAGE_KEYS[0])
            yield _with_bucket(S3Server(f"http://127.0.0.1:{port}", keys=_GARAGE_KEYS))


@contextlib.contextmanager
def running_seaweedfs():
    program = require("weed")
    services = ("master", "volume", "filer", "s3")
    ports = {f"{name}.port{kind}": free_port() for name in services for kind in ("", ".grpc")}
    with tempfile.TemporaryDirectory(prefix="weed-") as scratch:
        keys = {"accessKey": ACCESS_KEY_ID, "secretKey": SECRET_ACCESS_KEY}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        Path(scratch, "keys.json").write_text(json.dumps({"identities": [identity]}))
        command = [program, "server", f"-dir={scratch}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"]
        command += ["-master.peers=none", "-s3.port.iceberg=0"]
        command += ["-s3", f"-s3.config={scratch}/keys.json"]
        command += [f"-{name}.localSocket={scratch}/{name}.sock" for name in ("filer", "s3")]
        command += [f"-{name}={port}" for name, port in ports.items()]
        try:
            with serving(command, ports["s3.port"], {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}):
                yield _with_bucket(S3Server(f"http://127.0.0.1:{ports['s3.port']}"))
        finally:
            for name in services:  # No option moves these.
                socket = f"/tmp/seaweedfs-{name}-grpc-{ports[f'{name}.port.grpc']}.sock"
                Path(socket).unlink(missing_ok=True)


@contextlib.contextmanager
def running_rclone_s3():
    """`rclone serve s3`, which keeps each object as a file."""
    program = require("rclone")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="rclone-s3-") as scratch:
        Path(scratch, "data").mkdir()
        command = [program, "serve", "s3", f"{scratch}/data", "--addr", f"127.0.0.1:{port}"]
        command += ["--auth-key", ",".join(_KEYS), "--config", os.devnull]
        with serving([*command, "--cache-dir", f"{scratch}/cache"], port):
            yield _with_bucket(S3Server(f"http://127.0.0.1:{port}"))


def _with_bucket(server):
    server.bucket = _once_ready(server.new_bucket)
    return server


def _once_ready(call):
    """A server accepts connections a moment before it can serve them."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return call()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _issue_certificate(folder):
    import trustme

    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "localhost")
    certificate.private_key_pem.write_to_path(folder / "private.key")
    certificate.cert_chain_pems[0].write_to_path(folder / "public.crt")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    return str(shutil.move(folder / "authority.pem", folder.parent))


def _await_health(url, ca_bundle):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_bundle)),
    )
    _once_ready(lambda: opener.open(url, timeout=10).close())


@pytest.fixture(scope="session")
def minio():
    with running_minio() as server:
        yield server


@pytest.fixture(scope="session")
def moto():
    with running_moto() as server:
        yield server
