"""One library job through modfs or its peer: `library_jobs.py LIBRARY JOB URI COUNT`.

Each prints a number that depends on what it read, for the benchmark to check.
"""

import os
import sys
import zlib

THREADS = 16
MEBIBYTE = 2**20
RANGE = 64 * 2**10
PROCESSES = 6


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


def sampled(data):
    """A byte of each page. A checksum of all would add the same time to both, and hide a gap."""
    return sum(memoryview(data)[::4096])


def _counted_read(path):
    return library.counted_read(path)


class Library:
    """The jobs. A subclass makes the calls that its library's documents suggest."""

    def small_reads(self, path, count):
        return in_threads(self.read, [f"{path}/{small_name(index)}" for index in range(count)])

    def whole_read(self, path, count):
        return sampled(self.read(path))

    def stream_read(self, path, count):
        file = self.reader(path)
        total = 0
        while len(data := file.read(MEBIBYTE)):
            total += sampled(data)
        file.close()
        return total

    def stream_write(self, path, count):
        data = block()
        with self.writer(path) as file:
            for _ in range(count):
                file.write(data)
        return count * len(data)

    def repeated_reads(self, path, count):
        return sum(self.stream_read(path, 0) for _ in range(count))

    def shared_read(self, path, count):
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
            totals, downloaded = zip(*pool.map(_counted_read, [path] * PROCESSES, 1), strict=True)
        assert sum(downloaded) in (0, count), f"The cache downloaded {sum(downloaded)} bytes"
        return sum(totals)

    def counted_read(self, path):
        return self.stream_read(path, 0), 0

    def local_read(self, path, count):
        return sum(len(self.read(path)) for _ in range(count))


class Modfs(Library):
    def __init__(self, uri):
        import modfs

        self.fs, self.path, self.read = modfs, uri, modfs.read_bytes

    def reader(self, path):
        return self.fs.open(path, "rb")

    def writer(self, path):
        return self.fs.open(path, "wb")

    def batch_reads(self, path, count):
        uris = (f"{path}/{small_name(index)}" for index in range(count))
        return sum(zlib.crc32(data) for _, data in self.fs.read_many(uris))

    def counted_read(self, path):
        calls = self.fs.record_calls()
        total = self.stream_read(path, 0)
        return total, sum(it.bytes for it in calls.totals() if it.scheme == "s3")

    def random_reads(self, path, count):
        with self.fs.open_random(path) as file:
            return in_threads(lambda at: file.read_at(at, RANGE), random_offsets(count, file.size))

    def listing(self, path, count):
        return sum(entry.size for entry in self.fs.scandir(path, recursive=True))

    def local_stat(self, path, count):
        return sum(self.fs.stat(path).size for _ in range(count))


class Obstore(Library):
    def __init__(self, uri):
        import obstore.store

        _, _, bucket, self.path = uri.split("/", 3)
        self.obstore, self.store = obstore, obstore.store.S3Store(bucket)

    def read(self, path):
        return self.store.get(path).bytes()

    def reader(self, path):
        return self.obstore.open_reader(self.store, path)

    def writer(self, path):
        return self.obstore.open_writer(self.store, path)

    def batch_reads(self, path, count):
        import asyncio

        async def work(indexes):
            total = 0
            for index in indexes:
                reply = await self.store.get_async(f"{path}/{small_name(index)}")
                total += zlib.crc32(await reply.bytes_async())
            return total

        async def together():
            indexes = iter(range(count))
            return sum(await asyncio.gather(*(work(indexes) for _ in range(4 * THREADS))))

        return asyncio.run(together())

    def random_reads(self, path, count):
        offsets = random_offsets(count, self.store.head(path)["size"])
        return in_threads(lambda at: self.store.get_range(path, start=at, length=RANGE), offsets)

    def listing(self, path, count):
        return sum(item["size"] for items in self.store.list(path) for item in items)


class Fsspec(Library):
    def __init__(self, uri):
        import fsspec

        self.fs, self.path = fsspec.filesystem("file"), uri
        self.read = self.fs.read_bytes

    def local_stat(self, path, count):
        return sum(self.fs.info(path)["size"] for _ in range(count))


class Builtin(Library):
    def __init__(self, uri):
        self.path = uri

    def reader(self, path):
        return open(path, "rb")


if __name__ == "__main__":
    name, job, uri, count = sys.argv[1:]
    library = {"modfs": Modfs, "obstore": Obstore, "fsspec": Fsspec, "open": Builtin}[name](uri)
    os.write(1, f"{getattr(library, job)(library.path, int(count))}\n".encode())
    if (name, job) == ("obstore", "batch_reads"):
        os._exit(0)  # After its async calls, it sometimes aborts as the interpreter shuts down.
