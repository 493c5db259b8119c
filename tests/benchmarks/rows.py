"""The rows of the benchmark, with their targets."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks import workloads
from tests.benchmarks.workloads import Bench, down, unchanged, up


class Row(NamedTuple):
    key: str
    title: str
    store: str
    """An attribute of `Stores`."""
    source: Callable
    """Takes the `Bench`, and gives a local file or tree."""
    work: Callable
    """Takes the `Bench`, the store, the source and a tool's name, and gives a checked `Sample`."""
    peer: str
    target: float
    """For modfs's wall time over the peer's."""
    mebibytes: int = 256


def tree(count, size=4096):
    return functools.partial(Bench.tree, count=count, size=size)


def large(mebibytes):
    return functools.partial(Bench.large, mebibytes=mebibytes)


SMALL, FAR, MANY, LARGE = tree(5000), tree(2000), tree(50_000, 512), large(512)
TINY = tree(1)


def library(key, title, source, work, target, *mebibytes):
    return Row(f"lib-{key}", title, "https", source, work, "obstore", target, *mebibytes)


def local(job, call):
    work = functools.partial(workloads.local_calls, f"local_{job}")
    return Row(f"local-{job}", f"100,000 local {call}", "disk", tree(20), work, "fsspec", 1.0)


def beside_rclone(store, name):
    sources = {"small": ("500 x 4 KiB", tree(500)), "large": ("128 MiB", large(128))}
    for size, (what, source) in sources.items():
        for work in (up, down):
            key, title = f"{store}-{size}-{work.__name__}", f"{what} {work.__name__}, {name}"
            yield Row(key, title, store, source, work, "rclone", 1.5)


ROWS = [
    Row("small-up", "5,000 x 4 KiB up", "https", SMALL, up, "s5cmd", 0.55),
    Row("small-down", "5,000 x 4 KiB down", "https", SMALL, down, "s5cmd", 0.55),
    Row("small-same", "5,000 x 4 KiB unchanged", "https", SMALL, unchanged, "s5cmd", 1.0),
    Row("far-up", "2,000 x 4 KiB up, 20 ms", "far", FAR, up, "s5cmd", 0.85),
    Row("far-down", "2,000 x 4 KiB down, 20 ms", "far", FAR, down, "s5cmd", 0.85),
    Row("far-same", "2,000 x 4 KiB unchanged, 20 ms", "far", FAR, unchanged, "s5cmd", 1.0),
    Row("large-up", "512 MiB up", "https", LARGE, up, "s5cmd", 1.0),
    Row("large-down", "512 MiB down", "https", LARGE, down, "s5cmd", 1.25, 96),
    Row("plain-small-up", "5,000 x 4 KiB up, plain HTTP", "http", SMALL, up, "s5cmd", 0.85),
    Row("plain-small-down", "5,000 x 4 KiB down, plain HTTP", "http", SMALL, down, "s5cmd", 0.85),
    Row("plain-large-down", "512 MiB down, plain HTTP", "http", LARGE, down, "s5cmd", 1.1, 96),
    library("stream-read", "512 MiB read as a stream", LARGE, workloads.stream_read, 1.15),
    library("stream-write", "512 MiB written as a stream", LARGE, workloads.stream_write, 1.25),
    library("whole-read", "512 MiB by read_bytes", LARGE, workloads.whole_read, 1.05, 608),
    library("ranges", "5,000 reads of 64 KiB, 16 threads", LARGE, workloads.random_reads, 1.0),
    library("small-reads", "5,000 files of 4 KiB, 16 threads", SMALL, workloads.small_reads, 1.0),
    library("batch-reads", "5,000 files of 4 KiB, read_many", SMALL, workloads.batch_reads, 0.7),
    library(
        "cache-cold", "512 MiB in six processes, cold cache", LARGE, workloads.shared_read, 1.0
    ),
    Row(
        "cache-warm", "40 x 512 MiB, warm cache", "https", LARGE, workloads.warm_reads, "open", 1.3
    ),
    library("list", "Listing 5,000 keys", SMALL, workloads.listing, 1.15),
    Row("standin-pandas", "pandas, 300 CSV files", "https", TINY, workloads.tables, "s3fs", 1.0),
    Row("standin-xarray", "xarray, 400 zarr chunks", "https", TINY, workloads.cube, "s3fs", 1.0),
    Row("disk-first", "50,000 x 512 B disk to disk", "disk", MANY, up, "rsync", 1.1),
    Row("disk-same", "50,000 x 512 B on disk, unchanged", "disk", MANY, unchanged, "rsync", 1.5),
    local("stat", "stat"),
    local("read", "read_bytes"),
    *beside_rclone("sftp", "SFTP"),
    *beside_rclone("azure", "Azurite"),
]
