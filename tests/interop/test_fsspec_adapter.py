import gc
import gzip
import json
import os
import pickle
import zipfile

import fsspec
import pytest

import modfs
from modfs.interop.fsspec_adapter import ModfsFileSystem


def contents(root):
    entries = modfs.scandir(root, recursive=True)
    return {e.path[len(root) + 1 :]: modfs.read_bytes(e.path) for e in entries if not e.is_dir}


def fill(root, *names):
    for name in names:
        modfs.write_bytes(f"{root}/{name}", name.encode())


class TestNames:
    def test_a_url_reaches_any_scheme(self, default):
        with fsspec.open("modfs://mem/interop/a.txt", "w") as file:
            file.write("é")
        assert modfs.read_bytes("mem://interop/a.txt") == "é".encode()

    def test_every_spelling_names_the_same_file(self, fs, root, name):
        modfs.write_bytes(f"{root}/a b", b"data")
        path = modfs.Path(root) / "a b"
        for spelling in (f"{name}/a b", f"modfs://{name}/a b", path, path.as_uri()):
            assert fs.cat_file(spelling) == b"data"
            assert fs.glob(spelling) == [f"{name}/a b"]

    @pytest.mark.parametrize("bad", ["", "/", "/tmp/a", "modfs://", "modfs:///tmp/a"])
    def test_a_name_without_a_scheme_is_refused(self, fs, bad):
        with pytest.raises(modfs.InvalidURIError, match="modfs://s3/bucket/key"):
            fs.ls(bad)

    @pytest.mark.parametrize("odd", ["a[1].txt", "a?versionId=1", "a*", "a#b", "50%20", " é "])
    def test_a_name_that_exists_is_literal(self, fs, root, name, odd, tmp_path):
        fill(root, odd, "a1.txt")
        assert fs.ls(name, detail=False) == sorted([f"{name}/{odd}", f"{name}/a1.txt"])
        assert fs.cat(f"{name}/{odd}") == odd.encode()
        fs.get(f"{name}/{odd}", str(tmp_path / odd))
        fs.put(str(tmp_path / odd), f"{name}/put")
        fs.cp(f"{name}/{odd}", f"{name}/copied")
        fs.rm(f"{name}/{odd}")
        assert contents(root) == {"a1.txt": b"a1.txt", "put": odd.encode(), "copied": odd.encode()}

    def test_an_absent_name_with_brackets_removes_and_moves_nothing_else(self, fs, root, name):
        fill(root, "a1.txt")
        with pytest.raises(FileNotFoundError):
            fs.rm(f"{name}/a[1].txt")
        with pytest.raises(FileNotFoundError):
            fs.mv(f"{name}/a[1].txt", f"{name}/b")
        assert contents(root) == {"a1.txt": b"a1.txt"}

    def test_keys_with_empty_and_dotted_names_are_listed_and_stay_inside(self, moto, tmp_path):
        bucket = moto.new_bucket()
        keys = ["d/../../escape", "d/a//b", "d/plain"]
        for key in keys:
            moto.put(bucket, key, key.encode())
        fs = ModfsFileSystem(config={"s3": moto.options})
        for maxdepth in (None, 9):
            found = fs.find(f"s3/{bucket}/d", maxdepth=maxdepth)
            assert [fs.cat_file(name).decode() for name in found] == keys
        for source, maxdepth in (("d", None), ("d", 9), ("d/*", None)):
            with pytest.raises((modfs.InvalidURIError, modfs.TransferError)):
                fs.get(f"s3/{bucket}/{source}", f"{tmp_path}/x/y/z", True, maxdepth=maxdepth)
        assert not list(tmp_path.rglob("escape"))


class TestOptions:
    def test_a_pickled_filesystem_keeps_its_configuration(self, minio, bucket):
        fs = ModfsFileSystem(config={"other": {"plugin": "s3", **minio.options}})
        pickled = pickle.dumps(fs)
        ModfsFileSystem.clear_instance_cache()
        pickle.loads(pickled).pipe_file(f"other/{bucket}/pickled", b"data")
        assert minio.get(bucket, "pickled") == b"data"

    def test_an_option_meant_for_s3fs_is_refused_and_not_ignored(self):
        with pytest.raises(modfs.ConfigError, match="endpoint_url"):
            fsspec.filesystem("modfs", endpoint_url="http://127.0.0.1:9")

    def test_secrets_can_be_left_out_of_its_description(self, minio):
        fs = ModfsFileSystem(config={"s3": minio.options})
        secret = minio.options["secret_access_key"]
        assert secret not in repr(fs) + fs.to_json(include_password=False)
        assert json.loads(fs.to_json())["config"] == {"s3": minio.options}


class TestAsking:
    @pytest.mark.parametrize("call", ["exists", "isdir", "isfile", "ls", "find", "du", "walk"])
    def test_a_refusal_is_not_absence(self, fs, refused, call):
        with pytest.raises(PermissionError):
            list(getattr(fs, call)(refused))

    def test_a_refusal_is_not_an_empty_glob(self, fs, refused):
        with pytest.raises(PermissionError):
            fs.glob(f"{refused}/*.csv")

    def test_an_absent_directory_holds_nothing(self, fs, name):
        absent = f"{name}/absent"
        assert fs.find(absent) == fs.glob(f"{absent}/*") == list(fs.walk(absent)) == []

    def test_no_listing_is_cached(self, fs, root, name):
        assert fs.ls(name) == []
        fill(root, "new")
        assert fs.ls(name) == [fs.info(f"{name}/new")]

    def test_find_agrees_with_a_walk(self, fs, root, name):
        fill(root, "a", "b/c/d", "b/e")
        modfs.mkdir(f"{root}/empty")
        below = ["", "/a", "/b", "/b/c", "/b/c/d", "/b/e", "/empty"]
        for maxdepth in (None, 9):
            assert fs.find(name, maxdepth, withdirs=True) == [name + each for each in below]
        assert fs.du(name) == len("a" + "b/c/d" + "b/e")

    def test_a_walk_can_be_pruned(self, fs, root, name):
        fill(root, "keep/a", "skip/b")
        seen = []
        for _, dirs, files in fs.walk(name):
            dirs[:] = [each for each in dirs if each != "skip"]
            seen += files
        assert seen == ["a"]

    def test_ukey_follows_an_edit_that_keeps_the_size(self, fs, name):
        fs.pipe_file(f"{name}/a", b"old")
        before = fs.ukey(f"{name}/a")
        assert fs.ukey(f"{name}/a") == before
        fs.pipe_file(f"{name}/a", b"new")
        assert fs.ukey(f"{name}/a") != before


class TestReading:
    def test_ranges_are_slices(self, fs, name):
        data = bytes(range(20))
        fs.pipe_file(f"{name}/a", data)
        bounds = [(None, None), (3, 7), (-4, None), (None, -4), (-99, 2), (9, 3), (30, 40), (0, 0)]
        expected = [data[start:end] for start, end in bounds]
        assert [fs.cat_file(f"{name}/a", *each) for each in bounds] == expected
        starts, ends = map(list, zip(*bounds, (0, 1), strict=True))
        *found, absent = fs.cat_ranges([f"{name}/a"] * len(bounds) + [f"{name}/b"], starts, ends)
        assert found == expected
        assert isinstance(absent, FileNotFoundError)

    def test_a_pickled_reader_goes_on_where_it_was(self, fs, name):
        fs.pipe_file(f"{name}/a", b"abcdef")
        with fs.open(f"{name}/a") as file:
            assert (file.read(2), file.size) == (b"ab", 6)
            with pickle.loads(pickle.dumps(file)) as again:
                assert again.read() == b"cdef"

    def test_it_can_be_chained_with_other_protocols(self, url, tmp_path):
        with fsspec.open(f"simplecache::{url}/b", "wb") as file:
            file.write(b"cached")
        cache = {"cache_storage": str(tmp_path / "cache")}
        with fsspec.open(f"filecache::{url}/b", filecache=cache) as file:
            assert file.read() == b"cached"
        with fsspec.open(f"{url}/a.zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("inner", b"zipped")
        with fsspec.open(f"zip://inner::{url}/a.zip") as file:
            assert file.read() == b"zipped"


@pytest.mark.parametrize("mode", ["w", "wb"])
@pytest.mark.parametrize("compression", [None, "gzip"])
class TestClosing:
    @pytest.fixture(params=["fs.open", "fsspec.open"])
    def start(self, request, fs, url, mode, compression):
        """Open the file, which holds `old`, and write `new`. Give what the caller would close."""
        fs.pipe_file(f"{url}/a", gzip.compress(b"old") if compression else b"old")

        def start():
            if request.param == "fs.open":
                handle = file = fs.open(f"{url}/a", mode, compression=compression)
            else:
                handle = fsspec.open(f"{url}/a", mode, compression=compression)
                file = handle.open()
            file.write("new" if mode == "w" else b"new")
            return handle

        return start

    @pytest.fixture
    def stored(self, root, compression):
        return lambda: (gzip.decompress if compression else bytes)(modfs.read_bytes(f"{root}/a"))

    def test_close_publishes(self, start, stored):
        handle = start()
        assert stored() == b"old"
        handle.close()
        assert stored() == b"new"

    def test_close_under_a_new_exception_discards_and_raises_it_again(self, start, stored):
        handle = start()
        try:
            raise KeyError
        except KeyError:
            with pytest.raises(KeyError, match="discarded"):
                handle.close()
        assert stored() == b"old"

    def test_a_file_never_closed_is_discarded(self, start, stored):
        with pytest.warns(Warning, match="never closed"):
            start(), gc.collect()
        assert stored() == b"old"


class TestOlderExceptions:
    def test_a_checkpoint_written_in_an_except_block_is_published(self, fs, name):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            with fsspec.open(f"modfs://{name}/checkpoint", "wb") as file:
                file.write(b"state")
        assert fs.cat_file(f"{name}/checkpoint") == b"state"

    def test_the_exception_of_an_enclosing_block_is_older_too(self, fs, name):
        try:
            raise KeyError
        except KeyError:
            try:
                raise IndexError
            except IndexError:
                file = fs.open(f"{name}/checkpoint", "wb")
            file.write(b"state")
            file.close()
        assert fs.cat_file(f"{name}/checkpoint") == b"state"

    @pytest.mark.parametrize("same", [False, True])
    def test_a_checkpoint_that_fails_in_an_except_block_is_discarded(self, fs, name, same):
        def save(error):
            with fsspec.open(f"modfs://{name}/checkpoint", "wb") as file:
                file.write(b"half")
                raise error

        try:
            raise KeyError
        except KeyError as error:
            with pytest.raises(KeyError):
                save(error if same else KeyError())
        assert not fs.exists(f"{name}/checkpoint")

    def test_an_exception_that_was_dealt_with_does_not_count(self, fs, name):
        with fs.open(f"{name}/a", "wb") as file:
            with pytest.raises(TypeError):
                file.write("text")
            file.write(b"bytes")
        assert fs.cat_file(f"{name}/a") == b"bytes"


class TestTransactions:
    @staticmethod
    def write_three(fs, name, tmp_path):
        (tmp_path / "c").write_bytes(b"c")
        with fs.open(f"{name}/a", "w") as file:
            file.write("a")
        fs.pipe_file(f"{name}/b", b"b")
        fs.put(str(tmp_path / "c"), f"{name}/c")

    def test_files_appear_when_it_ends(self, fs, root, name, tmp_path):
        with fs.transaction:
            self.write_three(fs, name, tmp_path)
            assert contents(root) == {}
        assert contents(root) == {"a": b"a", "b": b"b", "c": b"c"}

    def test_nothing_appears_if_it_fails(self, fs, root, name, tmp_path):
        with pytest.raises(ZeroDivisionError), fs.transaction:
            self.write_three(fs, name, tmp_path), 1 / 0
        assert contents(root) == {}

    def test_a_file_left_open_is_published_whole(self, fs, root, name):
        with fs.transaction:
            fs.open(f"{name}/text", "w").write("text")
            fs.open(f"{name}/packed", "wb", compression="gzip").write(b"packed")
            wrapper = gzip.GzipFile(fileobj=fs.open(f"{name}/wrapped", "wb"), mode="wb")
            wrapper.write(b"wrapped")
        found = contents(root)
        assert found.pop("text") == b"text"
        assert [gzip.decompress(found[it]) for it in sorted(found)] == [b"packed", b"wrapped"]


class TestMovingAndRemoving:
    @pytest.mark.parametrize("call", ["cp", "mv"])
    @pytest.mark.parametrize("targets", ["ba", "bc"])
    def test_no_source_is_replaced_before_it_is_read(self, fs, root, name, call, targets):
        fill(root, "a", "b")
        with pytest.raises(FileExistsError, match="before that is read"):
            getattr(fs, call)([f"{name}/a", f"{name}/b"], [f"{name}/{it}" for it in targets])
        assert contents(root) == {"a": b"a", "b": b"b"}

    @pytest.mark.parametrize("call", ["cp", "mv"])
    def test_a_rotation_keeps_its_order(self, fs, root, name, call):
        fill(root, *"012345")
        sources, targets = ([f"{name}/{it}" for it in each] for each in ("543210", "654321"))
        getattr(fs, call)(sources, targets)
        assert b"".join(contents(root)[it] for it in "123456") == b"012345"

    @pytest.mark.parametrize(
        ("source", "target", "options", "after"),
        [
            ("d/a", "x", {}, "x d/e/b t/k"),
            ("d/a", "t", {}, "t/a d/e/b t/k"),
            ("d/a", "d/a", {}, "d/a d/e/b t/k"),
            ("d", "x", {}, "x/a x/e/b t/k"),
            ("d", "t", {"recursive": True}, "t/d/a t/d/e/b t/k"),
            ("d/", "t", {"recursive": True}, "t/a t/e/b t/k"),
            ("d/*", "t", {}, "t/a d/e/b t/k"),
            ("d/*", "t", {"recursive": True}, "t/a t/e/b t/k"),
            ("d", "x", {"recursive": True, "maxdepth": 1}, "x/a d/e/b t/k"),
        ],
    )
    def test_mv_loses_nothing(self, fs, root, name, source, target, options, after):
        before = ["d/a", "d/e/b", "t/k"]
        fill(root, *before)
        fs.mv(f"{name}/{source}", f"{name}/{target}", **options)
        assert contents(root) == dict(zip(after.split(), map(str.encode, before), strict=True))

    @pytest.mark.parametrize("target", ["d/x", "d/x/y", "d/empty/"])
    def test_a_refused_copy_into_itself_changes_nothing(self, fs, root, name, target):
        fill(root, "d/a")
        fs.mkdir(f"{name}/d/empty")
        before = fs.find(name, withdirs=True)
        with pytest.raises(modfs.TransferError, match="overlap"):
            fs.cp(f"{name}/d", f"{name}/{target}", recursive=True)
        assert fs.find(name, withdirs=True) == before

    def test_an_empty_directory_is_copied(self, fs, name):
        fs.mkdir(f"{name}/empty")
        fs.cp(f"{name}/empty", f"{name}/new/copy", recursive=True)
        assert fs.isdir(f"{name}/new/copy")

    def test_two_sources_with_one_target_are_refused(self, fs, root, name):
        fill(root, "a/x", "b/x")
        with pytest.raises(FileExistsError, match="both"):
            fs.mv([f"{name}/a/x", f"{name}/b/x"], f"{name}/t/")
        assert contents(root) == {"a/x": b"a/x", "b/x": b"b/x"}

    @pytest.mark.parametrize(
        ("path", "options", "left"),
        [
            ("d/*.csv", {}, "d/e/b.csv d/k"),
            ("d/**/*.csv", {}, "d/k"),
            ("d/**", {"recursive": True}, ""),
            ("d", {"recursive": True}, ""),
            ("d", {"recursive": True, "maxdepth": 1}, "d/e/b.csv"),
        ],
    )
    def test_rm_removes_what_it_is_told(self, fs, root, name, path, options, left):
        fill(root, "d/a.csv", "d/e/b.csv", "d/k", "d2")
        fs.rm(f"{name}/{path}", **options)
        assert sorted(contents(root)) == [*left.split(), "d2"]

    def test_rm_needs_recursive_for_a_directory(self, fs, root, name):
        fill(root, "d/a")
        with pytest.raises(IsADirectoryError):
            fs.rm(f"{name}/d")
        assert contents(root) == {"d/a": b"d/a"}

    @pytest.mark.parametrize("path", ["d", "d/*", "d/**", "d/link", "d/link/"])
    def test_rm_never_follows_a_link(self, fs, on_disk, path):
        fill(on_disk, "kept/a", "d/b")
        os.symlink("../kept", f"{on_disk}/d/link")
        fs.rm(f"file{on_disk}/{path}", recursive=True)
        assert not os.path.lexists(f"{on_disk}/d/link")
        assert contents(f"{on_disk}/kept") == {"a": b"kept/a"}

    def test_a_failed_get_leaves_the_local_file(self, fs, name, tmp_path):
        (tmp_path / "local").write_bytes(b"old")
        with pytest.raises(FileNotFoundError):
            fs.get(f"{name}/absent", tmp_path / "local")
        assert (tmp_path / "local").read_bytes() == b"old"

    def test_put_in_create_mode_replaces_nothing(self, fs, root, name, tmp_path):
        fill(root, "a")
        (tmp_path / "local").write_bytes(b"new")
        with pytest.raises(FileExistsError):
            fs.put(tmp_path / "local", f"{name}/a", mode="create")
        fs.put(tmp_path / "local", f"{name}/b", mode="create")
        assert contents(root) == {"a": b"a", "b": b"new"}
