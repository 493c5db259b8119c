"""The work that is timed. Every tool runs with its default settings, and is checked."""

import os
import random
import sys
import zlib
from pathlib import Path

from tests.benchmarks import library_jobs, s3_programs
from tests.benchmarks.library_jobs import MEBIBYTE, RANGE, small_name
from tests.benchmarks.measuring import measure
from tests.benchmarks.stores import crc32_of

MODFS = Path(sys.executable).with_name("modfs")


class Bench:
    """The sources, which are made once, and their copies in each store."""

    def __init__(self, disk):
        self.disk = disk
        self.output = disk.folder / "output"
        self._made = {}

    def measure(self, command, store):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.disk.folder), **store.env}
        return measure(command, env, self.output)

    def once(self, key, make):
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def tree(self, count, size=4096):
        def make():
            top, generator = self.disk.new_name(), random.Random(count)
            for index in range(count):
                file = top / small_name(index)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(generator.randbytes(size))
            return top

        return self.once(("tree", count, size), make)

    def large(self, mebibytes):
        def make():
            file, generator = self.disk.new_name(), random.Random(1)
            with file.open("wb") as large:
                large.writelines(generator.randbytes(MEBIBYTE) for _ in range(mebibytes))
            return file

        return self.once(("large", mebibytes), make)

    def stored(self, source, store, tool="modfs"):
        """Give the name of a copy that `tool` made. All tools download the one that modfs made."""

        def make():
            name = store.new_name()
            self.measure(command(tool, source, store.spelled(name, tool), source.is_dir()), store)
            return name

        return self.once(("stored", source, store, tool), make)

    def content(self, source):
        read = self.disk.digests if source.is_dir() else self.disk.crc32
        return self.once(("content", source), lambda: read(source))

    def check(self, source, store, name):
        found = store.digests(name) if source.is_dir() else store.crc32(name)
        assert found == self.content(source), f"{name} differs from {source}"


def command(tool, source, target, is_tree, s5cmd_verb="cp"):
    if tool == "modfs":
        return [MODFS, "sync" if is_tree else "cp", source, target]
    if tool == "rsync":
        return ["rsync", "-a", f"{source}/", target]
    if tool == "rclone":
        return ["rclone", "sync" if is_tree else "copyto", source, target]
    if not is_tree:
        return ["s5cmd", "cp", source, target]
    return ["s5cmd", s5cmd_verb, f"{source}/" + "*" * isinstance(source, str), f"{target}/"]


def up(bench, store, source, tool):
    name = store.new_name()
    sample = bench.measure(command(tool, source, store.spelled(name, tool), source.is_dir()), store)
    bench.check(source, store, name)
    store.discard(name)
    return sample


def down(bench, store, source, tool):
    uri, target = store.spelled(bench.stored(source, store), tool), bench.disk.new_name()
    sample = bench.measure(command(tool, uri, target, source.is_dir()), store)
    bench.check(source, bench.disk, target)
    bench.disk.discard(target)
    return sample


def unchanged(bench, store, source, tool):
    name = bench.stored(source, store, tool)

    def checked_versions():
        bench.check(source, store, name)
        return store.versions(name)

    before = bench.once(("versions", name), checked_versions)
    sample = bench.measure(command(tool, source, store.spelled(name, tool), True, "sync"), store)
    assert store.versions(name) == before, f"{tool} sent unchanged files again"
    return sample


def _library_job(bench, store, name, tool, job, count, expected):
    return _job_on(bench, store, store.spelled(name, tool), tool, job, count, expected)


def _job_on(bench, store, uri, tool, job, count, expected):
    sample = bench.measure([sys.executable, library_jobs.__file__, tool, job, uri, count], store)
    assert int(bench.output.read_text()) == expected, f"{tool} gave a wrong result in {job}"
    return sample


def small_reads(bench, store, source, tool, job="small_reads"):
    sums = [zlib.crc32(file.read_bytes()) for file in source.glob("*/*")]
    name = bench.stored(source, store)
    return _library_job(bench, store, name, tool, job, len(sums), sum(sums))


def batch_reads(bench, store, source, tool):
    return small_reads(bench, store, source, tool, "batch_reads")


def warm_reads(bench, store, source, tool):
    uri, count = store.spelled(bench.stored(source, store), "modfs"), 40
    bench.measure([MODFS, "cache", "fill", uri], store)
    uri = f"cache+{uri}" if tool == "modfs" else source
    return _job_on(bench, store, uri, tool, "repeated_reads", count, count * _samples(source))


def shared_read(bench, store, source, tool):
    uri = "cache+" * (tool == "modfs") + store.spelled(bench.stored(source, store), tool)
    bench.measure([MODFS, "cache", "clear"], store)
    size, expected = source.stat().st_size, library_jobs.PROCESSES * _samples(source)
    return _job_on(bench, store, uri, tool, "shared_read", size, expected)


def random_reads(bench, store, source, tool):
    expected = 0
    with source.open("rb") as file:
        for offset in library_jobs.random_offsets(5000, source.stat().st_size):
            file.seek(offset)
            expected += zlib.crc32(file.read(RANGE))
    name = bench.stored(source, store)
    return _library_job(bench, store, name, tool, "random_reads", 5000, expected)


def _samples(source):
    with source.open("rb") as file:
        return sum(library_jobs.sampled(data) for data in iter(lambda: file.read(MEBIBYTE), b""))


def stream_read(bench, store, source, tool):
    name = bench.stored(source, store)
    return _library_job(bench, store, name, tool, "stream_read", 0, _samples(source))


def whole_read(bench, store, source, tool):
    name = bench.stored(source, store)
    return _library_job(bench, store, name, tool, "whole_read", 0, _samples(source))


def stream_write(bench, store, source, tool):
    name, count = store.new_name(), source.stat().st_size // MEBIBYTE
    sample = _library_job(bench, store, name, tool, "stream_write", count, count * MEBIBYTE)
    assert store.crc32(name) == crc32_of([library_jobs.block()] * count)
    store.discard(name)
    return sample


def _program(bench, store, tool, program, expected):
    name = store.new_name()
    command = [sys.executable, s3_programs.__file__, tool, program, store.spelled(name, tool)]
    sample = bench.measure(command, store)
    assert int(bench.output.read_text()) == expected, f"{tool} gave a wrong result in {program}"
    store.discard(name)
    return sample


def tables(bench, store, source, tool):
    return _program(bench, store, tool, "tables", 300 * sum(range(100)))


def cube(bench, store, source, tool):
    return _program(bench, store, tool, "cube", sum(range(400 * 1024)))


def listing(bench, store, source, tool):
    size = sum(file.stat().st_size for file in source.glob("*/*"))
    return _library_job(bench, store, bench.stored(source, store), tool, "listing", 0, size)


def local_calls(job, bench, store, source, tool):
    file, count = source / small_name(0), 100_000
    return _library_job(bench, store, file, tool, job, count, count * file.stat().st_size)
