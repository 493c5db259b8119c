"""Saying what is wrong with a line of the configuration file, without giving a secret away."""

from __future__ import annotations

import re

from modfs.redaction import MASK, looks_secret, redact

_ASSIGNMENT = re.compile(r"""(\s*["']?[A-Za-z_][\w.-]{0,31}["']?\s*[=:]\s*)([^=\s].*)""")
_MAY_BE_SECRET = re.compile(r"(?i)pass|auth|header|connection|[{=]")
_CAUSES = (
    ("[“”‘’„]", "Its quotes are curly ones; type straight quotes"),  # noqa: RUF001
    ("[\xa0\u200b\ufeff]", "It holds an invisible character; type the line again"),
    (r'"[^"]*\\', "In double quotes a backslash starts an escape; use single quotes"),
    (r"^\s*;", "A comment starts with #"),
    (r"^\s*[\w.-]+\s*:", "Write = between the name and the value"),
    (r"^\s*\[[^\]\"']*[+ ]", 'Put a name with + in quotes, as in ["zip+s3"], and use no spaces'),
    (r"=\s*(True|False|TRUE|FALSE)\s*$", "Write true and false in lower case"),
    (r"""=\s*(["'])(?!.*\1)""", "A closing quote is missing"),
    (r"""=\s*[^\s"'\[{]""", "Text needs quotes around it"),
)


def explain(text: str, problem: str) -> str:
    """Add the line and the likely cause to tomllib's `problem`."""
    lines = text.split("\n")
    problem = problem.replace("end of document", f"line {len(text.splitlines())}")
    if (place := re.search(r"line (\d+)", problem)) is None or int(place[1]) > len(lines):
        return problem
    line = lines[int(place[1]) - 1].strip()
    cause = next((cure for pattern, cure in _CAUSES if re.search(pattern, line)), None)
    if re.match("Cannot (overwrite|declare)", problem):
        cause = "This name is there twice"
    return f"{problem}: {_masked(line)[:200]}" + (f". {cause}" if cause else "")


def _masked(line: str) -> str:
    if re.fullmatch(r"""\[[\w +."'-]{0,40}\]?""", line):
        return line
    if (assignment := _ASSIGNMENT.fullmatch(line)) is None:
        return MASK
    name, value = assignment.groups()
    bare = name.strip(" \t=:\"'")
    is_secret = looks_secret(bare) or looks_secret(value) or _MAY_BE_SECRET.search(bare + value)
    return name + (MASK if is_secret else redact(value))
