from __future__ import annotations

import click

from modfs.cli.parsing import Command
from modfs.cli.session import Session


@click.command(
    cls=Command,
    examples="""
    eval "$(modfs completion bash)"    # in ~/.bashrc
    eval "$(modfs completion zsh)"     # in ~/.zshrc, after compinit
    modfs completion fish > ~/.config/fish/completions/modfs.fish
    """,
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_obj
def completion(session: Session, shell: str) -> None:
    """Print the script that makes Tab complete in a shell.

    It completes commands, options, schemes, and paths on any store that can list them.
    """
    from importlib import resources

    session.output.write((resources.files("modfs.cli") / "scripts" / f"modfs.{shell}").read_bytes())
