"""Gathering each scheme's settings from the argument, the environment and the file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from modfs.errors import ConfigError
from modfs.host.uri import SCHEME

ConfigTables: TypeAlias = Mapping[str, Mapping[str, Any]]

ARGUMENT = "the config argument"
MAX_FILE_SIZE = 16 * 2**20


class Setting(NamedTuple):
    value: Any
    source: str
    """The config argument, a variable's name or a file's path."""


class Configuration:
    def __init__(self, explicit: ConfigTables | None) -> None:
        self._source: str = getattr(explicit, "source", ARGUMENT)
        self.explicit = _checked_tables({} if explicit is None else explicit, self._source)
        self._file: tuple[str, dict[str, dict[str, Any]]] | None = None

    def settings(self, scheme: str, other_schemes: Iterable[str] = ()) -> dict[str, Setting]:
        """Give a scheme's settings, unchecked. Names that differ only in case are one."""
        path, tables = self._read_file()
        given = self.explicit.get(scheme, {})
        ranked = [
            *((name, Setting(value, path)) for name, value in tables.get(scheme, {}).items()),
            *_from_environment(scheme, {*self.schemes(), *other_schemes}),
            *((name, Setting(value, self._source)) for name, value in given.items()),
        ]
        return dict({name.lower(): (name, setting) for name, setting in ranked}.values())

    def schemes(self) -> set[str]:
        """Give the schemes that have a table, or a variable that names their plugin."""
        named = {*self.explicit, *self._read_file()[1]}
        prefixes = set(map(_variable_prefix, named))
        for variable, value in os.environ.items():
            if variable.startswith("MODFS_") and variable.endswith("_PLUGIN") and value:
                scheme = variable[len("MODFS_") : -len("_PLUGIN")].lower()
                if scheme and _variable_prefix(scheme) not in prefixes:
                    named.add(scheme)
        return named

    def _read_file(self) -> tuple[str, dict[str, dict[str, Any]]]:
        if self._file is None:
            path = file_path()
            self._file = path, _checked_tables(_parse_file(path), path)
        return self._file


def file_path() -> str:
    if named := os.environ.get("MODFS_CONFIG"):
        return os.path.expanduser(named)
    import platformdirs

    return os.path.join(platformdirs.user_config_dir("modfs"), "config.toml")


def _parse_file(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_SIZE + 1)
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        if os.environ.get("MODFS_CONFIG"):
            raise ConfigError(f"MODFS_CONFIG names {path}: {error.strerror}") from None
        # A process that dropped its privileges often cannot enter the home it inherited.
        if not os.path.lexists(path):
            return {}
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
    if len(text) > MAX_FILE_SIZE:
        raise ConfigError(f"{path} is over {MAX_FILE_SIZE // 2**20} MiB: is it the right file?")
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8")
    import tomllib

    try:
        return tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        from modfs.host.loading.syntax import explain

        raise ConfigError(f"{path} is not valid TOML: {explain(text, str(error))}") from None


def _checked_tables(tables: ConfigTables, source: str) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, Mapping):
        raise ConfigError(
            f"{source} must map schemes to options, as in {{'s3': {{'profile': 'a'}}}}"
        )
    checked: dict[str, dict[str, Any]] = {}
    for scheme, table in tables.items():
        if not isinstance(table, Mapping):
            raise ConfigError(f"{source}: put {scheme!r} in a scheme's table, such as [s3]")
        if not isinstance(scheme, str) or not SCHEME.fullmatch(scheme):
            raise ConfigError(
                f"{source}: {scheme!r} cannot be a scheme: start with a letter, "
                "and go on with letters, digits and + . _ -"
            )
        if scheme.lower() in checked:
            raise ConfigError(f"{source}: [{scheme.lower()}] is there twice, in different case")
        if not all(isinstance(name, str) for name in table):
            raise ConfigError(f"{source}: the names of options in [{scheme}] must be text")
        names = [name.lower() for name in table]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ConfigError(f"{source}: [{scheme}] has {repeated!r} twice, in different case")
        checked[scheme.lower()] = dict(table)
    return checked


def _variable_prefix(scheme: str) -> str:
    return f"MODFS_{scheme.upper().translate(str.maketrans('+.-', '___'))}_"


def _from_environment(scheme: str, schemes: set[str]) -> list[tuple[str, Setting]]:
    prefix = _variable_prefix(scheme)
    # MODFS_S3_EU_PROFILE belongs to the scheme s3-eu, if there is one.
    longer = tuple(p for p in map(_variable_prefix, schemes) if len(p) > len(prefix))
    return [
        (variable[len(prefix) :].lower(), Setting(value, variable))
        for variable, value in os.environ.items()
        if variable.startswith(prefix) and not variable.startswith(longer) and value
    ]
