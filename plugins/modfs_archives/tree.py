"""The tree that unpacking an archive would leave on a disk."""

from __future__ import annotations

import dataclasses
from typing import Any

from modfs.plugin import Entry

_MOST_LINKS = 40  # As Linux.


@dataclasses.dataclass(slots=True)
class Node:
    entry: Entry
    """Without a path. A link has only its text."""
    member: Any = None
    """What the format needs to read the content."""
    children: dict[str, Node] | None = None
    flaw: str | None = None


def directory(entry: Entry | None = None) -> Node:
    return Node(entry or Entry("", is_dir=True), children={})


def components(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


class Tree:
    def __init__(self) -> None:
        self.root = directory()

    def add(self, names: list[str], node: Node) -> None:
        """Of two members with one name the later counts, and two directories merge."""
        if ".." in names:
            return self.refuse(names, "has .. in its name")
        parent = self.root
        for depth, name in enumerate(names[:-1], 1):
            assert parent.children is not None
            below = parent.children.get(name) or parent.children.setdefault(name, directory())
            if below.entry.link is not None:
                below = self.resolve(names[:depth])[1] or below
            if below.children is None:
                return self.refuse(names, "lies below one that is no folder")
            parent = below
        assert parent.children is not None
        old = parent.children.get(names[-1]) if names else self.root
        if old is not None and old.children is not None and node.children is not None:
            old.entry = node.entry
        elif not names or (old is not None and old.children):
            self.refuse(names, "has the name of a folder")
        else:
            parent.children[names[-1]] = node
        return None

    def refuse(self, names: list[str], why: str) -> None:
        """Show a member that has no place as a file that fails to open, so that a copy names it."""
        assert self.root.children is not None
        name = "%2F".join(names)
        while name in self.root.children or name in ("", ".."):
            name += "%2F"
        flaw = f"The member {'/'.join(names) or '.'} {why}"
        self.root.children[name] = Node(Entry("", size=1), flaw=flaw)

    def resolve(self, names: list[str], follow_last: bool = True) -> tuple[list[str], Node | None]:
        """Follow links as a kernel would. Give the true path, and its node if there is one.

        A link never leads out of the archive: such a one leads nowhere.
        """
        trail: list[tuple[str, Node]] = [("", self.root)]
        pending, links = [(name, False) for name in reversed(names)], 0
        while pending:
            name, is_from_link = pending.pop()
            children = trail[-1][1].children
            if name == ".." and is_from_link and children is not None and len(trail) > 1:
                trail.pop()
            elif (node := (children or {}).get(name)) is None:
                return names, None
            elif (text := node.entry.link) is None or not (pending or follow_last):
                trail.append((name, node))
            elif (links := links + 1) > _MOST_LINKS or text[:1] in ("", "/"):
                return names, None
            else:
                pending += [(name, True) for name in reversed(components(text))]
        return [name for name, _ in trail[1:]], trail[-1][1]

    def describe(self, names: list[str], node: Node, path: str) -> Entry:
        if node.entry.link is None:
            return node.entry._replace(path=path)
        target = self.resolve(names)[1]
        entry = target.entry if target else Entry("", special=True)
        return entry._replace(path=path, link=node.entry.link)
