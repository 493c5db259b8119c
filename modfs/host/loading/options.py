"""A backend's options: read off its constructor, converted, checked and masked."""

from __future__ import annotations

import inspect
import os
import types
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Union

from modfs.errors import ConfigError
from modfs.host.loading.config import Setting
from modfs.redaction import MASK, looks_secret, redact

REQUIRED: Any = inspect.Parameter.empty

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a table",
    type(None): "None",
}


class Option(NamedTuple):
    name: str
    kind: Any
    default: Any = REQUIRED

    @property
    def secret(self) -> bool:
        return _is_marked_secret(self.kind) or looks_secret(self.name)

    @property
    def expects(self) -> str:
        kinds = [kind for kind in _alternatives(self.kind) if kind is not type(None)]
        return " or ".join(map(_describe, kinds))


HOST_OPTIONS = (
    Option("plugin", Any, None),
    Option("read_only", bool, False),
    Option("retries", int | None, None),
    Option("max_concurrency", int | None, None),
    Option("layer_options", dict[str, dict[str, Any]] | None, None),
)
_LEAST = {"retries": 0, "max_concurrency": 1}


class Resolved(NamedTuple):
    """What is in force for a scheme."""

    options: dict[str, Any]
    """For the constructor."""
    host: dict[str, Any]
    secrets: tuple[str, ...]
    layer_options: dict[str, dict[str, Any]]

    def __repr__(self) -> str:
        return f"Resolved({sorted(self.options)})"


def declared_options(backend_class: type) -> tuple[list[Option], bool]:
    """Give the constructor's options, and whether it takes any others through `**`."""
    constructor = backend_class.__init__  # type: ignore[misc]
    parameters = list(inspect.signature(constructor).parameters.values())[2:]
    namespace = getattr(inspect.unwrap(constructor), "__globals__", {})
    options = [
        Option(parameter.name, _kind_of(parameter, namespace), parameter.default)
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]
    return options, any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _kind_of(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
    if parameter.annotation is REQUIRED:
        return (
            type(parameter.default) if type(parameter.default) in (bool, int, float, str) else Any
        )
    holder = types.SimpleNamespace(__annotations__={"kind": parameter.annotation})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["kind"]
    except NameError:  # The name is imported for type checkers only.
        return Annotated[Any, "secret"] if "Secret" in str(parameter.annotation) else Any


def resolve(
    scheme: str, backend_class: type, settings: Mapping[str, Setting], *, complete: bool = True
) -> Resolved:
    """Convert and check `settings`, or raise one `ConfigError` with every problem.

    Required options may be absent unless `complete` is set.
    """
    declared, takes_others = declared_options(backend_class)
    known = {option.name.lower(): option for option in (*declared, *HOST_OPTIONS)}
    values: dict[str, Any] = {}
    problems: list[str] = []
    secrets = [text for option in declared for text in _secrets_in(option.default, option.secret)]
    for name, (value, source) in settings.items():
        option = known.get(name.lower(), Option(name, Any) if takes_others else None)
        if option is None:
            problems.append(f"{source}: {scheme} has no option {name!r}{_suggestion(name, known)}")
            continue
        try:
            values[option.name] = _checked(option, value)
        except ValueError as problem:
            given = "" if option.secret else f", not {masked(option, value)!r}"
            problems.append(f"{source}: {scheme}'s option {option.name} {problem}{given}")
        secrets += _secrets_in(values.get(option.name), option.secret)
    given_names = {name.lower() for name in settings}
    problems += [
        f"{scheme} needs the option {option.name}: set it under [{scheme}] in the configuration"
        for option in declared
        if complete and option.default is REQUIRED and option.name.lower() not in given_names
    ]
    if problems:
        raise ConfigError("; ".join(problems))
    host = {option.name: values.pop(option.name, option.default) for option in HOST_OPTIONS}
    del host["plugin"]
    layer_options = host.pop("layer_options") or {}
    return Resolved(values, host, tuple(secrets), layer_options)


def masked(option: Option, value: Any) -> Any:
    """Give a value as it may be shown."""
    if value is None or isinstance(value, bool):
        return value
    if option.secret:
        return MASK
    if isinstance(value, Mapping):
        return {name: masked(Option(str(name), Any), item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked(option, item) for item in value]
    if isinstance(value, str) and value.lstrip().startswith("{") and looks_secret(value):
        return MASK  # JSON that was not parsed, and mentions a secret.
    return value if isinstance(value, int | float) else redact(str(value))


def _secrets_in(value: Any, secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets_in(item, secret or looks_secret(str(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item, secret)
    elif secret and isinstance(value, str):
        yield value


def _suggestion(name: str, names: Iterable[str]) -> str:
    import difflib

    name = name.lower().replace("-", "_")
    close = difflib.get_close_matches(name, names, n=1) or [n for n in names if name in n]
    return f" (did you mean {close[0]!r}?)" if close else f" (it has {', '.join(sorted(names))})"


def _checked(option: Option, value: Any) -> Any:
    kinds = _alternatives(option.kind)
    if value is None and option.default is None:
        return None
    for kind in sorted(kinds, key=lambda kind: kind is str):
        try:
            converted = _convert(kind, value)
        except ValueError:
            continue
        if converted is not None and option.name in _LEAST and converted < _LEAST[option.name]:
            raise ValueError(f"must be at least {_LEAST[option.name]}")
        return converted
    if isinstance(value, str) and any(_is_foreign(_plain(kind)) for kind in kinds):
        raise ValueError(f"must be a Python {option.expects}, given in the config argument")
    raise ValueError(f"must be {option.expects}")


def _alternatives(kind: Any) -> list[Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _alternatives(arguments[0])
    if origin in (Union, types.UnionType):
        return [alternative for each in arguments for alternative in _alternatives(each)]
    return [kind]


def _is_marked_secret(kind: Any) -> bool:
    if typing.get_origin(kind) is Annotated and "secret" in kind.__metadata__:
        return True
    return any(map(_is_marked_secret, typing.get_args(kind)))


def _plain(kind: Any) -> Any:
    origin = typing.get_origin(kind) or kind
    return {Sequence: list, Mapping: dict}.get(origin, origin)


def _is_path(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, os.PathLike)


def _is_foreign(kind: Any) -> bool:
    """Say whether `kind` is a class that modfs cannot make from text."""
    return isinstance(kind, type) and kind not in (*_KIND_NAMES, Any, object) and not _is_path(kind)


def _describe(kind: Any) -> str:
    plain = _plain(kind)
    if plain is Literal:
        return " or ".join(map(repr, typing.get_args(kind)))
    if _is_path(plain):
        return "a path"
    return _KIND_NAMES.get(plain) or (
        "any value" if plain is Any else getattr(plain, "__name__", "")
    )


def _convert(kind: Any, value: Any) -> Any:
    """Give `value` as a `kind`, or raise `ValueError`. Text is parsed, whatever its source."""
    plain, arguments = _plain(kind), typing.get_args(kind)
    if plain is Literal:
        for choice in arguments:
            if str(choice).lower() == str(value).strip().lower():
                return choice
        raise ValueError
    # An empty path, as an unset variable leaves in a template, would mean the working directory.
    if _is_path(plain) and isinstance(value, str | os.PathLike) and value != "":
        path = os.path.expanduser(value)
        return path if plain is os.PathLike else plain(path)
    if type(value) is str:
        value = _parse(plain, value)
    elif plain is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    if plain is float and type(value) is int:
        return float(value)
    if plain is list and isinstance(value, list | tuple):
        return [_checked(Option("", arguments[0] if arguments else Any), item) for item in value]
    if plain is dict and isinstance(value, Mapping):
        item_option = Option("", arguments[1] if arguments else Any)
        return {name: _checked(item_option, item) for name, item in value.items()}
    if (plain in _KIND_NAMES and type(value) is not plain) or _is_path(plain):
        raise ValueError
    return value


def _parse(plain: Any, text: str) -> Any:
    if plain is bool:
        return _BOOLEANS.get(text.strip().lower(), text)
    if plain in (int, float):
        return plain(text)
    if plain is list and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",")]
    if plain in (list, dict):
        import json

        return json.loads(text)
    if _is_foreign(plain):
        raise ValueError
    return text
