"""Real work through `modfs://` URLs, on disk and on MinIO."""

import gc
import pickle

import pytest

import modfs


@pytest.fixture
def pd():
    import pandas

    return pandas


@pytest.fixture
def frame(pd):
    rows = range(3000)
    return pd.DataFrame({"n": rows, "text": [f"é{n}" for n in rows], "part": [n % 3 for n in rows]})


class Unprintable:
    def __str__(self):
        raise ZeroDivisionError


class TestPandas:
    @pytest.mark.parametrize("file", ["a.csv", "a.csv.gz", "a.csv.zip"])
    def test_csv_comes_back(self, pd, frame, url, file):
        frame.to_csv(f"{url}/{file}", index=False)
        pd.testing.assert_frame_equal(pd.read_csv(f"{url}/{file}"), frame)

    def test_csv_is_appended_to(self, frame, root, url):
        frame[:1].to_csv(f"{url}/a.csv", index=False)
        frame[1:2].to_csv(f"{url}/a.csv", index=False, header=False, mode="a")
        assert modfs.read_text(f"{root}/a.csv") == "n,text,part\n0,é0,0\n1,é1,1\n"

    def test_parquet_comes_back(self, pd, frame, url):
        frame.to_parquet(f"{url}/a.parquet")
        pd.testing.assert_frame_equal(pd.read_parquet(f"{url}/a.parquet"), frame)

    def test_partitioned_parquet_is_filtered(self, pd, frame, url):
        frame.to_parquet(f"{url}/table", partition_cols=["part"])
        found = pd.read_parquet(f"{url}/table", filters=[("part", "=", 1)])
        assert sorted(found.n) == list(range(1, 3000, 3))

    @pytest.mark.parametrize("file", ["a.csv", "a.csv.gz", "a.csv.zip"])
    def test_a_to_csv_that_raises_half_way_leaves_the_old_file(self, pd, root, url, file):
        modfs.write_bytes(f"{root}/{file}", b"old")
        broken = pd.DataFrame({"cell": [*["x" * 100] * 1000, Unprintable()]})
        with pytest.raises(ZeroDivisionError):
            broken.to_csv(f"{url}/{file}", chunksize=100)
        gc.collect()
        assert modfs.read_bytes(f"{root}/{file}") == b"old"

    def test_a_to_csv_in_an_except_block_is_published(self, pd, frame, url):
        try:
            raise RuntimeError
        except RuntimeError:
            frame.to_csv(f"{url}/rescue.csv", index=False)
        pd.testing.assert_frame_equal(pd.read_csv(f"{url}/rescue.csv"), frame)

    def test_storage_options_carry_a_configuration(self, pd, frame, minio, bucket):
        options = {"config": {"other": {"plugin": "s3", **minio.options}}}
        frame.to_csv(f"modfs://other/{bucket}/options.csv", storage_options=options)
        assert minio.get(bucket, "options.csv").decode() == frame.to_csv()

    def test_a_refusal_reaches_the_caller(self, pd, refused):
        with pytest.raises(PermissionError):
            pd.read_csv(f"modfs://{refused.replace('://', '/')}/a.csv")


class TestPyarrow:
    def test_a_dataset_is_written_replaced_and_scanned(self, fs, frame, name):
        import pyarrow
        import pyarrow.dataset as ds

        table = pyarrow.Table.from_pandas(frame)
        layout = {"format": "parquet", "filesystem": fs, "partitioning": ["part"]}
        layout |= {"partitioning_flavor": "hive", "existing_data_behavior": "delete_matching"}
        ds.write_dataset(table, f"{name}/t", basename_template="old-{i}", **layout)
        ds.write_dataset(table, f"{name}/t", basename_template="new-{i}", **layout)
        found = ds.dataset(f"{name}/t", filesystem=fs, partitioning="hive")
        assert found.files == [f"{name}/t/part={part}/new-0" for part in range(3)]
        assert found.to_table().sort_by("n").to_pydict() == table.to_pydict()

    def test_a_parquet_writer_left_by_an_exception_leaves_the_old_file(self, fs, name):
        import pyarrow
        import pyarrow.parquet as pq

        fs.pipe_file(f"{name}/a", b"old")
        table = pyarrow.table({"n": [1]})
        with (
            pytest.raises(ZeroDivisionError),
            pq.ParquetWriter(f"{name}/a", table.schema, filesystem=fs) as writer,
        ):
            writer.write_table(table), 1 / 0
        assert fs.cat_file(f"{name}/a") == b"old"


class TestDuckDB:
    @pytest.fixture
    def db(self, fs):
        import duckdb

        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config=offline) as connection:
            connection.register_filesystem(fs)
            connection.sql("CREATE TABLE t AS SELECT n, n % 3 AS part FROM range(300) AS r(n)")
            yield connection

    def test_a_partitioned_copy_is_read_back(self, db, root, url):
        for again in ("", ", OVERWRITE_OR_IGNORE"):
            db.sql(f"COPY t TO '{url}/t' (FORMAT parquet, PARTITION_BY part{again})")
        assert sorted(modfs.listdir(f"{root}/t")) == ["part=0", "part=1", "part=2"]
        query = f"SELECT n, part FROM read_parquet('{url}/t/*/*.parquet') ORDER BY n"
        assert db.sql(query).fetchall() == [(n, n % 3) for n in range(300)]

    def test_a_copy_replaces_a_file(self, db, root, url):
        for limit in (3, 2):
            db.sql(f"COPY (SELECT n FROM t ORDER BY n LIMIT {limit}) TO '{url}/a.csv'")
        assert modfs.listdir(root) == ["a.csv"]
        assert modfs.read_text(f"{root}/a.csv") == "n\n0\n1\n"
        assert db.sql(f"FROM '{url}/a.csv'").fetchall() == [(0,), (1,)]

    def test_a_copy_that_fails_half_way_leaves_the_old_file(self, db, root, url):
        import duckdb

        modfs.write_bytes(f"{root}/a.csv", b"old")
        rows = "SELECT if(n < 200000, n, error('half-way')) FROM range(300000) AS r(n)"
        with pytest.raises(duckdb.Error, match="half-way"):
            db.sql(f"COPY ({rows}) TO '{url}/a.csv'")
        assert modfs.read_bytes(f"{root}/a.csv") == b"old"


def test_a_sharded_zarr_array_is_written_patched_and_replaced(root, url):
    import numpy
    import zarr

    values = numpy.arange(64 * 64, dtype="i4").reshape(64, 64)
    layout = {"shape": values.shape, "dtype": "i4", "shards": (32, 32), "chunks": (8, 8)}
    array = zarr.open_group(f"{url}/g", mode="w").create_array("a", **layout)
    array[:] = values
    array[3, 3] = values[3, 3] = -1
    group = zarr.open_group(f"{url}/g", mode="r")
    assert list(group.array_keys()) == ["a"]
    assert (group["a"][2:5, 30:35] == values[2:5, 30:35]).all()
    assert (group["a"][:] == values).all()
    zarr.open_group(f"{url}/g", mode="w")
    assert modfs.listdir(f"{root}/g") == ["zarr.json"]


class TestDask:
    @pytest.fixture
    def dd(self):
        import dask.dataframe

        return dask.dataframe

    def test_csv_is_written_in_parts_and_read_in_blocks(self, dd, frame, url):
        dd.from_pandas(frame, npartitions=3).to_csv(f"{url}/t/*.csv", index=False)
        found = dd.read_csv(f"{url}/t/*.csv", blocksize=5000)
        assert found.npartitions > 3
        assert found.compute().to_dict("list") == frame.to_dict("list")

    def test_parquet_is_overwritten_and_read(self, dd, frame, url):
        dd.from_pandas(frame, npartitions=4).to_parquet(f"{url}/t")
        dd.from_pandas(frame, npartitions=2).to_parquet(f"{url}/t", overwrite=True)
        assert dd.read_parquet(f"{url}/t").compute().to_dict("list") == frame.to_dict("list")

    def test_a_changed_file_is_not_served_from_an_old_graph(self, root, url):
        from dask.bytes import read_bytes

        keys = set()
        for content in (b"old", b"new"):
            modfs.write_bytes(f"{root}/a", content)
            _, [[block]] = read_bytes(f"{url}/a", sample=False)
            assert pickle.loads(pickle.dumps(block)).compute() == content
            keys.add(block.key)
        assert len(keys) == 2
