import base64
import errno
import gzip
import hashlib
import io
import os
import random
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from modfs_http import streams
from tests.support.http_servers import File, answer, in_turn, silence

DATA = random.Random(1).randbytes(300_000)
OTHER = random.Random(2).randbytes(300_000)
LONG_AGO = 1_700_000_000

MANNERS = {
    "ranges": {},
    "ranges and a date": {"etag": False, "modified": LONG_AGO},
    "ranges and no validator": {"etag": False},
    "short ranges": {"longest_range": 70_000},
    "chunked ranges": {"framing": "chunked"},
    "no ranges": {"ranges": False},
    "no length": {"ranges": False, "framing": "chunked", "etag": False},
    "no marked end": {"ranges": False, "framing": "close", "etag": False},
}


@pytest.fixture(params=MANNERS)
def manners(request):
    return MANNERS[request.param]


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(streams, "KEPT_IN_MEMORY", 1000)


@pytest.mark.parametrize("content", [b"", b"x", DATA], ids=len)
def test_every_kind_of_server_gives_the_whole_file(fs, server, manners, content):
    url = server.serve(File(content, **manners))
    assert fs.read_bytes(url) == content
    with fs.open(url, "rb") as file:
        assert file.read(7) + file.read() == content


def test_ranges_in_any_order_from_many_threads_are_right(fs, server, manners, little_memory):
    spans = [(0, 5000), (250_000, 10), (3, 100_000), (299_990, 100), (300_000, 1), (400_000, 1)] * 3
    with fs.open_random(server.serve(File(DATA, **manners))) as file, ThreadPoolExecutor(4) as pool:
        assert file.read_at(0, 5000) == DATA[:5000]
        found = list(pool.map(lambda span: file.read_at(*span), spans))
    assert found == [DATA[offset : offset + length] for offset, length in spans]


def test_a_zip_archive_opens_from_every_kind_of_server(fs, server, manners):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a", DATA)
        archive.writestr("b", OTHER)
    url = server.serve(File(packed.getvalue(), **manners))
    with fs.open(url, "rb") as file, zipfile.ZipFile(file) as archive:
        assert (archive.read("b"), archive.read("a")) == (OTHER, DATA)


def test_a_small_file_takes_one_request(fs, server):
    assert fs.read_bytes(server.serve(File(DATA))) == DATA
    assert len(server.requests) == 1


def test_a_range_fetches_only_itself_over_one_connection(fs, server):
    with fs.open_random(server.serve(File(DATA))) as file:
        assert file.read_at(200_000, 100) == DATA[200_000:200_100]
    assert server.bytes_sent == 101
    assert len({request.client_port for request in server.requests}) == 1


def test_reading_in_order_takes_one_reply_and_no_disk(fs, server, little_memory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    with fs.open_random(server.serve(File(DATA, ranges=False))) as file:
        assert b"".join(file.read_at(at, 1000) for at in range(0, 300_000, 1000)) == DATA
    assert len(server.requests) == 1


def test_reading_backwards_without_ranges_fetches_at_most_twice(fs, server, little_memory):
    with fs.open_random(server.serve(File(DATA, ranges=False))) as file:
        assert file.read_at(0, 300_000) == DATA
        for offset in range(299_000, 0, -50_000):
            assert file.read_at(offset, 10) == DATA[offset : offset + 10]
    assert len(server.requests) == 2


def test_a_range_that_is_answered_with_the_whole_file_is_cut_out_of_it(fs, server):
    url = server.serve(in_turn(File(DATA), File(DATA, ranges=False)))
    with fs.open_random(url) as file:
        assert file.read_at(123_456, 10) == DATA[123_456:123_466]


def test_the_wrong_range_is_an_error(fs, server):
    wrong = File(DATA, headers={"Content-Range": "bytes 0-9/300000"})
    file = fs.open_random(server.serve(in_turn(File(DATA), wrong)))
    with file, pytest.raises(OSError, match="another range"):
        file.read_at(500, 10)


def test_stat_tells_size_time_and_version_without_head(fs, server):
    entry = fs.stat(server.serve(File(DATA, modified=LONG_AGO)))
    assert (entry.size, entry.mtime_ns, entry.is_dir) == (300_000, LONG_AGO * 10**9, False)
    assert entry.version == f'"{hashlib.md5(DATA).hexdigest()}"'
    assert server.bytes_sent == 1


def test_a_file_without_a_length_is_measured(fs, server):
    assert fs.stat(server.serve(File(DATA, **MANNERS["no length"]))).size == len(DATA)


@pytest.mark.parametrize("etag", ['W/"abc"', '"6553f100-493e0"', '"493e0-60a24181e4000"'])
def test_an_etag_that_an_edit_can_leave_alone_is_no_version(fs, server, etag):
    assert fs.stat(server.serve(File(DATA, headers={"ETag": etag}))).version is None


def test_a_compressed_file_comes_as_stored(fs, server):
    packed = gzip.compress(DATA)
    assert fs.read_bytes(server.serve(File(packed, headers={"Content-Encoding": "gzip"}))) == packed
    assert server.requests[0].headers["accept-encoding"] == "identity"


def test_a_reader_never_mixes_two_versions(fs, server, manners, little_memory):
    with fs.open_random(server.serve(File(DATA, **manners))) as file:
        assert file.read_at(0, 5000) == DATA[:5000]
        dated = {"modified": LONG_AGO + 5} if "modified" in manners else {}
        server.serve(File(OTHER, **{**manners, **dated}))
        with pytest.raises(modfs.SourceChangedError):
            file.read_at(10, 200_000)


def test_a_date_within_its_second_does_not_pin_a_version(fs, server):
    manners = {"etag": False, "modified": time.time() + 5}
    with fs.open_random(server.serve(File(DATA, **manners))) as file:
        assert file.read_at(0, 10) == DATA[:10]
        server.serve(File(OTHER, **manners))
        assert file.read_at(200_000, 10) == DATA[200_000:200_010]


def test_a_file_removed_under_a_reader_has_changed(fs, server):
    file = fs.open_random(server.serve(in_turn(File(DATA), answer(404))))
    with file, pytest.raises(modfs.SourceChangedError):
        file.read_at(0, 10)


def read_whole(fs, url):
    return fs.read_bytes(url)


def read_streaming(fs, url):
    with fs.open(url, "rb") as file:
        return b"".join(iter(lambda: file.read(50_000), b""))


@pytest.mark.parametrize("read", [read_whole, read_streaming])
def test_a_cut_body_is_fetched_again(fs, server, manners, read):
    file = File(DATA, cuts=[40_000], **manners)
    assert read(fs, server.serve(file)) == DATA
    assert not file.cuts


@pytest.mark.parametrize("read", [read_whole, read_streaming])
def test_a_body_that_is_always_cut_is_an_error(impatient, server, manners, read):
    url = server.serve(File(DATA, cuts=list(range(40_000, 0, -1000)), **manners))
    with pytest.raises(ConnectionError):
        read(impatient, url)


def test_a_cut_body_is_not_continued_with_another_version(fs, server):
    manners = MANNERS["no length"]
    url = server.serve(in_turn(File(DATA, cuts=[100_000], **manners), File(OTHER, **manners)))
    with fs.open_random(url) as file:
        assert file.read_at(0, 50_000) == DATA[:50_000]
        with pytest.raises(modfs.SourceChangedError):
            file.read_at(50_000, 100_000)


def test_an_unmarked_end_that_cannot_be_confirmed_names_the_option(configured, server):
    manners = MANNERS["no marked end"]
    url = server.serve(in_turn(File(b"first", **manners), File(b"the second", **manners)))
    with pytest.raises(modfs.SourceChangedError, match="confirm_end"):
        configured().read_bytes(url)
    assert configured(confirm_end=False).read_bytes(url) == b"the second"
    assert len(server.requests) == 3


def test_a_server_that_never_answered_is_waited_for_once(configured, server):
    with pytest.raises(TimeoutError):
        configured(timeout=0.5).read_bytes(server.serve(silence))
    assert len(server.requests) == 1


def test_a_stall_of_a_server_that_has_answered_is_retried(configured, server):
    url = server.serve(in_turn(File(DATA), silence, File(DATA)))
    with configured(timeout=1).open_random(url) as file:
        assert file.read_at(5, 5) == DATA[5:10]


@pytest.mark.parametrize("status", [202, 204, 304, 400, 401, 403, 500])
def test_only_not_found_means_absent(impatient, server, status):
    assert not impatient.exists(server.serve(answer(404)))
    assert not impatient.exists(server.serve(answer(410)))
    with pytest.raises(OSError, match=f"answered {status}") as caught:
        impatient.exists(server.serve(answer(status)))
    assert caught.value.errno == (errno.EACCES if status in (401, 403) else errno.EIO)


def test_an_overloaded_server_is_asked_again(fs, server):
    assert fs.read_bytes(server.serve(in_turn(answer(503), answer(429), File(DATA)))) == DATA


def test_nothing_can_be_written_or_listed(fs, server):
    url = server.serve(File(DATA))
    for call in (lambda: fs.write_bytes(url, b""), lambda: fs.remove(url), lambda: fs.listdir(url)):
        with pytest.raises(modfs.UnsupportedOperationError):
            call()


def test_a_forked_child_leaves_the_parents_connections_alone(fs, secure):
    url = secure.serve(File(DATA))
    with fs.open_random(url) as file:
        child = os.fork()
        if child == 0:
            try:
                is_right = file.read_at(5, 5) == DATA[5:10] and fs.read_bytes(url) == DATA
                fs.close()
                os._exit(0 if is_right else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert file.read_at(9, 9) == DATA[9:18]
    assert secure.requests[0].client_port == secure.requests[-1].client_port


def test_a_copy_is_checked_against_the_servers_digest(fs, server, tmp_path):
    digest = {
        "Repr-Digest": f"sha-256=:{base64.b64encode(hashlib.sha256(DATA).digest()).decode()}:"
    }
    assert fs.copy(server.serve(File(DATA, headers=digest)), tmp_path / "a").unverified == 0
    with pytest.raises(modfs.TransferError):
        fs.copy(server.serve(File(OTHER, headers=digest)), tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == DATA
