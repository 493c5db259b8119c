"""The project that `modfs plugins new` writes."""

from __future__ import annotations

import errno
import os
import re
from importlib import metadata, resources
from pathlib import Path
from string import Template

from modfs.errors import InvalidURIError

# Fits a URI's scheme, a distribution's name and, with underscores, a package's.
_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_LONGEST_NAME = 64


def create_project(name: str, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a plugin for the scheme `name` into a new or empty `folder`, and give its files."""
    scheme = name.lower()
    _check(scheme)
    package = f"modfs_{scheme.replace('-', '_')}"
    fields = {
        "scheme": scheme,
        "package": package,
        "distribution": f"modfs-{scheme}",
        "title": scheme.title().replace("-", ""),
    }
    root = Path(folder)
    root.mkdir(parents=True, exist_ok=True)
    if any(root.iterdir()):
        raise FileExistsError(errno.EEXIST, "The folder is not empty: choose a new one", str(root))
    targets = {
        "pyproject.toml.in": root / "pyproject.toml",
        "README.md.in": root / "README.md",
        "backend.py.in": root / package / "__init__.py",
        "test_conformance.py.in": root / "tests" / "test_conformance.py",
    }
    for template, target in targets.items():
        text = resources.files("modfs.testing").joinpath("template", template).read_text("utf-8")
        target.parent.mkdir(exist_ok=True)
        target.write_text(Template(text).substitute(fields), "utf-8")
    return list(targets.values())


def _check(scheme: str) -> None:
    if not _NAME.fullmatch(scheme) or len(scheme) > _LONGEST_NAME:
        raise InvalidURIError(
            f"{scheme!r} cannot name a scheme: use up to {_LONGEST_NAME} letters, digits and "
            "hyphens, starting with a letter, as in 'my-store'"
        )
    for group in ("modfs.schemes", "modfs.bridges"):
        for entry in metadata.entry_points(group=group, name=scheme):
            raise InvalidURIError(f"{scheme!r} is taken by {entry.module}: choose another name")
