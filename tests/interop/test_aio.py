import asyncio
import functools
import os
import threading

import pytest

import modfs
from modfs import aio
from modfs.plugin import hookimpl


def in_a_loop(test):
    @functools.wraps(test)
    def run(*args, **fixtures):
        asyncio.run(test(*args, **fixtures))

    return run


class Gate:
    """A layer that holds up one operation until it is opened."""

    def __init__(self, operation):
        self.operation = operation
        self.reached = threading.Event()
        self.opened = threading.Event()
        self.calls = 0

    @hookimpl
    def modfs_wrap_backend(self, table, context):
        def held(*args):
            self.calls += 1
            self.reached.set()
            assert self.opened.wait(60)
            return table[self.operation](*args)

        return {**table, self.operation: held}

    async def cancel_there(self, work):
        task = asyncio.ensure_future(work)
        assert await asyncio.to_thread(self.reached.wait, 60)
        for _ in range(3):
            task.cancel()
            await asyncio.sleep(0.01)
        self.ended_before_the_call = task.done()
        self.opened.set()
        with pytest.raises(asyncio.CancelledError):
            await task


@pytest.fixture
def gated():
    with modfs.ModularFileSystem() as filesystem:

        def hold(operation):
            gate = Gate(operation)
            filesystem.add_hooks(gate)
            return aio.AsyncFileSystem(filesystem), gate

        yield hold


@in_a_loop
async def test_the_calls_are_awaitable(root):
    await aio.makedirs(f"{root}/d/empty")
    await aio.write_text(f"{root}/d/a", "é")
    await aio.write_bytes(modfs.Path(root, "d/b"), b"")
    assert (await aio.copy(f"{root}/d/a", f"{root}/d/c")).copied == 1
    assert (await aio.sync(f"{root}/d", f"{root}/e")).copied == 3
    await aio.rename(f"{root}/e/c", f"{root}/e/moved")
    await aio.remove(f"{root}/e/a")
    await aio.rmdir(f"{root}/e/empty")
    await aio.rmtree(f"{root}/d")
    assert await aio.glob(f"{root}/*/*") == [f"{root}/e/b", f"{root}/e/moved"]
    assert await aio.read_text(f"{root}/e/moved") == "é"
    assert (await aio.stat(f"{root}/e/moved")).size == 2
    with pytest.raises(FileNotFoundError):
        await aio.read_bytes(f"{root}/d/a")


@in_a_loop
async def test_files_are_written_and_read(root):
    async with aio.open(f"{root}/a", "w") as file:
        await file.write("one\n")
        await file.sync()
        assert await aio.read_bytes(f"{root}/a") == b"one\n"
        await file.writelines(["two\n"])
    file = await aio.open_writable(f"{root}/a", append=True)
    await file.write(b"three")
    await file.close()
    async with aio.open(f"{root}/a") as file:
        assert [line async for line in file] == ["one\n", "two\n", "three"]
    async with aio.open_random(f"{root}/a") as file:
        reads = file.read_at(4, 3), file.read_ranges([(0, 3), (8, 99)])
        assert (file.size, await asyncio.gather(*reads)) == (13, [b"two", [b"one", b"three"]])
    async with aio.open_region(f"{root}/a") as region:
        assert region[:3] == b"one"


@in_a_loop
async def test_writes_land_in_the_order_asked(on_disk):
    async with aio.open(f"{on_disk}/a", "wb") as file:
        await asyncio.gather(*(file.write(bytes([n])) for n in range(200)))
    assert modfs.read_bytes(f"{on_disk}/a") == bytes(range(200))


@in_a_loop
async def test_many_calls_that_use_threads_themselves_all_finish(on_s3):
    data = os.urandom(3 * 2**20)
    await aio.write_bytes(f"{on_s3}/a", data)
    async with aio.open_random(f"{on_s3}/a") as file:
        reads = [file.read_ranges([(n, 1), (-n % len(data), 1)]) for n in range(300)]
        found = await asyncio.gather(*reads)
    assert found == [[bytes([data[n]]), bytes([data[-n]])] for n in range(300)]


@in_a_loop
async def test_listings_stream_and_a_walk_can_be_pruned(on_disk):
    names = {f"f{n}" for n in range(1001)}
    for folder in ("many", "skip"):
        os.mkdir(f"{on_disk}/{folder}")
    for name in names:
        open(f"{on_disk}/many/{name}", "w").close()
    assert {entry.name async for entry in aio.scandir(f"{on_disk}/many")} == names
    seen = []
    async for folder, dirs, _ in aio.walk(on_disk):
        dirs[:] = set(dirs) - {"skip"}
        seen.append(folder)
    assert seen == [on_disk, f"{on_disk}/many"]
    with pytest.raises(FileNotFoundError):
        await anext(aio.scandir(f"{on_disk}/absent"))


@in_a_loop
async def test_a_transaction_publishes_when_it_ends(root):
    async with aio.transaction() as transaction:
        async with transaction.open(f"{root}/a", "wb") as file:
            await file.write(b"data")
        await transaction.write_text(f"{root}/b", "text")
        assert await aio.listdir(root) == []
    assert [await aio.read_bytes(f"{root}/{name}") for name in "ab"] == [b"data", b"text"]


@pytest.mark.parametrize("size", [10, 20 * 2**20])
@in_a_loop
async def test_cancelling_a_task_aborts_its_open_file(root, size, minio, bucket):
    modfs.write_bytes(f"{root}/a", b"old")
    written = asyncio.Event()

    async def write():
        async with aio.open(f"{root}/a", "wb") as file:
            await file.write(bytes(size))
            written.set()
            await asyncio.Future()

    task = asyncio.create_task(write())
    await written.wait()
    task.cancel()
    await asyncio.wait([task])
    assert modfs.read_bytes(f"{root}/a") == b"old"
    if root.startswith("s3://"):
        assert minio.unfinished_uploads(bucket, f"{root}/a".split("/", 3)[3]) == []
    else:
        assert os.listdir(root) == ["a"]


@pytest.mark.parametrize("operation", ["open_writer", "write_chunk"])
@pytest.mark.parametrize("how", ["write_bytes", "open"])
@in_a_loop
async def test_cancelling_a_running_write_aborts_it(gated, tmp_path, operation, how):
    (tmp_path / "a").write_bytes(b"old")
    filesystem, gate = gated(operation)
    data = bytes(20 * 2**20)

    async def write():
        if how == "write_bytes":
            await filesystem.write_bytes(tmp_path / "a", data)
        else:
            file = await filesystem.open(tmp_path / "a", "wb")
            await file.write(data)

    await gate.cancel_there(write())
    assert not gate.ended_before_the_call
    assert (os.listdir(tmp_path), (tmp_path / "a").read_bytes()) == (["a"], b"old")


@in_a_loop
async def test_cancelling_a_question_does_not_wait_for_its_answer(gated, tmp_path):
    filesystem, gate = gated("stat")
    await gate.cancel_there(filesystem.stat(tmp_path))
    assert gate.ended_before_the_call


@in_a_loop
async def test_cancelling_a_sync_stops_it(on_disk, tmp_path):
    for n in range(20):
        modfs.write_bytes(f"{on_disk}/{n}", bytes(2**20))
    started = threading.Event()
    slowly = {"bwlimit": 2**20, "jobs": 1, "progress": lambda _: started.set()}
    task = asyncio.create_task(aio.sync(on_disk, "mem://cancelled/copy", **slowly))
    assert await asyncio.to_thread(started.wait, 60)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    copied = [modfs.read_bytes(uri) for uri in modfs.glob("mem://cancelled/copy/*")]
    assert len(copied) < 20
    assert set(copied) <= {bytes(2**20)}
