"""Checking a plugin's class against the contract, with every problem in one message."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Set
from typing import Any

from modfs.errors import PluginError
from modfs.host.loading.inheritance import inherited_operations
from modfs.host.loading.options import HOST_OPTIONS, declared_options
from modfs.plugin import API, FEATURES, OPERATIONS, Backend, PartLimits, Wrapper

WAYS_TO_LIST = ("list_tree", "list_dir", "list_page")
WAYS_TO_WRITE = ("write", "open_writer", "begin_upload")


FEATURE_NEEDS: dict[str, tuple[str, ...]] = {
    **{feature: WAYS_TO_WRITE for feature in FEATURES if feature.endswith("_write")},
    "pinned_read": ("open_reader",),
    "append_in_place": ("open_writer",),
    "sorted_pages": ("list_page",),
    "atomic_rename": ("rename",),
    "real_directories": WAYS_TO_LIST,
    "keeps_attributes": WAYS_TO_WRITE,
    "copies_across_authorities": ("copy", "copy_part"),
}
"""For each feature, the operations of which it needs one."""


def defined_operations(backend: Any) -> dict[str, Any]:
    """Give the operations of a class or instance. An old plugin's helper is not a newer one."""
    return {
        name: method
        for name in _known_to(backend)
        if (method := getattr(backend, name, None)) is not None
    }


def _known_to(backend: Any) -> list[str]:
    api: Any = getattr(backend, "api", None)
    return [name for name, it in OPERATIONS.items() if not _is_version(api) or it.since <= api]


def validate(candidate: Any, origin: str) -> type[Backend]:
    if not (isinstance(candidate, type) and issubclass(candidate, Backend)):
        raise PluginError(f"{origin} is not a subclass of modfs.plugin.Backend")
    defined = defined_operations(candidate).keys()
    api: Any = getattr(candidate, "api", None)
    # A newer contract has operations and features that this host has never heard of.
    newer = _is_version(api) and api > API
    usable: Set[str] = defined
    if issubclass(candidate, Wrapper):
        if problems := list(_wrapper_problems(candidate)):
            raise PluginError(f"{origin} is not a valid wrapper: {'; '.join(problems)}")
        usable = defined | inherited_operations(candidate, OPERATIONS.keys())
    problems = [
        *_api_problems(api),
        *_missing_operations(usable),
        *(p for name in OPERATIONS if name in defined for p in _method_problems(candidate, name)),
        *(() if newer else _misspelt_operations(candidate, defined)),
        *attribute_problems(candidate, usable, newer=newer),
        *_constructor_problems(candidate),
    ]
    if problems:
        raise PluginError(f"{origin} is not a valid plugin: {'; '.join(problems)}")
    return candidate


def _wrapper_problems(wrapper: type[Wrapper]) -> Iterator[str]:
    keeps: Any = wrapper.keeps
    if not isinstance(keeps, Set) or keeps - {"names", "content"}:
        yield 'keeps must be a set of "names", "content", both or neither'
        return
    if getattr(wrapper, "api", None) == (1, 0):
        yield "it needs api = (1, 1)"
    if "names" in keeps:
        for name in ("locate", "base_path"):
            if getattr(wrapper, name, None) is not getattr(Wrapper, name, None):
                yield f"it keeps names, so its files are where the base has them: remove {name}"
    elif wrapper.base_path is Wrapper.base_path:
        yield "it does not keep names, so it needs base_path(self, path)"
    describes = inherited_operations(wrapper, {"stat", *WAYS_TO_LIST})
    if describes and "content" not in keeps and wrapper.size_of is Wrapper.size_of:
        yield "it does not keep content, so it needs size_of(self, stored)"


def _is_version(api: Any) -> bool:
    return isinstance(api, tuple) and [type(number) for number in api] == [int, int]


def _api_problems(api: Any) -> Iterator[str]:
    if not _is_version(api):
        yield f"it must state the contract's version as a class attribute: api = {API}"
    elif api[0] != API[0]:
        cure = "modfs" if api[0] > API[0] else "the plugin"
        yield f"it is written for api {api}, and this modfs has {API}: upgrade {cure}"


def _missing_operations(defined: Set[str]) -> Iterator[str]:
    if "stat" not in defined:
        yield f"it lacks {_spelled('stat')}"
    if defined.isdisjoint({"read", "open_reader", "read_at"}):
        yield f"it lacks a way to read: {_spelled('read')}, or open_reader with read_at"
    # Of operations that work only together, the first speaks for all.
    lacking: dict[tuple[str, ...], str] = {}
    for name in filter(defined.__contains__, OPERATIONS):
        if absent := tuple(other for other in OPERATIONS[name].needs if other not in defined):
            lacking.setdefault(absent, name)
    for absent, name in lacking.items():
        yield f"{name} needs {', '.join(absent)}"


def _spelled(name: str) -> str:
    return f"{name}({', '.join(('self', *OPERATIONS[name].parameters))})"


def _method_problems(candidate: type, name: str) -> Iterator[str]:
    method = getattr(candidate, name)
    if not callable(method):
        yield f"{name} must be a method: {_spelled(name)}"
        return
    if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
        yield f"{name} is an async def, but operations must block"
    may_yield = OPERATIONS[name].lazy or name == "confirm_parts"
    if inspect.isgeneratorfunction(method) and not may_yield:
        yield f"{name} must not use yield, or its body would never run"
    takes_self = inspect.isfunction(inspect.getattr_static(candidate, name))
    expected = OPERATIONS[name].parameters
    try:
        signature = inspect.signature(method)
        bound = signature.bind(*(("self", *expected) if takes_self else expected))
    except TypeError:
        yield f"{name} must have the signature {_spelled(name)}"
    except ValueError:
        return  # A built-in has no signature to check.
    else:
        if any(own in expected and own != given for own, given in bound.arguments.items()):
            yield f"{name} has its parameters out of order: it must be {_spelled(name)}"


def _misspelt_operations(candidate: type, defined: Set[str]) -> Iterator[str]:
    for name in dir(candidate):
        is_known = name[0] == "_" or name in OPERATIONS or name in vars(Backend)
        if is_known or not inspect.isroutine(getattr(candidate, name)):
            continue
        if meant := _closest(name, set(_known_to(candidate)) - defined):
            yield (
                f"{name} is not an operation (did you mean {meant}? "
                "If it is a helper, start its name with _)"
            )


def _closest(name: str, names: Collection[str]) -> str | None:
    import difflib

    name = name.lower()
    # Two swapped letters make a short name less alike than the cutoff allows.
    swapped = [other for other in names if other[0] == name[:1] and sorted(other) == sorted(name)]
    return next(iter(swapped or difflib.get_close_matches(name, names, n=1, cutoff=0.8)), None)


def attribute_problems(backend: Any, defined: Set[str], *, newer: bool) -> Iterator[str]:
    """Check what a class declares, or what an instance made of it."""
    limit = backend.max_concurrency
    if limit is not None and (type(limit) is not int or limit < 1):
        yield "max_concurrency must be a positive number or None"
    if not isinstance(backend.part_limits, PartLimits):
        yield "part_limits must be a PartLimits"
    if not isinstance(backend.features, Set | list | tuple):
        yield 'features must be a set of names, such as {"atomic_write"}'
        return
    for feature in sorted(map(str, backend.features)):
        if feature not in FEATURES and not newer:
            meant = _closest(feature, FEATURES)
            hint = f"did you mean {meant}?" if meant else f"there are {', '.join(FEATURES)}"
            yield f"{feature!r} is not a feature ({hint})"
        elif feature in FEATURE_NEEDS and defined.isdisjoint(FEATURE_NEEDS[feature]):
            yield f"the feature {feature} needs {' or '.join(FEATURE_NEEDS[feature])}"
    writes = not defined.isdisjoint(WAYS_TO_WRITE)
    if writes and "real_directories" in backend.features and not {"mkdir", "rmdir"} <= defined:
        yield "the feature real_directories needs mkdir and rmdir in a plugin that writes"


def _constructor_problems(candidate: type) -> Iterator[str]:
    constructor = candidate.__init__  # type: ignore[misc]
    try:
        signature = inspect.signature(constructor)
        *_, receiver = signature.bind_partial("self", "authority").arguments
    except TypeError:
        yield "its constructor must start with __init__(self, authority)"
        return
    if _looks_like_an_option(signature.parameters[receiver]):
        yield (
            f"its option {receiver} would be given the URI's authority: "
            f"write __init__(self, authority, {receiver})"
        )
    if inspect.iscoroutinefunction(constructor):
        yield "its constructor is an async def"
    reserved = {option.name for option in HOST_OPTIONS}
    for option in declared_options(candidate)[0]:
        if option.name in reserved:
            yield f"its option {option.name} has the name of a setting that every scheme has"


def _looks_like_an_option(parameter: inspect.Parameter) -> bool:
    if parameter.name == "authority" or parameter.kind is parameter.VAR_POSITIONAL:
        return False
    takes_text = parameter.annotation in (parameter.empty, str, "str")
    return parameter.default is not parameter.empty or not takes_text
