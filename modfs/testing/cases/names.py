"""Names are literal: each is held exactly, or refused with nothing left behind."""

from __future__ import annotations

import contextlib
import tempfile

from modfs.errors import InvalidURIError
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD
from modfs.testing.expect import (
    NotApplicableError,
    expect,
    expect_equal,
    expect_error,
    expect_names,
)
from modfs.testing.sandbox import Sandbox
from modfs.testing.store import ODD_NAMES

cases = Group("names")

REFUSALS = (OSError, InvalidURIError)
# What trimming, cutting, decoding or expanding would make of the odd names.
LOOKALIKES = {"a": OLD, "a1": OLD}
DETOURS = {"dot": "d/./a", "dot_dot": "d/e/../a", "double_slash": "d//a"}


@cases.case(each={label: label for label in ODD_NAMES})
def an_odd_name_is_exact_or_refused(box: Sandbox, label: str) -> None:
    name = ODD_NAMES[label]
    if "/" in name and (box.has("real_directories") or not box.has("write")):
        raise NotApplicableError("only a writable store of keys can hold such a name")
    if label in box.store.cannot_hold:
        _expect_refusal(box, name)
    elif box.has("write"):
        _write_and_remove(box, label, name)
    else:
        box.given({**LOOKALIKES, name: NEW})
        _expect_held(box, name)


def _expect_refusal(box: Sandbox, name: str) -> None:
    box.given(LOOKALIKES, shared=True)
    if box.has("write"):
        with expect_error(REFUSALS, f"writing {name!r}, which is in cannot_hold,"):
            box.fs.write_bytes(box.uri(name), NEW)
    with expect_error(REFUSALS, f"reading {name!r}, which is in cannot_hold,"):
        box.fs.read_bytes(box.uri(name))
    box.expect_tree(LOOKALIKES)


def _write_and_remove(box: Sandbox, label: str, name: str) -> None:
    box.given(LOOKALIKES, shared=box.has("delete"))
    try:
        box.fs.write_bytes(box.uri(name), NEW)
    except REFUSALS as error:
        box.expect_tree(LOOKALIKES)
        # Few stores take bytes that are not text, and a live check has no list to go by.
        if label == "not-utf8" or box.workspace.tolerates_refusals:
            raise NotApplicableError(f"the store refuses the name {name!r} cleanly") from error
        raise AssertionError(
            f"{name!r} is refused with {error!r}. If the store cannot hold it, "
            f"add {label!r} to Store(cannot_hold=...)"
        ) from error
    _expect_held(box, name)
    if box.has("delete"):
        box.fs.remove(box.uri(name))
        box.expect_tree(LOOKALIKES)


def _expect_held(box: Sandbox, name: str) -> None:
    expect_equal(box.fs.read_bytes(box.uri(name)), NEW, f"content of {name!r}")
    if box.has("list_dir"):
        files = [e.path for e in box.fs.scandir(box.uri(), recursive=True) if not e.is_dir]
        expect_names(files, map(box.uri, [*LOOKALIKES, name]), "the listing")


@cases.case("real_directories", "write", each=DETOURS)
def a_detour_is_refused_or_located(box: Sandbox, name: str) -> None:
    tree = {"d/a": OLD, "d/e/b": OLD}
    box.given(tree)
    try:
        box.fs.write_bytes(box.uri(name), NEW)
    except REFUSALS:
        box.expect_tree(tree)
        return
    box.expect_tree({**tree, "d/a": NEW})
    locate = box.mount.filesystem.locate
    expect(
        locate(box.path(name)) == locate(box.path("d/a")),
        f"{name!r} is 'd/a' to the store and another file to locate, so a sync could eat its own "
        "source: refuse such names, as modfs does for api = (1, 1), or resolve them in locate",
    )


@cases.case()
def no_path_leads_out_of_the_store(box: Sandbox) -> None:
    ground, _ = box.mount.ground(box.path())
    if "machine_root" in ground.features or not box.has("list_dir"):
        raise NotApplicableError("the store has no root to keep to, or cannot show it")
    box.given(LOOKALIKES, shared=True)

    def finds(path: str) -> bool:
        with contextlib.suppress(*REFUSALS):
            box.mount.filesystem.stat(path)
            return True
        return False

    # Only questions are asked, since what lies outside is not the kit's.
    stays_at_the_root = finds("../" + box.path("a"))
    expect(stays_at_the_root or not finds("../"), "'..' leads above the store's root")
    with tempfile.NamedTemporaryFile() as local:
        is_outside = finds(local.name) and not finds(local.name.lstrip("/"))
    expect(not is_outside, "a path that starts with '/' leads to this machine's own files")


@cases.case("list_dir")
def odd_names_work_as_directories(box: Sandbox) -> None:
    labels = ["space", "hash", "percent", "plus", "star", "brackets", "quotes", "accents"]
    names = [ODD_NAMES[label] for label in labels if _holds(box, label)]
    box.given({f"{name}/{name}": name.encode() for name in [*names, "a1"]}, shared=True)
    for name in names:
        listed = [entry.path for entry in box.fs.scandir(box.uri(name))]
        expect_names(listed, [box.uri(f"{name}/{name}")], f"the listing of {name!r}")


@cases.case("write", "delete")
def odd_names_survive_copy_and_rename(box: Sandbox) -> None:
    labels = ["space", "plus", "accents", "percent", "question-mark", "hash"]
    name = "x" + "".join(ODD_NAMES[label] for label in labels if _holds(box, label))
    box.given({name: OLD})
    box.fs.copy(box.uri(name), box.uri(f"copy{name}"))
    box.fs.rename(box.uri(name), box.uri(f"moved{name}"))
    box.expect_tree({f"copy{name}": OLD, f"moved{name}": OLD})


def _holds(box: Sandbox, label: str) -> bool:
    if not box.workspace.tolerates_refusals:
        return label not in box.store.cannot_hold
    elsewhere = box.workspace.uri(f"{box.workspace.new_folder()}/{ODD_NAMES[label]}")
    try:
        box.fs.write_bytes(elsewhere, b"")
    except REFUSALS:
        return False
    return True


@cases.case("write", each={"letter_case": ("Name", "name"), "unicode": ("\u00e9", "e\u0301")})
def similar_names_are_distinct_unless_they_fold(box: Sandbox, pair: tuple[str, str]) -> None:
    first, second = pair
    if not first.isascii() and not (_holds(box, "accents") and _holds(box, "decomposed")):
        raise NotApplicableError("the store cannot hold these names")
    box.given({first: OLD})
    box.fs.write_bytes(box.uri(second), NEW)
    if box.mount.filesystem.folds_names(box.path() + "/"):
        expect_equal(box.fs.read_bytes(box.uri(second)), NEW, f"content of {second!r}")
        return
    expect(
        box.fs.read_bytes(box.uri(first)) == OLD,
        f"writing {second!a} replaced {first!a}: define folds_names if they are one name",
    )
    box.expect_tree({first: OLD, second: NEW})


@cases.case("list_dir", "write")
def a_prefix_keeps_its_letter_case(box: Sandbox) -> None:
    box.given({"Dir/upper": OLD})
    if box.mount.filesystem.folds_names(box.path() + "/"):
        raise NotApplicableError("the store folds names")
    box.fs.write_bytes(box.uri("dir/lower"), NEW)
    expect_names(box.fs.listdir(box.uri("dir")), ["lower"], "the listing of 'dir'")


@cases.case()
def a_path_has_one_identity(box: Sandbox) -> None:
    box.given(LOOKALIKES, shared=True)
    locate = box.mount.filesystem.locate
    store, path = locate(box.path("a"))
    expect(locate(box.path("a1")) != (store, path), "locate gives two files one identity")
    expect_equal(locate(box.path("absent"))[0], store, "the store of an absent neighbour")
    expect_equal(box.other_mount.filesystem.locate(box.path("a")), (store, path), "another client")
