"""With a proxy that spoils each request in turn, a call gives the truth or an honest error."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from modfs.errors import SourceChangedError
from modfs.filesystem import ModularFileSystem
from modfs.plugin import WriteOptions
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import AdviceError, NotApplicableError, expect, expect_equal
from modfs.testing.proxy import FaultProxy
from modfs.testing.sandbox import Sandbox, Tree

cases = Group("faults")

MOST_REQUESTS = 40
DATA = noise(40_000)
SAMPLE = {"data": DATA, "d/a": OLD, "d/b": OLD, "d/e/c": OLD}
# Each of these says something about the store, on which a sync would act.
VERDICTS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
SPOILERS = ("reset", "cut_request", "lost_reply", "cut_reply", "403", "500")


class Client(NamedTuple):
    """A filesystem that reaches a sandbox's folder through the proxy."""

    fs: ModularFileSystem
    proxy: FaultProxy
    box: Sandbox

    def uri(self, name: str) -> str:
        return self.box.uri(name).replace(self.box.store.server or "", self.proxy.address, 1)


def _connect(box: Sandbox, retries: int = 0) -> Client:
    if box.store.server is None:
        raise NotApplicableError("needs Store(server=...)")
    client = Client(*box.workspace.proxied(box.route, retries), box)
    client.proxy.inject("reset", skip=10**9)
    _recover(client)
    expect(client.proxy.requests, f"the plugin sends nothing to the server {box.store.server}")
    return client


def _recover(client: Client) -> None:
    """A broken connection may show only at its next use, but must not be kept after that."""
    client.proxy.heal()
    for _ in range(3):
        with contextlib.suppress(OSError):
            client.fs.exists(client.uri("absent"))
            return
    try:
        client.fs.exists(client.uri("absent"))
    except OSError as error:
        raise AssertionError(f"the server is well, and calls still fail: {error!r}") from error


class Outcome(NamedTuple):
    what: str
    value: object
    error: OSError | None


def _attempt(client: Client, name: str, call: Callable[[], object], fault: str) -> Outcome:
    value, failure = None, None
    try:
        value = call()
    except Exception as error:
        failure = error
    client.proxy.heal()
    what = f"{name} with the fault {fault} in {client.proxy.spoiled}"
    if failure is not None and client.proxy.spoiled is None:
        raise failure
    if failure is not None and not isinstance(failure, OSError):
        raise AssertionError(f"{what} must raise an OSError, not {failure!r}") from failure
    return Outcome(what, value, failure)


def _each_request(client: Client, fault: str, repeats: bool = True) -> Iterator[Callable[[], None]]:
    """Give a function that arms the proxy, for each request that the call turns out to make."""
    if fault.isdecimal() and not client.proxy.speaks_http:
        return
    for skip in range(MOST_REQUESTS):
        yield partial(client.proxy.inject, fault, skip=skip, repeats=repeats)
        is_last = client.proxy.requests <= skip
        if client.proxy.spoiled:
            _recover(client)
        if is_last:
            return


def _read_range(client: Client) -> bytes:
    with client.fs.open_random(client.uri("data")) as file:
        return file.read_at(100, 30_000)


def _files_below(client: Client) -> list[str]:
    entries = client.fs.scandir(client.uri("d"), recursive=True)
    return sorted(entry.name for entry in entries if not entry.is_dir)


QUESTIONS: dict[str, tuple[Callable[[Client], object], object, str]] = {
    "exists": (lambda it: it.fs.exists(it.uri("data")), True, "stat"),
    "isdir": (lambda it: it.fs.isdir(it.uri("d")), True, "list_dir"),
    "read_bytes": (lambda it: it.fs.read_bytes(it.uri("data")), DATA, "stat"),
    "read_at": (_read_range, DATA[100:30_100], "stat"),
    "listdir": (lambda it: sorted(it.fs.listdir(it.uri("d"))), ["a", "b", "e"], "list_dir"),
    "scandir_recursive": (_files_below, ["a", "b", "c"], "list_dir"),
}


def _an_answer_is_true_or_an_error(name: str, box: Sandbox) -> None:
    ask, truth, _ = QUESTIONS[name]
    client = _connect(box)
    box.given(SAMPLE, shared=True)

    def judge(fault: str) -> None:
        what, value, error = _attempt(client, name, lambda: ask(client), fault)
        if error is None:
            expect_equal(value, truth, what)
        is_verdict = isinstance(error, (*VERDICTS, SourceChangedError))
        expect(not is_verdict, f"{what} raised {error!r}, which is not true of the store")

    for fault in SPOILERS:
        for arm in _each_request(client, fault):
            arm()
            judge(fault)
    client.proxy.inject("reset", lasts=True)
    judge("of a lasting outage")
    _recover(client)
    # Without a retry, the closed connection fails the next request and hides what was accepted.
    client = _connect(box, retries=1)
    for arm in _each_request(client, "cut_reply", repeats=False):
        arm()
        judge("cut_reply")


class Change(NamedTuple):
    call: Callable[[Client], object]
    before: Tree
    after: Tree
    needs: tuple[str, ...]


def _write_natively(client: Client) -> None:
    """The host looks at what a write has left, and would hide a plugin that reports it wrongly."""
    place = client.fs.host.locate(client.uri("file"))
    place.mount.native["write"](place.path, io.BytesIO(NEW), WriteOptions(len(NEW)))


def _stream(client: Client) -> None:
    with client.fs.open(client.uri("file"), "wb") as file:
        file.write(NEW)


def _append(client: Client) -> None:
    with client.fs.open(client.uri("file"), "ab") as file:
        file.write(NEW)


def _write(client: Client) -> None:
    client.fs.write_bytes(client.uri("file"), NEW)


def _rename(client: Client) -> None:
    client.fs.rename(client.uri("new"), client.uri("file"))


def _copy(client: Client) -> None:
    client.fs.copy(client.uri("new"), client.uri("file"))


ONE, TWO = {"file": OLD}, {"file": OLD, "new": NEW}
CHANGES = {
    "plugins_write": Change(_write_natively, ONE, {"file": NEW}, ("native:write",)),
    "write_bytes": Change(_write, ONE, {"file": NEW}, ("write",)),
    "open_to_write": Change(_stream, ONE, {"file": NEW}, ("native:open_writer",)),
    "append": Change(_append, ONE, {"file": OLD + NEW}, ("write",)),
    "remove": Change(lambda it: it.fs.remove(it.uri("new")), TWO, ONE, ("write", "delete")),
    "rename": Change(_rename, TWO, {"file": NEW}, ("write", "delete")),
    "copy": Change(_copy, TWO, {"file": NEW, "new": NEW}, ("write", "native:copy")),
    "mkdir": Change(lambda it: it.fs.mkdir(it.uri("d")), ONE, {**ONE, "d/": None}, ("mkdir",)),
    "rmdir": Change(
        lambda it: it.fs.rmdir(it.uri("d")), {**ONE, "d/": None}, ONE, ("mkdir", "rmdir")
    ),
}


def _held(box: Sandbox, change: Change) -> Tree:
    found: dict[str, bytes | None] = {}
    for name in {**change.before, **change.after}:
        with contextlib.suppress(FileNotFoundError):
            if not name.endswith("/"):
                found[name] = box.fs.read_bytes(box.uri(name))
            elif box.fs.isdir(box.uri(name)):
                found[name] = None
    return found


def _a_change_is_made_or_an_error(name: str, box: Sandbox) -> None:
    change, client = CHANGES[name], _connect(box)
    # Without a way to stage a write, the plugin has made no promise about a failed one.
    may_tear = not box.has("atomic_write") and (
        name == "plugins_write" or not box.has("native:rename")
    )
    may_tear |= name == "append" and box.has("append_in_place")
    held: Tree = {}
    for fault in SPOILERS:
        for arm in _each_request(client, fault):
            if held != change.before:
                box.folder = box.workspace.new_folder()
                box.given(change.before)
            arm()
            what, _, error = _attempt(client, name, lambda: change.call(client), fault)
            held = _held(box, change)
            if error is None:
                expect_equal(held, change.after, f"after {what} reported success, the files")
                continue
            # A library may send a request again, which then meets the work of the first.
            is_false = isinstance(error, VERDICTS) and held != change.after
            expect(not is_false, f"{what} raised {error!r}, which is not true of the store")
            if not may_tear:
                _expect_no_loss(what, held, change)


def _expect_no_loss(what: str, held: Tree, change: Change) -> None:
    # A rename by copy and delete may stop between the two.
    between = {**change.before, **change.after}
    expect(held in (change.before, change.after, between), f"after {what} failed, it left {held}")


for _name, _question in QUESTIONS.items():
    _check = partial(_an_answer_is_true_or_an_error, _name)
    cases.add(f"an_answer_is_true_or_an_error.{_name}", _check, _question[2])
for _name, _change in CHANGES.items():
    _check = partial(_a_change_is_made_or_an_error, _name)
    cases.add(f"a_change_is_made_or_an_error.{_name}", _check, *_change.needs)


@cases.case("write", each={"write_bytes": "write_bytes", "append": "append", "rename": "rename"})
def a_retry_does_the_work_once(box: Sandbox, name: str) -> None:
    if not all(map(box.has, CHANGES[name].needs)):
        raise NotApplicableError("needs delete")
    change, client, unmarked = CHANGES[name], _connect(box, retries=2), []
    for fault in ("lost_reply", "503" if client.proxy.speaks_http else "reset"):
        for arm in _each_request(client, fault, repeats=False):
            box.folder = box.workspace.new_folder()
            box.given(change.before)
            arm()
            what, _, error = _attempt(client, name, lambda: change.call(client), fault)
            if error is None:
                expect_equal(_held(box, change), change.after, f"after {what}, the files")
            elif fault != "lost_reply":
                unmarked.append(what)
    if unmarked and name == "write_bytes":
        raise AdviceError(f"{unmarked[0]} is not tried again: raise retryable(error) for it")
