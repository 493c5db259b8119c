"""A transfer's options, checked and with their defaults filled in."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast, get_args

from modfs.host import history
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Attributes, TransferEvent
from modfs.storage import labels, verify
from modfs.storage.finding import LimitOptions, limits_from
from modfs.transfer.filters import Filter, PatternError, patterns_in
from modfs.transfer.lists import ListError, NameList, names_in
from modfs.transfer.options import URI, Links, TransferOptions
from modfs.transfer.report import Progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

_PATTERN_OPTIONS = ("exclude", "include", "exclude_from")
_FILTER_OPTIONS = (*_PATTERN_OPTIONS, "files", "files_from", *LimitOptions.__annotations__)


class Settings(NamedTuple):
    filter: Filter | None = None
    labels: Attributes | None = None
    at: int | None = None
    """In nanoseconds."""
    dry_run: bool = False
    max_delete: int | None = None
    allow_empty: bool = False
    quick: bool = False
    no_clobber: bool = False
    backup_dir: URI | None = None
    links: Links = "keep"
    jobs: int | None = None
    bwlimit: float | None = None
    progress: Callable[[Progress], object] | None = None
    on_event: Callable[[TransferEvent], object] | None = None
    on_failure: Callable[[TransferEvent], object] | None = None
    executor: Executor | None = None


def settings_from(host: Host, options: Mapping[str, Any], kind: type = TransferOptions) -> Settings:
    """`kind` is the typed dictionary of the options that the command takes."""
    known = list(kind.__annotations__)
    for name in options.keys() - set(known):
        raise TypeError(f"This transfer has no option {name!r}; there are {', '.join(known)}")
    given = {name: value for name, value in options.items() if value is not None}
    choices = {name: given.pop(name) for name in _FILTER_OPTIONS if name in given}
    given["labels"] = labels.parse(given.pop("headers", None), given.pop("metadata", None))
    if "at" in given:
        given["at"] = history.nanoseconds(given["at"])
    settings = Settings(**given)
    if settings.links not in get_args(Links):
        raise ValueError(f"links must be keep, follow or skip, not {settings.links!r}")
    for name, least in (("jobs", 1), ("max_delete", 0)):
        if not (isinstance(value := given.get(name, least), int) and value >= least):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if not (isinstance(rate := given.get("bwlimit", 1), int | float) and rate > 0):
        raise ValueError(f"bwlimit must be a positive number of bytes per second, not {rate!r}")
    return settings._replace(filter=_filter_from(host, choices))


def _filter_from(host: Host, choices: dict[str, Any]) -> Filter | None:
    exclude, include, files = (as_list(choices.pop(name, ())) for name in _PATTERN_OPTIONS)
    exclude = [*(line for file in files for line in _patterns_from(host, file)), *exclude]
    names, listed = choices.pop("files", None), choices.pop("files_from", None)
    limits = limits_from(cast("LimitOptions", choices))
    if names is None and listed is None:
        return Filter(exclude, include, limits) if exclude or include or limits else None
    names = [*map(os.fspath, as_list(names or ())), *(_names_from(host, listed) if listed else ())]
    return Filter(exclude, include, limits).only(NameList(names))


def as_list(one_or_more: Any) -> list[Any]:
    """A path is one thing, even if it can be iterated."""
    if isinstance(one_or_more, str | bytes) or any(
        hasattr(one_or_more, method) for method in ("__fspath__", "__modfs_uri__")
    ):
        return [one_or_more]
    return list(one_or_more)


def _patterns_from(host: Host, uri: Any) -> Sequence[str]:
    return _read(host.locate(uri), patterns_in, "patterns", PatternError)


def _names_from(host: Host, uri: Any) -> Sequence[str]:
    return _read(host.locate(uri), names_in, "names", ListError)


def _read(
    file: Location, parse: Callable[[bytes], list[str]], what: str, refusal: type[ValueError]
) -> list[str]:
    try:
        return parse(verify.read_file(file.mount, file.path)[1])
    except OSError as error:
        file.explain(error)
        raise
    except ValueError as error:
        raise refusal(
            f"{file.shown} cannot be read as {what} ({error}); save it as UTF-8"
        ) from None
