"""One library job through modfs or its peer: `library_jobs.py LIBRARY JOB URI [COUNT]`.

Each prints a number that depends on all that it read, for the benchmark to check.
"""

import os
import sys
import zlib

THREADS = 16
MEBIBYTE = 2**20
RANGE = 64 * 2**10


def small_name(index):
    return f"d{index % 50:02}/f{index:05}.bin"


def random_offsets(count, size):
    import random

    generator = random.Random(0)
    return [generator.randrange(size - RANGE) for _ in range(count)]


def block():
    import random

    return random.Random(0).randbytes(MEBIBYTE)


def in_threads(read, items):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(lambda item: zlib.crc32(read(item)), items))


def small_reads(fs, uri, count):
    return in_threads(fs.read_bytes, [f"{uri}/{small_name(index)}" for index in range(count)])


def random_reads(fs, uri, count):
    if fs.__name__ == "modfs":
        with fs.open_random(uri) as file:
            return in_threads(lambda at: file.read_at(at, RANGE), random_offsets(count, file.size))
    offsets = random_offsets(count, fs.size(uri))
    return in_threads(lambda at: fs.cat_file(uri, start=at, end=at + RANGE), offsets)


def stream_read(fs, uri, count):
    checksum = 0
    with fs.open(uri, "rb") as file:
        while data := file.read(MEBIBYTE):
            checksum = zlib.crc32(data, checksum)
    return checksum


def stream_write(fs, uri, count):
    data = block()
    with fs.open(uri, "wb") as file:
        return sum(file.write(data) for _ in range(count))


def local_stat(fs, uri, count):
    if fs.__name__ == "modfs":
        return sum(fs.stat(uri).size for _ in range(count))
    return sum(fs.info(uri)["size"] for _ in range(count))


def local_read(fs, uri, count):
    return sum(len(fs.read_bytes(uri)) for _ in range(count))


def listing(fs, uri, count):
    return "\n".join(fs.ls(uri))


def load(library):
    if library == "modfs":
        import modfs

        return modfs
    import fsspec

    fs = fsspec.filesystem("s3" if library == "s3fs" else "file")
    fs.__name__ = library
    return fs


if __name__ == "__main__":
    library, job, uri, count = [*sys.argv[1:], "0"][:4]
    os.write(1, f"{globals()[job](load(library), uri, int(count))}\n".encode())
