"""Workers in other processes move the bytes, and the client does the rest."""

import concurrent.futures
import multiprocessing
import os
import pickle
import signal
import threading

import distributed
import pytest

import modfs
from tests.transfer.world import MIB, SAMPLE, counts, failed_names, noise

pytestmark = pytest.mark.slow  # Each starts a pool of processes or a cluster.

FILES = {**{f"{n % 5}/{n}": noise(500, n) for n in range(120)}, "big": noise(11 * MIB)}


def new_pool(method="spawn"):
    return concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method))


@pytest.fixture(scope="module")
def pool():
    with new_pool() as pool:
        yield pool


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as local, local.get_client() as client:
        yield client


class Spy(concurrent.futures.Executor):
    def __init__(self, executor):
        self.executor = executor
        self.sent = []

    def submit(self, function, *arguments):
        self.sent.append(arguments)
        return self.executor.submit(function, *arguments)


@pytest.mark.parametrize(
    ("here", "there"), [("disk", "s3"), ("s3", "disk"), ("disk", "disk"), ("s3", "five")]
)
def test_a_process_pool_moves_the_bytes(world, pool, here, there):
    source, target = world.tree(here, FILES), world.tree(there, {"extra": b""})
    record = world.fs.record_calls()
    assert counts(world.sync(source, target, delete=True, executor=pool)) == (121, 0, 1, 0)
    in_the_client = {totals.operation for totals in record.totals()}
    assert "locate" in in_the_client
    assert not in_the_client & {"read_at", "upload_part", "copy"}
    assert target.files() == FILES
    spy = Spy(pool)
    assert counts(world.sync(source, target, executor=spy)) == (0, 121, 0, 0)
    assert (len(spy.sent) == 1) == (there != "five")


def test_a_thread_pool_may_reach_memory(world):
    source, target = world.tree("mem", SAMPLE), world.tree("mem")
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        world.copy(source, target, recursive=True, executor=threads)
    assert target.files() == SAMPLE


def test_workers_find_a_relative_path(world, pool, monkeypatch):
    folder = world.tree("disk", {"from/f": b"1"})
    pool.submit(int).result()
    monkeypatch.chdir(folder)
    world.sync("from", "to", executor=pool)
    assert (folder / "to/f").read() == b"1"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_store_that_workers_cannot_see_is_refused_before_anything_is_written(world, method):
    with new_pool(method) as pool:
        for here, there in [("mem", "disk"), ("disk", "mem")]:
            source, target = world.tree(here, SAMPLE), world.tree(there)
            with pytest.raises(modfs.TransferError, match="workers do not see mem://"):
                world.sync(source, target, executor=pool)
            assert not target.exists()


def test_secrets_from_the_environment_are_not_sent(world, minio, monkeypatch):
    source, target = world.tree("disk", SAMPLE), world.tree("s3")
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    with new_pool() as pool, modfs.ModularFileSystem() as fs:
        fs.sync(source, target, executor=(spy := Spy(pool)))
    assert target.files() == SAMPLE
    assert minio.env["AWS_SECRET_ACCESS_KEY"].encode() not in pickle.dumps(spy.sent)


def test_a_failure_in_a_worker_is_reported_by_name(world, proxy, pool):
    source, target = world.tree("disk", SAMPLE), world.tree("proxied")
    proxy.inject("403", lambda request: request.key.endswith("a.txt"))
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target, executor=pool)
    assert failed_names(caught.value, target) == ["a.txt"]
    assert isinstance(caught.value.__cause__, PermissionError)


def mirror_while_killing(world, proxy, executor, victim):
    source, target = world.tree("disk", FILES), world.tree("proxied", {"extra": b""})
    killed = threading.Event()
    proxy.inject(lambda _: (os.kill(victim, signal.SIGKILL), killed.set()), "PutObject", skip=30)
    assert counts(world.sync(source, target, delete=True, executor=executor)) == (121, 0, 1, 0)
    assert killed.is_set()
    assert target.files() == FILES


def test_the_mirror_is_exact_though_a_pools_process_is_killed(world, proxy):
    with new_pool() as pool:
        mirror_while_killing(world, proxy, pool, pool.submit(os.getpid).result())


def test_the_mirror_is_exact_though_a_dask_worker_is_killed(world, proxy, cluster):
    spy = Spy(cluster.get_executor())
    mirror_while_killing(world, proxy, spy, min(cluster.run(os.getpid).values()))
    assert sum(len(arguments[1]) for arguments in spy.sent) >= len(FILES)


def test_under_a_limit_on_bytes_results_come_in_while_the_rest_waits(world, pool):
    source = world.tree("disk", {str(number): noise(50_000) for number in range(12)})
    steps = []
    world.sync(source, world.tree("disk"), executor=pool, bwlimit=600_000, progress=steps.append)
    assert any(0 < step.files_done < 12 for step in steps)


def die_while_loading():
    os.kill(os.getpid(), signal.SIGKILL)


def test_the_mirror_is_exact_though_a_pools_process_is_killed_as_it_loads(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk", {"extra": b""})
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, die_while_loading) as pool:
        assert counts(world.sync(source, target, delete=True, executor=pool)) == (4, 0, 1, 0)
    assert target.files() == SAMPLE


def test_the_mirror_is_exact_though_the_last_dask_worker_is_killed(world, proxy, monkeypatch):
    monkeypatch.setattr("modfs.transfer.runners.executor._SILENCE_SECONDS", 0.5)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as local, local.get_client() as client:
        local.workers[0].process.on_exit = None  # Its nanny would start another.
        (victim,) = client.run(os.getpid).values()
        mirror_while_killing(world, proxy, client.get_executor(), victim)
        assert not client.nthreads()
