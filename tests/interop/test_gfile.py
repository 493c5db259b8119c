import pickle
import zipfile

import pytest

import modfs
from modfs import gfile
from modfs.plugin import Backend, Entry


def fill(root, *names):
    for name in names:
        modfs.write_bytes(f"{root}/{name}", name.encode())


class TestGFile:
    def test_text_and_bytes_are_written_in_either_mode(self, root):
        for mode in ("w", "ab"):
            with gfile.GFile(f"{root}/a", mode) as file:
                file.write("é")
                file.write(b"!")
                assert (file.name, file.mode) == (f"{root}/a", mode)
        assert (gfile.GFile(f"{root}/a").read(), gfile.GFile(f"{root}/a").size()) == ("é!é!", 6)

    def test_positions_count_bytes_in_text_mode(self, root):
        modfs.write_text(f"{root}/a", "aé\nb\nc")
        with gfile.GFile(f"{root}/a") as file:
            assert (file.read(2), file.tell()) == ("aé", 3)
            file.seek(1, 1)
            assert file.next() == "b\n"
            file.seek(-1, whence=2)
            assert (file.read(n=9), file.read()) == ("c", "")

    def test_crlf_ends_a_line_of_text_and_bytes_stay_exact(self, root):
        modfs.write_bytes(f"{root}/a", b"a\r\n\nb")
        with gfile.GFile(f"{root}/a") as text, gfile.GFile(f"{root}/a", "rb") as binary:
            assert text.readlines() == ["a\n", "\n", "b"]
            assert list(binary) == [b"a\r\n", b"\n", b"b"]

    def test_text_cut_inside_a_character_is_an_error(self, on_disk):
        modfs.write_bytes(f"{on_disk}/a", "é".encode()[:1])
        with gfile.GFile(f"{on_disk}/a") as file, pytest.raises(UnicodeDecodeError):
            file.read()

    def test_nothing_is_opened_before_the_first_read_or_write(self, root):
        fill(root, "a")
        gfile.GFile(f"{root}/a", "w").close()
        assert modfs.read_bytes(f"{root}/a") == b"a"
        absent = gfile.GFile(f"{root}/absent")
        with pytest.raises(FileNotFoundError):
            absent.read()

    def test_flush_makes_data_visible_and_a_failure_goes_back_to_it(self, root):
        def log():
            with gfile.GFile(f"{root}/log", "w") as file:
                for line, visible in (("1\n", "1\n"), ("2\n", "1\n2\n")):
                    file.write(line)
                    file.flush()
                    assert modfs.read_text(f"{root}/log") == visible
                raise KeyError

        with pytest.raises(KeyError):
            log()
        assert modfs.read_text(f"{root}/log") == "1\n2\n"

    def test_flush_works_on_a_plugin_that_promises_no_durability(self, default):
        files = {}

        class Plain(Backend):
            api = (1, 0)

            def stat(self, path):
                if path not in files:
                    raise FileNotFoundError
                return Entry(path, len(files[path]))

            def read(self, path, offset, length):
                self.stat(path)
                return files[path][offset:][:length]

            def write(self, path, source, options):
                files[path] = source.read()

        default.register("plain", Plain)
        with gfile.GFile("plain://x/log", "w") as file:
            file.write("1")
            file.flush()
            assert files == {"log": b"1"}
            file.write("2")
            assert file.tell() == 2
        assert files == {"log": b"12"}

    def test_an_exception_leaves_the_old_content(self, root):
        fill(root, "a")
        with pytest.raises(ZeroDivisionError), gfile.GFile(f"{root}/a", "w") as file:
            file.write("new"), 1 / 0
        assert modfs.read_bytes(f"{root}/a") == b"a"

    def test_a_closed_file_opens_again(self, root):
        file = gfile.GFile(f"{root}/a", "w")
        for text in ("first", "2nd"):
            file.write(text)
            file.close()
        reader = gfile.GFile(f"{root}/a")
        assert (reader.read(2), reader.close(), reader.read()) == ("2n", None, "2nd")

    def test_a_file_that_was_discarded_takes_no_late_write(self, root):
        with pytest.raises(ZeroDivisionError), gfile.GFile(f"{root}/a", "w") as file:
            file.write("new"), 1 / 0
        with pytest.raises(ValueError, match="closed"):
            file.write("trailer")

    def test_a_plus_mode_reads_what_it_wrote(self, root):
        fill(root, "old")
        with gfile.GFile(f"{root}/old", "w+") as file:
            file.write("one")
            assert file.read() == "one"
            file.write("two")
            assert file.read() == "two"

    def test_the_wrong_mode_is_refused(self, root):
        fill(root, "a")
        with pytest.raises(PermissionError):
            gfile.GFile(f"{root}/a").write("x")
        with pytest.raises(PermissionError):
            gfile.GFile(f"{root}/a", "w").read()
        with pytest.raises(modfs.UnsupportedOperationError):
            gfile.GFile(f"{root}/a", "r+").write("x")
        with pytest.raises(ValueError, match="mode"):
            gfile.GFile(f"{root}/a", "z")
        assert modfs.read_bytes(f"{root}/a") == b"a"

    def test_pickle_numpy_and_zipfile_use_it(self, root):
        import numpy

        with gfile.GFile(f"{root}/a", "wb") as file:
            pickle.dump({"step": 13}, file, protocol=0)
            numpy.save(file, numpy.arange(5))
        with gfile.GFile(f"{root}/a", "rb") as file:
            assert pickle.load(file) == {"step": 13}
            assert numpy.load(file).tolist() == [0, 1, 2, 3, 4]
        with gfile.GFile(f"{root}/z", "wb") as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("inner", b"data")
        with gfile.GFile(f"{root}/z", "rb") as file, zipfile.ZipFile(file) as archive:
            assert archive.read("inner") == b"data"


@pytest.mark.parametrize("call", [gfile.copy, gfile.rename])
def test_a_target_is_replaced_only_with_overwrite(root, call):
    fill(root, "a", "b")
    with pytest.raises(FileExistsError):
        call(f"{root}/a", f"{root}/b")
    assert modfs.read_bytes(f"{root}/b") == b"b"
    assert call(src=f"{root}/a", dst=f"{root}/b", overwrite=True) is None
    assert modfs.read_bytes(f"{root}/b") == b"a"
    assert gfile.exists(f"{root}/a") == (call is gfile.copy)


def test_copy_takes_files_only(root):
    fill(root, "a", "d/b")
    for source, target in (("d", "e"), ("a", "d")):
        with pytest.raises(IsADirectoryError):
            gfile.copy(f"{root}/{source}", f"{root}/{target}", overwrite=True)


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("a?", "a* a- a1 a2 a]"),
        ("a[1-2]", "a1 a2"),
        ("a[^1]", "a* a- a2 a]"),
        (r"a\*", "a*"),
        (r"a[1\-\]]", "a- a1 a]"),
        ("**/b", "d/b"),
        ("*h", ".h"),
        ("absent/*", ""),
    ],
)
def test_glob_follows_tensorflows_grammar(on_disk, pattern, matches):
    fill(on_disk, "a1", "a2", "a*", "a-", "a]", ".h", "b", "d/b", "d/e/b")
    assert gfile.glob(f"{on_disk}/{pattern}") == [f"{on_disk}/{m}" for m in matches.split()]


def test_glob_takes_several_patterns(root):
    fill(root, "a.x", "b.y")
    assert gfile.glob(iter([f"{root}/*.y", f"{root}/*.x"])) == [f"{root}/b.y", f"{root}/a.x"]


def test_directories_are_made_listed_walked_and_removed(root):
    with pytest.raises(FileNotFoundError):
        gfile.mkdir(f"{root}/d/e")
    for make in (gfile.makedirs, gfile.makedirs, gfile.mkdir):
        make(path=gfile.join(root, "d", "e"))
    fill(root, "d/a", "b", "c")
    with pytest.raises(FileExistsError):
        gfile.mkdir(f"{root}/b")
    assert sorted(gfile.listdir(f"{root}/d")) == ["a", "e"]
    levels = [(f"{root}/d", ["e"], ["a"]), (f"{root}/d/e", [], [])]
    assert list(gfile.walk(f"{root}/d")) == levels
    assert list(gfile.walk(top=f"{root}/d", topdown=False)) == levels[::-1]
    gfile.rmtree(f"{root}/d")
    gfile.rmtree(f"{root}/b")
    gfile.remove(f"{root}/c")
    assert gfile.listdir(root) == []


@pytest.mark.parametrize("empty", ["", b""])
def test_the_empty_path_is_absent_and_needs_no_making(default, empty):
    gfile.makedirs(empty)
    assert (gfile.exists(empty), gfile.isdir(empty)) == (False, False)


def test_stat_takes_bytes_and_paths_too(root):
    fill(root, "d/a")
    for path in (f"{root}/d/a".encode(), modfs.Path(root, "d/a")):
        found = gfile.stat(path)
        assert (found.length, found.is_directory) == (3, False)
        assert found.mtime_nsec == modfs.stat(f"{root}/d/a").mtime_ns
    assert gfile.stat(f"{root}/d").is_directory
    assert (gfile.isdir(f"{root}/d"), gfile.isdir(f"{root}/absent")) == (True, False)


def test_walk_passes_over_an_absent_directory(root):
    errors = []
    assert list(gfile.walk(f"{root}/absent")) == []
    assert list(gfile.walk(f"{root}/absent", onerror=errors.append)) == []
    assert [type(error) for error in errors] == [FileNotFoundError]


@pytest.mark.parametrize("call", [gfile.exists, gfile.isdir, lambda top: list(gfile.walk(top))])
def test_a_refusal_is_not_absence(refused, call):
    with pytest.raises(PermissionError):
        call(refused)


def test_the_schemes_are_listed(default):
    assert {"", "file", "s3"} <= set(gfile.get_registered_schemes())
