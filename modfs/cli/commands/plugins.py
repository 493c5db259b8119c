from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from modfs.cli.output import json_text
from modfs.cli.parsing import URI, Command, Group, json_option
from modfs.cli.session import Session
from modfs.cli.text import counted, table

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from modfs.host.inventory import OptionInfo, PluginInfo, SchemeInfo
    from modfs.testing.live import Result

_WIDTH = 80


class PluginsGroup(Group):
    """Takes any word that is not a subcommand for a scheme."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, cmd_name) or describe

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        schemes = (name for name in ctx.obj.fs.schemes() if name.startswith(incomplete))
        return [*super().shell_complete(ctx, incomplete), *map(CompletionItem, schemes)]


@click.group(
    cls=PluginsGroup,
    invoke_without_command=True,
    subcommand_metavar="[SCHEME | COMMAND [ARGS]...]",
    examples="""
    modfs plugins
    modfs plugins s3
    modfs plugins check s3://bucket/scratch
    modfs plugins new my-store
    """,
)
@json_option
@click.pass_context
def plugins(context: click.Context, as_json: bool) -> None:
    """List, describe, check and create plugins.

    Alone, it lists the schemes. With SCHEME, it shows its operations, its guarantees and the
    options in force.
    """
    if context.invoked_subcommand is None:
        _list(context.obj, as_json)


def _json_asked(context: click.Context) -> bool:
    """`--json` may stand before or after the subcommand."""
    return any(level and level.params["as_json"] for level in (context, context.parent))


def _list(session: Session, as_json: bool) -> None:
    import textwrap

    from modfs.host.inventory import list_plugins

    found = list_plugins(session.fs.host)
    if as_json:
        for plugin in found:
            session.output.record(plugin._asdict())
        return
    bridged = [plugin for plugin in found if plugin.kind == "bridged" and not plugin.error]
    rows = [_plugin_row(plugin) for plugin in found if plugin not in bridged]
    lines = table([("SCHEME", "DISTRIBUTION", "VERSION", "KIND", "STATUS"), *rows])
    if bridged:
        names = " ".join(plugin.scheme for plugin in bridged)
        lines += ["", "Through a bridge:"]
        lines += textwrap.wrap(names, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    for line in lines:
        session.output.line(line)


def _plugin_row(plugin: PluginInfo) -> tuple[str, ...]:
    status = " ".join(plugin.error.split()) if plugin.error else "ok"
    return plugin.scheme, plugin.distribution or "-", plugin.version or "-", plugin.kind, status


@click.command(cls=Command, examples="modfs plugins s3 --json")
@json_option
@click.pass_context
def describe(context: click.Context, as_json: bool) -> None:
    """Show a scheme's operations, its guarantees and the options in force."""
    from modfs.host.inventory import describe_scheme

    session: Session = context.obj
    info = describe_scheme(session.fs.host, context.info_name or "")
    if _json_asked(context):
        session.output.record(_scheme_record(info))
        return
    for line in _scheme_lines(info):
        session.output.line(line)


def _scheme_record(info: SchemeInfo) -> dict[str, Any]:
    capabilities = info.capabilities
    return {
        **info.plugin._asdict(),
        "max_concurrency": capabilities.max_concurrency,
        "operations": dict(capabilities.operations),
        "features": sorted(capabilities.features),
        "guarantees": dict(capabilities.guarantees),
        "options": [option._asdict() for option in info.options],
    }


def _scheme_lines(info: SchemeInfo) -> list[str]:
    plugin, capabilities = info.plugin, info.capabilities
    origin = f", from {plugin.distribution} {plugin.version}" if plugin.distribution else ""
    sections: dict[str, Sequence[Sequence[str]]] = {
        "Operations": list(capabilities.operations.items()),
        "Guarantees": list(capabilities.guarantees.items()),
        "Declared features": [(name,) for name in sorted(capabilities.features)] or [("none",)],
        "Options": [("NAME", "VALUE", "FROM", "DEFAULT", "TYPE"), *map(_option_row, info.options)],
    }
    lines = [
        f"{plugin.scheme}: {plugin.target}{origin}",
        f"Calls at once: {capabilities.max_concurrency or 'any number'}",
    ]
    for title, rows in sections.items():
        lines += ["", title, *(f"  {line}" for line in table(rows))]
    return lines


def _option_row(option: OptionInfo) -> tuple[str, ...]:
    default = "required" if option.required else _option_value(option.default)
    source = "-" if option.required and option.source == "default" else option.source
    return option.name, _option_value(option.value), source, default, option.expects


def _option_value(value: Any) -> str:
    return "-" if value is None else value if isinstance(value, str) and value else json_text(value)


@plugins.command(examples="modfs plugins check s3://bucket/scratch")
@click.argument("uri", type=URI)
@click.option(
    "--server", metavar="HOST:PORT", help="Also spoil requests to this server, through a proxy."
)
@click.option("-v", "--verbose", is_flag=True, help="Print the passed and skipped cases too.")
@json_option
@click.pass_context
def check(
    context: click.Context, uri: str, server: str | None, verbose: bool, as_json: bool
) -> None:
    """Run the conformance kit against a live store.

    It works in a new scratch folder under URI, and removes only that folder.
    """
    from modfs.redaction import redact
    from modfs.testing.live import check_uri

    session: Session = context.obj
    counts = Counter({"passed": 0, "failed": 0, "skipped": 0})

    def on_result(result: Result) -> None:
        counts[result.status] += 1
        detail = redact(result.detail)
        if _json_asked(context):
            session.output.record({**result._asdict(), "detail": detail})
        elif verbose or result.status in ("failed", "advised"):
            session.output.line(f"{result.status:<7}  {result.name}{detail and f': {detail}'}")
        session.output.flush()
        session.done_so_far = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        if session.output.can_redraw:
            session.output.show_status(session.done_so_far)

    check_uri(session.fs, uri, on_result, server=server)
    if _json_asked(context):
        session.output.record(counts)
    session.say(f"{counted(counts.total(), 'case')}: {session.done_so_far}")
    session.failed |= counts["failed"] > 0


@plugins.command(examples="modfs plugins new my-store")
@click.argument("name")
@click.argument("folder", required=False, type=click.Path(file_okay=False))
@click.pass_obj
def new(session: Session, name: str, folder: str | None) -> None:
    """Write a plugin project, with its tests, for the scheme NAME.

    FOLDER must be absent or empty. The default is modfs-NAME.
    """
    from modfs.testing.scaffold import create_project

    folder = folder or f"modfs-{name.lower()}"
    for path in create_project(name, folder):
        session.output.line(str(path))
    session.output.flush()
    local = folder if "/" in folder else f"./{folder}"
    install = shlex.quote(f"{local}[test]")
    session.say(f"Next: pip install -e {install} && pytest {shlex.quote(local)}")
