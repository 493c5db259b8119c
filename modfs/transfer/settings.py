"""A transfer's options, checked and with their defaults filled in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from modfs.host import history
from modfs.host.host import Host
from modfs.plugin import Attributes, TransferEvent
from modfs.storage import labels, verify
from modfs.transfer.filters import Filter, PatternError, patterns_in
from modfs.transfer.options import Links
from modfs.transfer.report import Progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FILTER_OPTIONS = ("exclude", "include", "exclude_from")


class Settings(NamedTuple):
    filter: Filter | None = None
    labels: Attributes | None = None
    at: int | None = None
    """In nanoseconds."""
    dry_run: bool = False
    max_delete: int | None = None
    allow_empty: bool = False
    quick: bool = False
    links: Links = "keep"
    jobs: int | None = None
    bwlimit: float | None = None
    progress: Callable[[Progress], object] | None = None
    on_event: Callable[[TransferEvent], object] | None = None
    on_failure: Callable[[TransferEvent], object] | None = None
    executor: Executor | None = None


def settings_from(host: Host, options: Mapping[str, Any]) -> Settings:
    known = (*_FILTER_OPTIONS, "headers", "metadata", *Settings._fields[2:])
    for name in options.keys() - set(known):
        raise TypeError(f"A transfer has no option {name!r}; there are {', '.join(known)}")
    given = {name: value for name, value in options.items() if value is not None}
    exclude, include, files = (as_list(given.pop(name, ())) for name in _FILTER_OPTIONS)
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
    exclude = [*(line for file in files for line in _patterns_from(host, file)), *exclude]
    return settings._replace(filter=Filter(exclude, include) if exclude or include else None)


def as_list(one_or_more: Any) -> list[Any]:
    """A path is one thing, even if it can be iterated."""
    if isinstance(one_or_more, str | bytes) or any(
        hasattr(one_or_more, method) for method in ("__fspath__", "__modfs_uri__")
    ):
        return [one_or_more]
    return list(one_or_more)


def _patterns_from(host: Host, uri: Any) -> Sequence[str]:
    location = host.locate(uri)
    try:
        return patterns_in(verify.read_file(location.mount, location.path)[1])
    except OSError as error:
        location.explain(error)
        raise
    except ValueError as error:
        message = f"{location.shown} cannot be read as patterns ({error}); save it as UTF-8"
        raise PatternError(message) from None
