"""Each call on each kind of path: what it gives or raises, and what the store holds afterwards."""

from __future__ import annotations

import errno
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD
from modfs.testing.expect import Errors, expect_equal, expect_error
from modfs.testing.sandbox import Sandbox, Tree

cases = Group("situations")

# Its name starts as the target's does, so an operation that matches by prefix harms it.
NEIGHBOUR = "it-2"
SPARE = b"the neighbour"


class Situation(NamedTuple):
    path: str
    tree: Tree
    needs: tuple[str, ...] = ()


SITUATIONS = {
    "file": Situation("it", {"it": OLD}),
    "directory": Situation("it", {"it/inner": OLD}, ("list_dir",)),
    "empty_directory": Situation("it", {"it/": None}, ("list_dir", "mkdir")),
    "absent": Situation("it", {}),
    "missing_parent": Situation("it/child", {}),
    "under_a_file": Situation("it/child", {"it": OLD}),
}


class Gives(NamedTuple):
    value: object
    needs: tuple[str, ...] = ()


class Raises(NamedTuple):
    errors: Errors
    code: int | None = None
    needs: tuple[str, ...] = ()


class Leaves(NamedTuple):
    tree: Tree
    """All that is there afterwards, apart from the neighbour."""
    keeps_neighbour: bool = True
    needs: tuple[str, ...] = ()


Outcome = Gives | Raises | Leaves
Call = Callable[[Sandbox, str], object]

NOT_FOUND = Raises(FileNotFoundError, errno.ENOENT)
EXISTS = Raises(FileExistsError, errno.EEXIST)
IS_DIRECTORY = Raises(IsADirectoryError, errno.EISDIR)
NOT_DIRECTORY = Raises(NotADirectoryError, errno.ENOTDIR)
UNREACHABLE = Raises((FileNotFoundError, NotADirectoryError))
REAL = ("real_directories",)

NOTHING_THERE = {"absent": NOT_FOUND, "missing_parent": NOT_FOUND, "under_a_file": UNREACHABLE}
WANTS_A_FILE = {"directory": IS_DIRECTORY, "empty_directory": IS_DIRECTORY, **NOTHING_THERE}
WANTS_A_DIRECTORY = {"file": NOT_DIRECTORY, **NOTHING_THERE}
ONTO_A_DIRECTORY = IS_DIRECTORY._replace(needs=REAL)
ANY_REFUSAL = Raises(OSError, needs=REAL)


def _add(name: str, call: Call, outcomes: Mapping[str, Outcome], *needs: str) -> None:
    for label, outcome in outcomes.items():
        situation = SITUATIONS[label]
        check = partial(_check, f"{name} ({label})", call, situation, outcome)
        cases.add(f"{name}.{label}", check, *needs, *situation.needs, *outcome.needs)


def _check(what: str, call: Call, situation: Situation, outcome: Outcome, box: Sandbox) -> None:
    before = {**situation.tree, NEIGHBOUR: SPARE}
    box.given(before, shared=not isinstance(outcome, Leaves))
    uri = box.uri(situation.path)
    if isinstance(outcome, Gives):
        expect_equal(call(box, uri), outcome.value, what)
    elif isinstance(outcome, Raises):
        with expect_error(outcome.errors, what, outcome.code):
            call(box, uri)
        if call not in _QUESTIONS:
            box.expect_tree(before)
    else:
        call(box, uri)
        box.expect_tree({**outcome.tree, **({NEIGHBOUR: SPARE} if outcome.keeps_neighbour else {})})


_QUESTIONS: set[Call] = set()


def _add_question(name: str, call: Call, outcomes: Mapping[str, Outcome], *needs: str) -> None:
    """Add a call that changes nothing, so that the store needs no inspection after it."""
    _QUESTIONS.add(call)
    _add(name, call, outcomes, *needs)


def _true_for(*labels: str) -> dict[str, Outcome]:
    return {label: Gives(label in labels) for label in SITUATIONS}


def _stores(data: bytes, keeps_neighbour: bool = True) -> dict[str, Outcome]:
    return {
        "file": Leaves({"it": data}, keeps_neighbour),
        "absent": Leaves({"it": data}, keeps_neighbour),
        "missing_parent": Leaves({"it/child": data}, keeps_neighbour),
        "directory": ONTO_A_DIRECTORY,
        "empty_directory": ONTO_A_DIRECTORY,
        "under_a_file": NOT_DIRECTORY._replace(needs=REAL),
    }


def _describe(box: Sandbox, uri: str) -> tuple[str, int | None]:
    entry = box.fs.stat(uri)
    return entry.name, None if entry.is_dir else entry.size


def _read_stream(box: Sandbox, uri: str) -> object:
    with box.fs.open(uri, "rb") as file:
        return file.read()


def _read_random(box: Sandbox, uri: str) -> bytes:
    with box.fs.open_random(uri) as file:
        return file.read_at(0, file.size)


def _read_region(box: Sandbox, uri: str) -> bytes:
    with box.fs.open_region(uri) as region:
        return bytes(region)


def _write_stream(mode: str, box: Sandbox, uri: str) -> None:
    with box.fs.open(uri, mode) as file:
        file.write(NEW)


_add_question(
    "stat",
    _describe,
    {
        "file": Gives(("it", len(OLD))),
        "directory": Gives(("it", None)),
        "empty_directory": Gives(("it", None)),
        **NOTHING_THERE,
    },
)
_add_question(
    "exists",
    lambda box, uri: box.fs.exists(uri),
    _true_for("file", "directory", "empty_directory"),
)
_add_question(
    "isdir", lambda box, uri: box.fs.isdir(uri), _true_for("directory", "empty_directory")
)
_add_question("isfile", lambda box, uri: box.fs.isfile(uri), _true_for("file"))

_READS: dict[str, Outcome] = {"file": Gives(OLD), **WANTS_A_FILE}
_add_question("read_bytes", lambda box, uri: box.fs.read_bytes(uri), _READS)
_add_question("open_to_read", _read_stream, _READS)
_add_question("open_random", _read_random, _READS)
_add_question("open_region", _read_region, _READS)

_LISTS: dict[str, Outcome] = {
    "directory": Gives(["inner"]),
    "empty_directory": Gives([]),
    **WANTS_A_DIRECTORY,
}
_add_question("listdir", lambda box, uri: box.fs.listdir(uri), _LISTS, "list_dir")
_add_question(
    "scandir_recursive",
    lambda box, uri: [entry.name for entry in box.fs.scandir(uri, recursive=True)],
    _LISTS,
    "list_dir",
)

_add("write_bytes", lambda box, uri: box.fs.write_bytes(uri, NEW), _stores(NEW), "write")
_add("open_to_write", partial(_write_stream, "wb"), _stores(NEW), "write")
_add(
    "open_to_append",
    partial(_write_stream, "ab"),
    {**_stores(NEW), "file": Leaves({"it": OLD + NEW})},
    "write",
)
_add(
    "open_exclusive",
    partial(_write_stream, "xb"),
    {**_stores(NEW), "file": EXISTS, "directory": ANY_REFUSAL, "empty_directory": ANY_REFUSAL},
    "exclusive_write",
)
_add(
    "mkdir",
    lambda box, uri: box.fs.mkdir(uri),
    {
        "file": EXISTS,
        "directory": EXISTS,
        "empty_directory": EXISTS,
        "absent": Leaves({"it/": None}),
        "missing_parent": NOT_FOUND,
        "under_a_file": UNREACHABLE,
    },
    "mkdir",
    "list_dir",
)
_add(
    "makedirs",
    lambda box, uri: box.fs.makedirs(uri),
    {
        "file": EXISTS,
        "directory": Leaves({"it/inner": OLD}),
        "empty_directory": Leaves({"it/": None}),
        "absent": Leaves({"it/": None}),
        "missing_parent": Leaves({"it/child/": None}),
        "under_a_file": Raises((NotADirectoryError, FileExistsError), needs=REAL),
    },
    "mkdir",
    "list_dir",
)
_add("remove", lambda box, uri: box.fs.remove(uri), {"file": Leaves({}), **WANTS_A_FILE}, "delete")
_add(
    "rmdir",
    lambda box, uri: box.fs.rmdir(uri),
    {
        "directory": Raises(OSError, errno.ENOTEMPTY),
        "empty_directory": Leaves({}),
        **WANTS_A_DIRECTORY,
    },
    "rmdir",
    "list_dir",
)
_add(
    "rmtree",
    lambda box, uri: box.fs.rmtree(uri),
    {"directory": Leaves({}), "empty_directory": Leaves({}), **WANTS_A_DIRECTORY},
    "delete",
    "list_dir",
)
_add(
    "copy_from",
    lambda box, uri: box.fs.copy(uri, box.uri("copy")),
    {"file": Leaves({"it": OLD, "copy": OLD}), **WANTS_A_FILE},
    "write",
)
_add(
    "copy_to",
    lambda box, uri: box.fs.copy(box.uri(NEIGHBOUR), uri),
    {label: _stores(SPARE)[label] for label in ("file", "absent", "missing_parent")}
    | {"under_a_file": ANY_REFUSAL},
    "write",
)
_add(
    "rename_from",
    lambda box, uri: box.fs.rename(uri, box.uri("moved")),
    {
        "file": Leaves({"moved": OLD}),
        "directory": Leaves({"moved/inner": OLD}),
        "empty_directory": Leaves({"moved/": None}),
        **NOTHING_THERE,
    },
    "write",
    "delete",
)
_add(
    "rename_to",
    lambda box, uri: box.fs.rename(box.uri(NEIGHBOUR), uri),
    _stores(SPARE, keeps_neighbour=False)
    | dict.fromkeys(("directory", "empty_directory", "under_a_file"), ANY_REFUSAL),
    "write",
    "delete",
)
