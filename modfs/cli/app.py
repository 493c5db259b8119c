"""The `modfs` group, and the one place where an outcome becomes an exit status."""

from __future__ import annotations

import importlib
import os
import signal
from collections.abc import Sequence

import click

from modfs.cli.output import OutputError
from modfs.cli.parsing import Group
from modfs.cli.session import Session

FAILED = 1
MISUSED = 2
INTERRUPTED = 128 + signal.SIGINT
READER_LEFT = 128 + signal.SIGPIPE

COMMANDS = (
    "ls",
    "cp",
    "sync",
    "mv",
    "rm",
    "cat",
    "stat",
    "du",
    "find",
    "check",
    "undo",
    "mkdir",
    "mb",
    "rb",
    "presign",
    "cache",
    "plugins",
    "config",
    "completion",
)
COMPLETION_VARIABLE = "_MODFS_COMPLETE"


class LazyGroup(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module = importlib.import_module(f"modfs.cli.commands.{cmd_name}")
            command: click.Command = getattr(module, cmd_name)
            return command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        import difflib

        close = difflib.get_close_matches(cmd_name, COMMANDS, n=1)
        cure = f"Did you mean {close[0]}?" if close else f"The commands are {', '.join(COMMANDS)}."
        raise click.UsageError(f"No such command: {cmd_name}. {cure}", ctx)


@click.group(
    cls=LazyGroup,
    examples="""
    modfs ls -l s3://bucket/data
    modfs cp model.pt s3://bucket/models/
    modfs sync data s3://bucket/data --delete --dry-run
    modfs sync --help
    """,
)
@click.version_option(package_name="modfs", message="modfs %(version)s")
def modfs() -> None:
    """One filesystem over every storage scheme.

    A URI is a local path or scheme://authority/path. The exit status is 0 if all was done, 1 if
    something failed, 2 for wrong usage and 130 after Ctrl-C.
    """


def run(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit status."""
    session = Session()
    try:
        with session:
            status = _invoke(session, arguments)
            session.output.flush()
    except KeyboardInterrupt:
        session.report_interrupt()
        return INTERRUPTED
    except OutputError as error:
        if error.reader_left:
            return FAILED if session.failed else READER_LEFT
        session.output.message(f"modfs: standard output: {error}. Send the output elsewhere")
        return FAILED
    return FAILED if session.failed and not status else status


def _invoke(session: Session, arguments: Sequence[str]) -> int:
    # Not `modfs.main`, which has its own ideas about Ctrl-C and closed pipes.
    try:
        if shell := os.environ.get(COMPLETION_VARIABLE):
            from modfs.cli.completing import complete

            return complete(modfs, session, shell)
        with modfs.make_context("modfs", list(arguments), obj=session) as context:
            modfs.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return MISUSED
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "modfs"
        cause = error.format_message()
        session.say(f"{command}: {cause}{'' if cause[-1] in '.?' else '.'} See {command} --help")
        return MISUSED
    except OutputError:
        raise
    except Exception as error:
        session.fail(error)
    return 0
