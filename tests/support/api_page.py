"""Writes docs/plugin-api.md from the contract: `python -m tests.support.api_page`."""

import ast
import inspect
from pathlib import Path

from modfs import plugin

PAGE = Path(__file__).parents[2] / "docs/plugin-api.md"
INTRODUCTION = """\
# Plugin API

Every operation, type and function of `modfs.plugin`. The [plugin reference](plugin-reference.md)
says when to use which. `python -m tests.support.api_page` writes this page from the module.
"""
TABLES = {
    "FilesystemOps": "Names",
    "RandomAccessFileOps": "Reading",
    "WritableFileOps": "Writing",
    "MemoryRegionOps": "Memory",
}


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines) + "\n"


def methods(body):
    for node in body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
            call = f"`{node.name}({arguments}) -> {ast.unparse(node.returns)}`"
            if "property" in map(ast.unparse, node.decorator_list):
                call = f"`{node.name}`, a property"
            facts = plugin.OPERATIONS.get(node.name)
            since = " Since 1.1." if facts and facts.since > (1, 0) else ""
            yield call, (ast.get_docstring(node) or "") + since


def fields(body):
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign):
            default = f"`{ast.unparse(node.value)}`" if node.value else ""
            meaning = following.value.value if isinstance(following, ast.Expr) else ""
            yield f"`{node.target.id}`", f"`{ast.unparse(node.annotation)}`", default, meaning


def constants(body):
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(following, ast.Expr):
            name = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
            yield f"`{name}`", f"`{ast.unparse(node.value)}`", following.value.value


def text():
    body = ast.parse(inspect.getsource(plugin)).body
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    parts = [INTRODUCTION, "## Operations\n", ast.get_docstring(classes["Operations"]) + "\n"]
    for name, title in TABLES.items():
        parts += [f"### {title}\n", table(["Method", "Must"], methods(classes[name].body))]
    parts.append("## Types\n")
    for name, node in classes.items():
        if name in plugin.__all__ and name != "Operations":
            parts += [f"### `{name}`\n", ast.get_docstring(node) + "\n"]
            if rows := list(fields(node.body)):
                parts.append(table(["Field", "Type", "Default", "Meaning"], rows))
            if rows := list(methods(node.body)):
                parts.append(table(["Method", "Does"], rows))
    parts += ["## Constants\n", table(["Name", "Value", "Meaning"], constants(body))]
    borrowed = [getattr(plugin, name) for name in plugin.__all__]
    rows = [
        (f"`{it.__name__}{signature(it)}`", inspect.getdoc(it))
        for it in borrowed
        if getattr(it, "__module__", "") == "modfs.errors"
    ]
    parts += ["## Functions and errors\n", table(["Name", "Does"], [*methods(body), *rows])]
    return "\n".join(parts)


def signature(it):
    return str(inspect.signature(it)).replace("'", "") if inspect.isfunction(it) else ""


if __name__ == "__main__":
    PAGE.write_text(text())
