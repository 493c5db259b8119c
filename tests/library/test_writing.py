"""Writing, appending, `sync`, exclusive creation and compare-and-swap."""

import array
import contextlib
import io

import pytest

import modfs
from tests.library.helpers import MIB, PART, assert_same, crashing, in_threads, noise
from tests.support.schemes import BUNDLED, S3, only


def test_bytes_and_text_come_back_as_written(fs, place):
    for data in (b"", b"\0", bytes(range(256)), b"shorter"):
        assert fs.read_bytes(place.put("a", data)) == data
    fs.write_text(place / "a", "grüß\n")
    assert fs.read_bytes(place / "a") == "grüß\n".encode()
    assert fs.read_text(place / "a") == "grüß\n"
    fs.write_text(place / "a", "grüß", encoding="latin-1")
    assert fs.read_bytes(place / "a") == b"gr\xfc\xdf"
    assert fs.read_text(place / "a", encoding="latin-1") == "grüß"


def test_a_write_creates_its_parents(fs, place):
    place.put("a/b/c", b"whole")
    for mode in ("wb", "ab"):
        with fs.open(place / f"{mode}/b/c", mode) as file:
            file.write(b"streamed")
    assert place.files() == {"a/b/c": b"whole", "wb/b/c": b"streamed", "ab/b/c": b"streamed"}
    assert fs.isdir(place / "a/b")


def test_any_buffer_is_written_as_its_bytes(fs, place):
    numbers = array.array("i", range(1000))
    fs.write_bytes(place / "whole", numbers)
    with fs.open_writable(place / "stream") as file:
        assert file.write(numbers) == file.tell() == 4000
    assert place.files() == {"whole": numbers.tobytes(), "stream": numbers.tobytes()}


def test_a_buffer_may_be_reused_as_soon_as_write_returns(fs, place):
    buffer = bytearray(3 * MIB)
    with fs.open_writable(place / "a") as file:
        for letter in b"abcd":
            buffer[:] = bytes([letter]) * len(buffer)
            file.write(buffer)
        buffer.clear()
    assert_same(fs.read_bytes(place / "a"), b"".join(bytes([n]) * 3 * MIB for n in b"abcd"))


def test_data_of_the_wrong_type_changes_nothing(fs, place):
    uri = place.put("a", b"old")
    for write, data in [(fs.write_bytes, "text"), (fs.write_bytes, 5), (fs.write_text, b"bytes")]:
        with pytest.raises(TypeError):
            write(uri, data)
    with pytest.raises(UnicodeEncodeError):
        fs.write_text(uri, "grüß", encoding="ascii")
    assert place.files() == {"a": b"old"}


@pytest.mark.parametrize("size", [PART - 1, PART, PART + 1, 2 * PART])
@only("disk", "minio")
def test_sizes_around_a_part_boundary_come_back_exact(fs, place, size):
    data = noise(size)
    with fs.open(place / "stream", "wb") as file:
        for offset in range(0, size, MIB + 7):
            file.write(data[offset : offset + MIB + 7])
    assert_same(fs.read_bytes(place / "stream"), data)
    with fs.open(place.put("whole", data), "rb") as file:
        assert_same(b"".join(iter(lambda: file.read(MIB - 3), b"")), data)
    assert place.leftovers("stream") == place.leftovers("whole") == []


def test_only_close_publishes(fs, place):
    uri = place.put("a", b"old")
    file = fs.open_writable(uri)
    file.write(b"new")
    file.flush()
    assert (file.tell(), fs.read_bytes(uri)) == (3, b"old")
    file.close()
    assert fs.read_bytes(uri) == b"new"


def test_a_writer_that_gets_no_bytes_makes_an_empty_file(fs, place):
    fs.open(place.put("replaced", b"old"), "wb").close()
    fs.open(place / "created", "w").close()
    fs.open(place / "appended", "ab").close()
    assert place.files() == {"replaced": b"", "created": b"", "appended": b""}


def test_a_closed_writer_takes_nothing_more(fs, place):
    with fs.open_writable(place / "a") as file:
        file.write(b"first")
    place.put("a", b"second")
    file.close()
    file.abort()
    for call in (lambda: file.write(b"late"), file.sync):
        with pytest.raises(ValueError, match="closed"):
            call()
    assert place.files() == {"a": b"second"}


def test_a_file_can_be_rewritten_from_itself(fs, place):
    uri = place.put("a", b"one\ntwo\n")
    with fs.open(uri, "w") as target, fs.open(uri) as source:
        target.writelines(line.upper() for line in source)
    assert fs.read_bytes(uri) == b"ONE\nTWO\n"


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_sync_stores_everything_so_far_under_the_name(fs, place, mode):
    uri, stored, written = place.put("a", b"old"), b"old", b""
    with fs.open(uri, mode) as file:
        for line in (b"", b"one\n", b"two\n", b"", b"three\n", b"four\n"):
            file.write(line if "b" in mode else line.decode())
            file.flush()
            assert fs.read_bytes(uri) == stored
            file.sync()
            stored = written = written + line
            assert fs.read_bytes(uri) == stored
    assert place.files() == {"a": stored}
    assert place.leftovers("a") == []


def test_a_failure_after_sync_returns_to_that_sync(fs, place):
    with crashing(fs.open_writable(place.put("a", b"old"))) as file:
        for word in (b"one", b"two", b"three"):
            file.write(word)
            file.sync()
        file.write(b"lost")
        file.flush()
    assert place.files() == {"a": b"onetwothree"}
    assert place.leftovers("a") == []


def test_append_adds_to_the_end_and_tells_the_whole_length(fs, place):
    uri = place.put("a", b"one\n")
    with fs.open_writable(uri, append=True) as file:
        assert file.tell() == 4
        file.write(b"two\n")
        file.sync()
        assert (file.tell(), fs.read_bytes(uri)) == (8, b"one\ntwo\n")
        file.write(b"three\n")
    with fs.open(uri, "a") as file:
        file.write("four\n")
    fs.open(uri, "ab").close()
    assert fs.read_bytes(uri) == b"one\ntwo\nthree\nfour\n"


def test_an_append_that_an_exception_ends_keeps_what_was_written(fs, place):
    uri = place.put("a", b"old")
    with crashing(fs.open(uri, "ab")) as file:
        file.write(b"new")
    assert fs.read_bytes(uri) == b"oldnew"


@pytest.mark.parametrize("old", [b"old.", None])
def test_of_two_appenders_neither_is_lost_in_silence(fs, place, old):
    uri = place.put("a", old) if old else place / "a"
    first, second = fs.open(uri, "ab"), fs.open(uri, "ab")
    first.write(b"first.")
    second.write(b"second.")
    first.close()
    expected = (old or b"") + b"first."
    with contextlib.suppress(modfs.SourceChangedError):
        second.close()
        expected += b"second."
    assert fs.read_bytes(uri) == expected


@only("disk", "mem", "minio")
def test_racing_appenders_lose_no_line_that_they_were_told_is_stored(fs, place):
    uri = place.put("log", b"")

    def append(number):
        with contextlib.suppress(modfs.SourceChangedError):
            with fs.open(uri, "a") as file:
                file.write(f"{number}\n")
            return str(number)

    stored = sorted(filter(None, in_threads(6, append)))
    assert stored
    assert sorted(fs.read_text(uri).split()) == stored


@only(*BUNDLED)
def test_exclusive_creation_with_nothing_written_leaves_an_existing_file_alone(fs, place):
    with pytest.raises(FileExistsError):
        fs.open(place.put("a", b"old"), "xb").close()
    assert place.files() == {"a": b"old"}


@pytest.mark.parametrize("size", [3, PART + 1])
@only("disk", "mem", "minio")
def test_exclusive_creation_loses_to_a_file_that_appears_before_close(fs, place, size):
    file = fs.open(place / "a", "xb")
    file.write(bytes(size))
    place.put("a", b"theirs")
    with pytest.raises(FileExistsError):
        file.close()
    assert file.closed
    assert place.files() == {"a": b"theirs"}
    assert place.leftovers("a") == []


@only("disk", "mem", "minio")
def test_one_of_many_exclusive_creators_wins(fs, place):
    def create(number):
        with contextlib.suppress(FileExistsError):
            with fs.open(place / "new/lock", "x") as file:
                file.write(str(number))
            return str(number)

    assert list(filter(None, in_threads(8, create))) == [fs.read_text(place / "new/lock")]


@only(*BUNDLED)
def test_an_exclusive_writer_goes_on_after_its_own_sync(fs, place):
    with fs.open(place / "a", "xb") as file:
        file.write(b"one")
        file.sync()
        file.write(b"two")
    assert place.files() == {"a": b"onetwo"}


def swap(fs, uri, version, data):
    with fs.open_writable(uri, if_version=version) as file:
        file.write(data)


@only(*BUNDLED)
def test_compare_and_swap_replaces_only_the_named_version(fs, place):
    uri = place.put("a", b"one")
    first = fs.stat(uri).version
    swap(fs, uri, first, b"two")
    with pytest.raises(modfs.SourceChangedError) as caught:
        swap(fs, uri, first, b"six")
    assert (caught.value.filename, fs.read_bytes(uri)) == (uri, b"two")
    second = fs.stat(uri).version
    fs.remove(uri)
    with pytest.raises(modfs.SourceChangedError):
        swap(fs, uri, second, b"ten")
    assert place.files() == {}


@only(*BUNDLED)
def test_compare_and_swap_is_checked_at_every_publication(fs, place):
    uri = place.put("a", b"old")
    file = fs.open_writable(uri, if_version=fs.stat(uri).version)
    for word in (b"one", b"two"):
        file.write(word)
        file.sync()
    file.write(b"three")
    place.put("a", b"theirs")
    with pytest.raises(modfs.SourceChangedError):
        file.close()
    assert place.files() == {"a": b"theirs"}


@only("disk", "mem", "minio")
def test_a_counter_under_compare_and_swap_loses_no_increment(fs, place):
    uri = place.put("counter", b"0")

    def increment(_):
        for _ in range(200):
            with contextlib.suppress(modfs.SourceChangedError):
                version = fs.stat(uri).version
                return swap(fs, uri, version, b"%d" % (int(fs.read_bytes(uri)) + 1))
        raise AssertionError("starved")

    in_threads(6, increment)
    assert fs.read_bytes(uri) == b"6"


@only("five")
def test_a_guarantee_that_the_plugin_lacks_is_refused(fs, place):
    uri = place.put("a", b"old")
    with pytest.raises(modfs.UnsupportedOperationError) as caught:
        fs.open(place / "b", "x")
    assert isinstance(caught.value, io.UnsupportedOperation)
    with pytest.raises(modfs.UnsupportedOperationError):
        fs.open_writable(uri, if_version="1")
    assert place.files() == {"a": b"old"}


@only(*S3)
def test_a_write_creates_no_bucket(fs, place):
    bucket = place.bucket_and_key("")[0] + "-absent"
    for call in (lambda uri: fs.write_bytes(uri, b"x"), fs.makedirs):
        with pytest.raises(FileNotFoundError):
            call(f"s3://{bucket}/a")
    assert not fs.exists(f"s3://{bucket}")
