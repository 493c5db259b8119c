"""The options that change the configuration for one command."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from modfs.host.host import Host

_FLAGS = {
    "profile": ("--profile", "NAME", "Use this AWS profile."),
    "endpoint_url": ("--endpoint-url", "URL", "Reach S3 at this address."),
    "region": ("--region", "NAME", "Use this S3 region."),
    "anonymous": ("--no-sign-request", None, "Send no credentials."),
    "storage_class": ("--storage-class", "CLASS", "Store new objects in this class."),
}
_KEYS = ("access_key_id", "secret_access_key", "session_token")


class _Tables(dict[str, dict[str, Any]]):
    source = "the command line"


class Overrides:
    def __init__(self) -> None:
        self.flags: dict[str, Any] = {}
        self.tables = _Tables()
        self.uris: list[str] = []
        """The command's arguments, in order."""

    def __bool__(self) -> bool:
        return bool(self.flags or self.tables)

    def with_flags(self, host: Host) -> _Tables:
        """Give all that is set, for a `host` that knows only `tables`."""
        from modfs.errors import ConfigError, UnknownSchemeError
        from modfs.host.inventory import describe_scheme

        try:
            for scheme in self.tables:
                describe_scheme(host, scheme)
        except (ConfigError, UnknownSchemeError) as error:
            raise click.UsageError(str(error)) from None
        tables = _Tables({scheme: dict(table) for scheme, table in self.tables.items()})
        for name, value in self.flags.items():
            # Keys in the configuration would beat the profile that was asked for.
            cleared = dict.fromkeys(_KEYS if name == "profile" else ())
            for scheme in self._schemes_for(host, name):
                tables[scheme] = {**cleared, name: value, **tables.get(scheme, {})}
        return tables

    def _schemes_for(self, host: Host, name: str) -> set[str]:
        """Beside `s3`, a named scheme stands for another account, which a flag leaves alone."""
        from modfs.host.inventory import describe_scheme

        uris = self.uris[-1:] if name == "storage_class" else self.uris
        stacks = (it.partition("://")[0].lower() for it in uris if "://" in it)
        used = {_lowest(host, it) for it in stacks if "/" not in it} - {"file"}
        if not used or "s3" in used:
            return {"s3"}
        able = {it for it in used if name in (o.name for o in describe_scheme(host, it).options)}
        if not able:
            flag, scheme = _FLAGS[name][0], min(used)
            raise click.UsageError(
                f"{flag} does not apply to {scheme}://; -o sets what `modfs plugins {scheme}` lists"
            )
        return {"s3", *able}


def _lowest(host: Host, scheme: str) -> str:
    while base := host.base_of(scheme):
        scheme = base
    return scheme


def override_options() -> list[click.Option]:
    options = [
        click.Option(
            [flag, name],
            is_flag=metavar is None,
            metavar=metavar,
            expose_value=False,
            callback=_flag_taker(name),
            help=text,
        )
        for name, (flag, metavar, text) in _FLAGS.items()
    ]
    any_option = click.Option(
        ["-o", "--option"],
        multiple=True,
        metavar="SCHEME.OPTION=VALUE",
        expose_value=False,
        callback=_take_options,
        help="Set any option of a scheme.",
    )
    return [*options, any_option]


def _flag_taker(name: str) -> Callable[[click.Context, click.Parameter, Any], None]:
    def take(context: click.Context, _option: click.Parameter, value: Any) -> None:
        if value == "" and not context.resilient_parsing:
            raise click.BadParameter("it is empty. Is a shell variable unset?")
        if value:
            context.obj.overrides.flags[name] = value.upper() if name == "storage_class" else value

    return take


def _take_options(context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> None:
    for text in given:
        whole_name, equals, value = text.partition("=")
        scheme, _, name = whole_name.strip().lower().rpartition(".")
        if scheme and name and equals:
            context.obj.overrides.tables.setdefault(scheme, {})[name.replace("-", "_")] = value
        elif not context.resilient_parsing:  # The text may be a secret.
            raise click.BadParameter("write SCHEME.OPTION=VALUE, such as s3.part_size=16777216.")
