"""What a `close` publishes: one rule, on every face."""

import asyncio
import contextlib
import gc
import gzip
import io
import weakref

import fsspec
import pytest

import modfs
from modfs import aio, gfile
from tests.library.helpers import CrashError

FACES = {
    "binary": lambda path, mode: modfs.open(path, f"{mode}b"),
    "text": modfs.open,
    "writable": lambda path, mode: modfs.open_writable(path, append=mode == "a"),
    "Path": lambda path, mode: modfs.Path(path).open(mode),
    "gfile": lambda path, mode: gfile.GFile(path, f"{mode}b"),
    "fsspec": lambda path, mode: fsspec.filesystem("modfs").open(f"file{path}", f"{mode}b"),
    "fsspec text": lambda path, mode: fsspec.filesystem("modfs").open(f"file{path}", mode),
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a").write_text("old")
    return tmp_path / "a"


@pytest.fixture(params=FACES)
def start(request, path):
    def start(mode="w"):
        file = FACES[request.param](str(path), mode)
        file.write("new" if isinstance(file, io.TextIOBase) else b"new")
        return file

    return start


def in_finally(file, error):
    try:
        raise error
    finally:
        file.close()


def in_handler(file, error):
    try:
        raise error
    except BaseException:
        file.close()
    raise error from None


def in_block(file, error):
    with file:
        raise error


def in_closed_stack(file, error):
    stack = contextlib.ExitStack()
    stack.enter_context(file)
    in_finally(stack, error)


each_way = pytest.mark.parametrize("end", [in_finally, in_handler, in_block, in_closed_stack])


@each_way
@pytest.mark.parametrize("kind", [CrashError, KeyboardInterrupt])
def test_a_close_under_a_failure_publishes_nothing(start, path, end, kind):
    file, error = start(), kind()
    with pytest.raises(kind) as caught:
        end(file, error)
    assert caught.value is error
    assert file.closed
    assert [(each.name, each.read_text()) for each in path.parent.iterdir()] == [("a", "old")]


def test_a_close_in_a_handler_raises_the_exception_again_and_names_the_file(start, path):
    file = start()
    try:
        raise CrashError
    except CrashError:
        with pytest.raises(CrashError, match=str(path)):
            file.close()
    with pytest.raises(OSError, match="discarded"):
        file.commit()


def test_commit_publishes_whatever_is_in_flight(start, path):
    file = start()
    try:
        raise CrashError
    except CrashError:
        file.commit()
        file.close()
    assert path.read_text() == "new"


@each_way
@pytest.mark.parametrize("kind", [CrashError, KeyboardInterrupt, GeneratorExit])
def test_an_append_is_published_under_any_exception(start, path, end, kind):
    with pytest.raises(kind):
        end(start("a"), kind())
    assert path.read_text() == "oldnew"


@each_way
@pytest.mark.parametrize("kind", [StopIteration, StopAsyncIteration])
def test_the_end_of_an_iteration_is_no_failure(start, path, end, kind):
    with pytest.raises(kind):
        end(start(), kind())
    assert path.read_text() == "new"


def test_the_end_of_an_iteration_does_not_hide_a_failure_in_flight(start, path):
    file = start()
    try:
        raise CrashError
    except CrashError:
        with pytest.raises(CrashError):
            in_handler(file, StopIteration())
    assert path.read_text() == "old"


def test_an_error_that_an_iterator_turned_into_its_end_is_over(start, path):
    def next_row():
        try:
            raise IndexError
        except IndexError:
            raise StopIteration from None

    file = start()
    try:
        next_row()
    except StopIteration:
        file.close()
    assert path.read_text() == "new"


@each_way
@pytest.mark.parametrize("kind", [GeneratorExit, SystemExit])
def test_a_close_under_what_callers_swallow_counts_as_never_closed(start, path, end, kind):
    with pytest.warns(modfs.UnclosedWriterWarning, match=kind.__name__), pytest.raises(kind):
        end(start(), kind())
    assert path.read_text() == "old"


class Owner:
    def __init__(self, file):
        self.file = file

    def close(self):
        self.file.flush()
        self.file.close()


class Collected(Owner):
    def __del__(self):
        self.close()


class Stream(Owner, io.RawIOBase):
    pass


def finalized(file):
    owner = Owner(file)
    weakref.finalize(owner, Owner(file).close)
    return owner


@pytest.mark.parametrize("own", [Collected, Stream, finalized])
def test_a_close_from_a_finalizer_counts_as_never_closed(start, path, own):
    with pytest.warns(modfs.UnclosedWriterWarning, match="never closed"):
        own(start()) and gc.collect()
    assert path.read_text() == "old"


def test_a_finalizer_may_write_a_file_of_its_own(start, path):
    type("Saver", (), {"__del__": lambda self: start().close()})()
    assert path.read_text() == "new"


def test_a_weakref_finalizer_that_the_program_calls_is_an_ordinary_close(start, path):
    owner = Owner(start())
    weakref.finalize(owner, owner.file.close)()
    assert path.read_text() == "new"


@pytest.mark.parametrize("face", ["binary", "gfile", "fsspec"])
def test_a_compressor_that_flushes_and_closes_under_a_failure_publishes_nothing(path, face):
    file = FACES[face](str(path), "w")
    with pytest.raises(CrashError), contextlib.closing(file), gzip.open(file, "wt") as text:  # noqa: PT012
        text.write("half")
        raise CrashError
    assert path.read_text() == "old"


@pytest.mark.parametrize("end", [in_block, in_closed_stack])
def test_a_transaction_follows_the_same_rule(path, end):
    def begun():
        transaction = modfs.transaction().__enter__()
        transaction.write_text(path, "new")
        stack = contextlib.ExitStack()
        stack.push(transaction)
        return stack

    with pytest.raises(CrashError):
        end(begun(), CrashError())
    with pytest.warns(modfs.UnclosedWriterWarning), pytest.raises(SystemExit):
        end(begun(), SystemExit(0))
    with pytest.warns(modfs.UnclosedWriterWarning):
        begun() and gc.collect()
    assert [(each.name, each.read_text()) for each in path.parent.iterdir()] == [("a", "old")]


@pytest.mark.parametrize(
    ("mode", "method", "content"),
    [("w", "close", "old"), ("w", "commit", "new"), ("a", "close", "oldnew")],
)
@pytest.mark.parametrize("through", [lambda call: call, asyncio.shield])
def test_aio_follows_the_same_rule(path, mode, method, content, through):
    async def write():
        file = await aio.open(path, mode)
        try:
            await file.write("new")
            raise CrashError
        finally:
            await through(getattr(file, method)())

    with pytest.raises(CrashError):
        asyncio.run(write())
    assert path.read_text() == content
