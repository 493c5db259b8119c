from __future__ import annotations

import sys

import click

from modfs.cli.parsing import URI, Command, Group, json_option
from modfs.cli.session import Session
from modfs.errors import ConfigError
from modfs.host.loading.config import file_path
from modfs.interop import rclone
from modfs.transfer.lists import lines_in


@click.group(cls=Group, examples="modfs config import rclone")
def config() -> None:
    """Carry another tool's settings over."""


@config.command(
    "import",
    cls=Command,
    examples="""
    modfs config import rclone
    rclone config show | modfs config import rclone -
    """,
)
@click.argument("tool", type=click.Choice(["rclone"], case_sensitive=False), metavar="rclone")
@click.argument("file", required=False, type=URI)
@json_option
@click.pass_obj
def import_(session: Session, tool: str, file: str | None, as_json: bool) -> None:
    """Print a table for each of rclone's remotes, secrets included, and change no file.

    FILE is rclone's configuration, by default where rclone keeps it. - is standard input.
    """
    file = file or rclone.default_file()
    content = sys.stdin.buffer.read() if file == "-" else session.fs.read_bytes(file)
    try:
        text = b"\n".join(lines_in(content)).decode()
    except ValueError:
        raise ConfigError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    host = session.fs.host
    remotes = rclone.remotes_in(text, {*host.schemes(), *host.configuration.schemes()})
    if not remotes:
        raise ConfigError(f"{file} holds no remote")
    for remote in remotes:
        if as_json:
            session.output.record(remote._asdict())
        elif remote.scheme is not None:
            root = "" if remote.uri == f"{remote.scheme}://" else "/"
            for line in (
                "",
                f"# Write {remote.uri}path for {remote.name}:{root}path",
                *remote.as_toml(),
            ):
                session.output.line(line)
    session.output.flush()
    for remote in remotes:
        for reason in remote.left_out:
            session.say(f"{remote.name}: {'' if remote.scheme else 'left out, as '}{reason}")
    if any(remote.scheme for remote in remotes) and not as_json:
        session.say(f"Add the tables to {file_path()}, which only you should be able to read")
