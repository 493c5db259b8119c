"""The places that the benchmark copies to and from, and how each tool reaches them."""

import contextlib
import functools
import hashlib
import itertools
import shutil
import sys
import zlib
from pathlib import Path

from tests.benchmarks import relay
from tests.benchmarks.library_jobs import MEBIBYTE
from tests.support.cloud_emulators import ACCOUNT, ACCOUNT_KEY, running_azurite
from tests.support.programs import free_port, serving
from tests.support.s3_servers import running_minio
from tests.support.ssh_server import SshServer

ROUND_TRIP_SECONDS = 0.020
_serial = itertools.count()


def crc32_of(chunks):
    return functools.reduce(lambda crc, chunk: zlib.crc32(chunk, crc), chunks, 0)


class Disk:
    """Each store takes its own kind of name, which `spelled` turns into a tool's argument."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {}

    def new_name(self):
        return self.folder / f"target-{next(_serial)}"

    def spelled(self, name, tool):
        return name

    def digests(self, top):
        files = (path for path in top.rglob("*") if path.is_file())
        return {str(f.relative_to(top)): hashlib.md5(f.read_bytes()).hexdigest() for f in files}

    def crc32(self, file):
        with file.open("rb") as source:
            return crc32_of(iter(lambda: source.read(MEBIBYTE), b""))

    def versions(self, top):
        statuses = ((path, path.stat()) for path in top.rglob("*"))
        return {path: (status.st_ino, status.st_mtime_ns) for path, status in statuses}

    def discard(self, name):
        shutil.rmtree(name) if name.is_dir() else name.unlink()


class Sftp(Disk):
    def __init__(self, folder, server):
        super().__init__(folder)
        self._server = server
        options = server.options()
        self.env = {f"MODFS_SFTP_{name.upper()}": value for name, value in options.items()}
        self.env |= _rclone_remote(
            type="sftp",
            host="127.0.0.1",
            port=server.port,
            user=server.user,
            key_file=options["key_file"],
            known_hosts_file=options["known_hosts"],
            host_key_algorithms="ssh-ed25519",
            # What rclone finds out once and keeps in its configuration file.
            shell_type="unix",
            md5sum_command="md5sum",
            sha1sum_command="sha1sum",
        )

    def spelled(self, name, tool):
        return f"remote:{name}" if tool == "rclone" else self._server.uri(name)


class S3:
    def __init__(self, server, data, endpoint=None):
        self.server = server
        self.data = data
        self._bucket = server.new_bucket()
        endpoint = endpoint or server.endpoint
        self.env = server.env | {"AWS_ENDPOINT_URL": endpoint, "S3_ENDPOINT_URL": endpoint}
        if server.ca_bundle:
            self.env["SSL_CERT_FILE"] = server.ca_bundle  # For obstore.

    def new_name(self):
        return f"target-{next(_serial)}"

    def spelled(self, name, tool):
        return f"s3://{self._bucket}/{name}"

    def digests(self, top):
        return {name: item["ETag"].strip('"') for name, item in self.versions(top).items()}

    def crc32(self, name):
        body = self.server.client.get_object(Bucket=self._bucket, Key=name)["Body"]
        return crc32_of(body.iter_chunks(MEBIBYTE))

    def versions(self, top):
        paginator = self.server.client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self._bucket, Prefix=f"{top}/")
        items = (item for page in pages for item in page.get("Contents", ()))
        return {item["Key"].removeprefix(f"{top}/"): item for item in items}

    def discard(self, name):
        # Through MinIO this is slow, and keeps the bytes on the RAM disk for five minutes.
        shutil.rmtree(self.data / self._bucket / name)


class Azure:
    def __init__(self, server):
        self._container = server.service.get_container_client(server.new_bucket())
        self.env = {"MODFS_AZ_CONNECTION_STRING": server.options["connection_string"]}
        endpoint = f"http://127.0.0.1:{server.port}/{ACCOUNT}"
        self.env |= _rclone_remote(
            type="azureblob", account=ACCOUNT, key=ACCOUNT_KEY, endpoint=endpoint
        )

    def new_name(self):
        return f"target-{next(_serial)}"

    def spelled(self, name, tool):
        return (
            f"{'remote:' if tool == 'rclone' else 'az://'}{self._container.container_name}/{name}"
        )

    def digests(self, top):
        return {
            blob.name.removeprefix(f"{top}/"): blob.content_settings.content_md5.hex()
            for blob in self._container.list_blobs(f"{top}/")
        }

    def crc32(self, name):
        return crc32_of(self._container.download_blob(name).chunks())

    def discard(self, name):
        """Small blobs stay, since deleting them takes as long as sending them."""
        if self._container.get_blob_client(name).exists():
            self._container.delete_blob(name)


def _rclone_remote(**options):
    return {f"RCLONE_CONFIG_REMOTE_{name.upper()}": str(value) for name, value in options.items()}


class Stores(contextlib.ExitStack):
    """Each server starts when a row first needs it."""

    def __init__(self, folder, ram_disk):
        super().__init__()
        self.disk = Disk(Path(folder))
        self._ram_disk = Path(ram_disk)

    @functools.cached_property
    def https(self):
        return self._minio("https", tls=True)

    @functools.cached_property
    def http(self):
        return self._minio("http", tls=False)

    @functools.cached_property
    def far(self):
        near, port = self.https, free_port()
        target_port = near.server.endpoint.rpartition(":")[2]
        command = [sys.executable, relay.__file__, port, target_port, ROUND_TRIP_SECONDS]
        self.enter_context(serving(command, port))
        return S3(near.server, near.data, f"https://127.0.0.1:{port}")

    @functools.cached_property
    def sftp(self):
        server = self.enter_context(SshServer(self._new_folder("sshd")).running())
        return Sftp(self._new_folder("sftp"), server)

    @functools.cached_property
    def azure(self):
        return Azure(self.enter_context(running_azurite()))

    def _minio(self, name, tls):
        data = self._new_folder(name)
        return S3(self.enter_context(running_minio(data, tls=tls)), data)

    def _new_folder(self, name):
        (self._ram_disk / name).mkdir()
        return self._ram_disk / name
