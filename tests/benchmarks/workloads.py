"""The rows of the benchmark. Every tool runs with its default settings, and is checked."""

import filecmp
import functools
import hashlib
import itertools
import random
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import library_jobs
from tests.benchmarks.library_jobs import MEBIBYTE, RANGE, small_name
from tests.benchmarks.measuring import measure

MODFS = Path(sys.executable).with_name("modfs")
LARGE_MEBIBYTES = 512


class Row(NamedTuple):
    key: str
    title: str
    peers: tuple[str, ...]
    """The targets are ratios to the first."""
    wall_target: float
    run: Callable
    """Takes a `Bench` and a tool's name, and gives a checked `Sample`."""
    cpu_target: float | None = None


class Bench:
    def __init__(self, folder, server, server_folder, slow_endpoint, env):
        self.folder = folder
        self._trash = server_folder / ".minio.sys/tmp/.trash"
        self.server = server
        self.bucket = server.new_bucket()
        self.slow_endpoint = slow_endpoint
        self.output = folder / "output"
        self._env = env
        self._serial = itertools.count()
        self._made = {}

    def env(self, slow=False):
        endpoint = self.slow_endpoint if slow else self.server.endpoint
        return self._env | {
            "AWS_ENDPOINT_URL": endpoint,
            "S3_ENDPOINT_URL": endpoint,
            "RCLONE_CONFIG_S3_TYPE": "s3",
            "RCLONE_CONFIG_S3_PROVIDER": "Minio",
            "RCLONE_CONFIG_S3_ENV_AUTH": "true",
            "RCLONE_CONFIG_S3_ENDPOINT": endpoint,
        }

    def measure(self, command, slow=False):
        return measure(command, self.env(slow), self.output)

    def once(self, key, make):
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def new_path(self):
        return self.folder / f"target-{next(self._serial)}"

    def new_uri(self):
        return f"s3://{self.bucket}/target-{next(self._serial)}"

    def tree(self, count, size):
        def make():
            top, generator = self.new_path(), random.Random(count)
            for index in range(count):
                file = top / small_name(index)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(generator.randbytes(size))
            return top

        return self.once(("tree", count, size), make)

    def large(self):
        def make():
            file, generator = self.new_path(), random.Random(1)
            with file.open("wb") as large:
                large.writelines(generator.randbytes(MEBIBYTE) for _ in range(LARGE_MEBIBYTES))
            return file

        return self.once("large", make)

    def stored(self, source, tool="modfs"):
        """Give a copy on S3 that `tool` made. All tools download the one that modfs made."""

        def make():
            uri = self.new_uri()
            self.measure(copy_command(tool, source, uri, source.is_dir()))
            return uri

        return self.once(("stored", source, tool), make)

    def key(self, uri):
        return uri.split("/", 3)[3]

    def listed(self, uri):
        paginator = self.server.client.get_paginator("list_objects_v2")
        prefix = self.key(uri) + "/"
        pages = paginator.paginate(Bucket=self.bucket, Prefix=prefix)
        return {
            item["Key"][len(prefix) :]: item for page in pages for item in page.get("Contents", ())
        }

    def crc32_of(self, uri):
        body = self.server.client.get_object(Bucket=self.bucket, Key=self.key(uri))["Body"]
        return crc32_of(body.iter_chunks(MEBIBYTE))

    def discard(self, target):
        if isinstance(target, str):
            command = ["s5cmd", "--log", "error", "rm", f"{target}/*"]
            subprocess.run(command, env=self.env(), capture_output=True)
            self.server.client.delete_object(Bucket=self.bucket, Key=self.key(target))
            # MinIO keeps what is deleted for five minutes, which can fill the RAM disk.
            for deleted in self._trash.iterdir():
                shutil.rmtree(deleted, ignore_errors=True)
        elif target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink()


def crc32_of(chunks):
    return functools.reduce(lambda crc, chunk: zlib.crc32(chunk, crc), chunks, 0)


@functools.cache
def file_crc32(file):
    with file.open("rb") as source:
        return crc32_of(iter(lambda: source.read(MEBIBYTE), b""))


def digests(top):
    files = (path for path in top.rglob("*") if path.is_file())
    return {str(f.relative_to(top)): hashlib.md5(f.read_bytes()).hexdigest() for f in files}


source_digests = functools.cache(digests)


def copy_command(tool, source, target, is_tree, s5cmd_verb="cp"):
    if tool == "modfs":
        return [MODFS, "sync" if is_tree else "cp", source, target]
    if tool == "rsync":
        return ["rsync", "-a", f"{source}/", target]
    if tool == "rclone":
        ends = [str(end).replace("s3://", "s3:") for end in (source, target)]
        return ["rclone", "sync" if is_tree else "copyto", *ends]
    if not is_tree:
        return ["s5cmd", "cp", source, target]
    return ["s5cmd", s5cmd_verb, f"{source}/" + "*" * isinstance(source, str), f"{target}/"]


def check_tree(bench, source, target):
    if isinstance(target, str):
        found = {name: item["ETag"].strip('"') for name, item in bench.listed(target).items()}
    else:
        found = digests(target)
    assert found == source_digests(source), f"{target} differs from {source}"


def tree_up(count, slow, bench, tool):
    source, target = bench.tree(count, 4096), bench.new_uri()
    sample = bench.measure(copy_command(tool, source, target, True), slow)
    check_tree(bench, source, target)
    bench.discard(target)
    return sample


def tree_down(count, slow, bench, tool):
    source, target = bench.tree(count, 4096), bench.new_path()
    sample = bench.measure(copy_command(tool, bench.stored(source), target, True), slow)
    check_tree(bench, source, target)
    bench.discard(target)
    return sample


def tree_unchanged(count, slow, bench, tool):
    source = bench.tree(count, 4096)
    target = bench.once(("mirror", count, tool), bench.new_uri)
    command = copy_command(tool, source, target, True, "sync")
    bench.once(("mirrored", count, tool), lambda: bench.measure(command, slow))
    before = bench.listed(target)
    sample = bench.measure(command, slow)
    assert bench.listed(target) == before, f"{tool} sent unchanged files again"
    check_tree(bench, source, target)
    return sample


def large_up(bench, tool):
    target = bench.new_uri()
    sample = bench.measure(copy_command(tool, bench.large(), target, False))
    assert bench.crc32_of(target) == file_crc32(bench.large())
    bench.discard(target)
    return sample


def large_down(bench, tool):
    target = bench.new_path()
    sample = bench.measure(copy_command(tool, bench.stored(bench.large()), target, False))
    assert filecmp.cmp(bench.large(), target, shallow=False)
    bench.discard(target)
    return sample


def disk_first(bench, tool):
    source, target = bench.tree(50_000, 512), bench.new_path()
    sample = bench.measure(copy_command(tool, source, target, True))
    check_tree(bench, source, target)
    bench.discard(target)
    return sample


def disk_unchanged(bench, tool):
    source, target = bench.tree(50_000, 512), bench.once(("disk mirror", tool), bench.new_path)
    command = copy_command(tool, source, target, True)
    bench.once(("disk mirrored", tool), lambda: bench.measure(command))
    sample = bench.measure(command)
    check_tree(bench, source, target)
    return sample


def library_job(bench, tool, job, uri, count, expected):
    sample = bench.measure([sys.executable, library_jobs.__file__, tool, job, uri, count])
    assert int(bench.output.read_text()) == expected, f"{tool} gave a wrong result in {job}"
    return sample


def small_reads(bench, tool):
    source = bench.tree(5000, 4096)
    expected = sum(zlib.crc32((source / small_name(n)).read_bytes()) for n in range(5000))
    return library_job(bench, tool, "small_reads", bench.stored(source), 5000, expected)


def random_reads(bench, tool):
    expected = 0
    with bench.large().open("rb") as file:
        for offset in library_jobs.random_offsets(5000, LARGE_MEBIBYTES * MEBIBYTE):
            file.seek(offset)
            expected += zlib.crc32(file.read(RANGE))
    return library_job(bench, tool, "random_reads", bench.stored(bench.large()), 5000, expected)


def stream_read(bench, tool):
    large = bench.large()
    return library_job(bench, tool, "stream_read", bench.stored(large), 0, file_crc32(large))


def stream_write(bench, tool):
    target, size = bench.new_uri(), LARGE_MEBIBYTES * MEBIBYTE
    sample = library_job(bench, tool, "stream_write", target, LARGE_MEBIBYTES, size)
    assert bench.crc32_of(target) == crc32_of([library_jobs.block()] * LARGE_MEBIBYTES)
    bench.discard(target)
    return sample


def local_calls(job, bench, tool):
    file = bench.tree(20, 4096) / small_name(0)
    return library_job(bench, tool, job, file, 500_000, 500_000 * 4096)


def small_listing(bench, tool):
    uri = bench.stored(bench.tree(20, 4096))
    script = [sys.executable, library_jobs.__file__, tool, "listing", uri]
    sample = bench.measure([MODFS, "ls", uri] if tool == "modfs" else script)
    names = [line.rstrip("/")[-3:] for line in bench.output.read_text().splitlines()]
    assert names == [f"d{index:02}" for index in range(20)]
    return sample


given = functools.partial
GO = ("s5cmd", "rclone")
RSYNC = ("rsync", "rclone")
S3FS = ("s3fs",)
FSSPEC = ("fsspec",)
ROWS = [
    Row("small-up", "5,000 x 4 KiB up", GO, 1.0, given(tree_up, 5000, False), 0.85),
    Row("small-down", "5,000 x 4 KiB down", GO, 1.0, given(tree_down, 5000, False), 0.85),
    Row("small-same", "5,000 x 4 KiB unchanged", GO, 1.25, given(tree_unchanged, 5000, False)),
    Row("far-up", "2,000 x 4 KiB up, 20 ms", GO, 1.0, given(tree_up, 2000, True)),
    Row("far-down", "2,000 x 4 KiB down, 20 ms", GO, 1.0, given(tree_down, 2000, True)),
    Row("far-same", "2,000 x 4 KiB unchanged, 20 ms", GO, 1.25, given(tree_unchanged, 2000, True)),
    Row("large-up", "512 MiB up", GO, 1.0, large_up),
    Row("large-down", "512 MiB down", GO, 1.5, large_down),
    Row("disk-first", "50,000 x 512 B disk to disk", RSYNC, 1.5, disk_first),
    Row("disk-same", "50,000 x 512 B disk to disk, unchanged", RSYNC, 2.0, disk_unchanged),
    Row("read-bytes", "5,000 read_bytes of 4 KiB on S3, 16 threads", S3FS, 0.2, small_reads),
    Row("read-at", "5,000 read_at of 64 KiB on S3, 16 threads", S3FS, 0.2, random_reads),
    Row("stream-read", "512 MiB read through open", S3FS, 0.5, stream_read),
    Row("stream-write", "512 MiB written through open", S3FS, 0.5, stream_write),
    Row("local-stat", "500,000 local stat", FSSPEC, 1.0, given(local_calls, "local_stat")),
    Row("local-read", "500,000 local read_bytes", FSSPEC, 1.0, given(local_calls, "local_read")),
    Row("ls", "ls of 20 names on S3", S3FS, 0.25, small_listing),
]
