"""What all commands share in click: examples in the help, common options and argument types."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from modfs.cli.overrides import override_options

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_Function = TypeVar("_Function", bound=Callable[..., None])


def _enable_debug(context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing:
        context.obj.enable_debug()


def _enable_stats(context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing:
        context.obj.wants_stats = True


def _show_help(context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing:
        for line in context.get_help().splitlines():
            context.obj.output.line(line)
        context.exit()


class Command(click.Command):
    """Takes the common options, so that they work before and after the command's name."""

    def __init__(self, *args: Any, examples: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.add_help_option = False
        self.examples = examples
        self.context_settings.update(max_content_width=100)
        self._own_count = len(self.params)
        self.params += override_options()
        short_help = [] if any("-h" in param.opts for param in self.params) else ["-h"]
        for names, callback, text in (
            (["--stats"], _enable_stats, "Show the calls made to each store, at the end."),
            (["--debug"], _enable_debug, "Show tracebacks and modfs's log."),
            ([*short_help, "--help"], _show_help, "Show this help."),
        ):
            self.params.append(
                click.Option(
                    names,
                    is_flag=True,
                    is_eager=True,
                    expose_value=False,
                    callback=callback,
                    help=text,
                )
            )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.ctx = error.ctx or ctx
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own, common = self.params[: self._own_count], self.params[self._own_count :]
        for title, params in (("Options", own), ("Options of every command", common)):
            options = (param for param in params if isinstance(param, click.Option))
            if rows := list(filter(None, (it.get_help_record(ctx) for it in options))):
                with formatter.section(title):
                    formatter.write_dl(rows)
        if isinstance(self, click.Group):
            self.format_commands(ctx, formatter)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self.examples.strip().splitlines():
                formatter.write(f"  {example.strip()}\n")


class Group(Command, click.Group):
    command_class = Command


class URIType(click.types.StringParamType):
    name = "uri"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not value:
            self.fail("it is empty. Is a shell variable unset?", param, ctx)
        if ctx is not None and isinstance(param, click.Argument):
            ctx.obj.overrides.uris.append(value)
        return value

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from modfs.cli.completing import complete_uri

        return complete_uri(ctx.obj, incomplete)


def size(text: str) -> int:
    from modfs.toolkit.sizes import parse_size

    try:
        return parse_size(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def offset(text: str) -> int:
    """As `size`, but it may be 0."""
    return 0 if text.strip() == "0" else size(text)


def rate(text: str) -> int:
    return size(text.removesuffix("/s"))


def together(*options: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    """Make one decorator of several, which the help shows in this order."""

    def decorate(function: _Function) -> _Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


URI = URIType()

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
human_option = click.option("-h", "--human", is_flag=True, help="Show sizes in KiB, MiB and GiB.")
dry_run_option = click.option(
    "-n", "--dry-run", is_flag=True, help="Say what would be done, and change nothing."
)
glob_option = click.option(
    "--glob", "globbing", is_flag=True, help="Expand * ? [] and ** in the sources."
)
