"""The options for what only some stores offer: the past, headers and metadata."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Function = TypeVar("_Function", bound=Callable[..., None])


def _seconds(text: str) -> float:
    from modfs.cli.times import moment

    return moment(text) / 10**9


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    if not texts or context.resilient_parsing:
        return None
    from modfs.storage import labels

    is_header, pairs = option.name == "headers", {}
    for text in texts:
        name, mark, value = text.partition(":" if is_header else "=")
        if not mark:
            raise click.BadParameter(f"write it as {option.metavar}.")
        if name.strip() in pairs:
            raise click.BadParameter(f"{name.strip()} is given twice.")
        pairs[name.strip()] = value
    try:
        labels.parse(*((pairs, None) if is_header else (None, pairs)))
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None
    return pairs


at_option = click.option(
    "--at",
    type=_seconds,
    metavar="TIME",
    help="Read a versioned bucket as it was then, such as '2026-03-01 14:30' or 2h.",
)


def label_options(function: _Function) -> _Function:
    for names, metavar, text in (
        (("--metadata",), "KEY=VALUE", "Store a pair of your own with each file."),
        (("--header", "headers"), "'Name: value'", "Set a header, such as Cache-Control."),
    ):
        text += " May be repeated."
        option = click.option(*names, multiple=True, metavar=metavar, callback=_pairs, help=text)
        function = option(function)
    return function
