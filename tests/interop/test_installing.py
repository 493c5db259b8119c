"""Unedited `s3://` programs run on modfs after one line, and every request is modfs's own."""

import os
import subprocess
import sys

import pytest

import modfs
from tests.support.fault_proxy import FaultProxy

_LIBRARIES = """
import dask.dataframe, duckdb, fsspec, numpy, pandas, pyarrow.dataset, xarray
root = sys.argv[1]
frame = pandas.DataFrame({"k": [1, 2, 3], "v": list("abc")})

frame.to_csv(f"{root}/t.csv.gz", index=False, storage_options={"anon": False})
assert pandas.read_csv(f"{root}/t.csv.gz").equals(frame)
frame.to_parquet(f"{root}/t.parquet", storage_options={"anon": False})
assert pandas.read_parquet(f"{root}/t.parquet", storage_options={"anon": False}).equals(frame)

dask.dataframe.from_pandas(frame, 2).to_csv(f"{root}/parts/*.csv", index=False)
assert dask.dataframe.read_csv(f"{root}/parts/*.csv").k.sum().compute() == 6
dask.dataframe.from_pandas(frame, 2).to_parquet(f"{root}/table")
assert dask.dataframe.read_parquet(f"{root}/table").k.sum().compute() == 6

cube = xarray.Dataset({"t": (("x", "y"), numpy.arange(16.0).reshape(4, 4))})
for _ in range(2):
    cube.chunk(x=2).to_zarr(f"{root}/cube.zarr", mode="w")
assert xarray.open_zarr(f"{root}/cube.zarr").load().equals(cube)

fs = fsspec.filesystem("s3")
table = pyarrow.dataset.dataset(f"{root[5:]}/table", filesystem=fs).to_table(["k"])
pyarrow.dataset.write_dataset(table, f"{root[5:]}/again", format="parquet", filesystem=fs)
duckdb.sql("SET autoinstall_known_extensions = false; SET autoload_known_extensions = false")
duckdb.register_filesystem(fs)
assert duckdb.sql(f"SELECT sum(k) FROM '{root}/again/*.parquet'").fetchall() == [(6,)]
"""

_WORKERS = """
import concurrent.futures, fsspec, multiprocessing

def look(url):
    with fsspec.open(url) as file:
        return file.read(), type(file.fs).__module__, file.fs.scheme

if __name__ == "__main__":
    import distributed
    url, expected = sys.argv[1] + "/a", (b"x", "modfs.s3fs", "cache+s3")
    cluster = distributed.LocalCluster(1, threads_per_worker=1, dashboard_address=None)
    modfs.install_fsspec("s3", scheme="cache+s3")
    fsspec.filesystem("s3").pipe(url, b"x")
    with cluster, distributed.Client(cluster) as client:
        assert client.submit(look, url).result() == expected
    for method in ("fork", "spawn"):
        context = multiprocessing.get_context(method)
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            assert pool.submit(look, url).result() == expected, method
"""


def run(minio, tmp_path, program):
    (script := tmp_path / "program.py").write_text(f"import modfs, sys\n{program}")
    command = [sys.executable, script, f"s3://{minio.new_bucket()}/data"]
    with FaultProxy(minio) as proxy:
        result = subprocess.run(command, env=os.environ | proxy.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return proxy.requests


def assert_all_from_modfs(requests):
    agents = {{k.lower(): v for k, v in it.headers.items()}.get("user-agent") for it in requests}
    assert agents == {"modfs"}


@pytest.mark.slow
def test_the_usual_libraries_go_through_modfs(minio, tmp_path):
    assert_all_from_modfs(run(minio, tmp_path, "modfs.install_fsspec('s3')" + _LIBRARIES))


@pytest.mark.slow
def test_it_holds_in_forked_and_spawned_workers_and_in_dasks_running_ones(minio, tmp_path):
    assert_all_from_modfs(run(minio, tmp_path, _WORKERS))


def test_nothing_is_taken_over_unasked_and_the_transport_still_reaches_s3fs(minio, tmp_path):
    program = """
import fsspec, modfs.s3fs
assert fsspec.get_filesystem_class("s3").__module__ == "s3fs.core"
modfs.install_fsspec("s3")
assert fsspec.get_filesystem_class("s3a") is modfs.s3fs.S3FileSystem
modfs.ModularFileSystem({"s3": {"transport": "s3fs"}}).write_bytes(sys.argv[1], b"x")
"""
    assert "PutObject" in [it.operation for it in run(minio, tmp_path, program)]


def test_only_s3_has_a_stand_in():
    with pytest.raises(ValueError, match="modfs://gs"):
        modfs.install_fsspec("gs")
