"""Other people's servers, each with what it is known to lack."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from modfs.testing import Store
from tests.support import ftp_server, rclone, s3_servers

FOLDED_SEGMENTS = {"dot", "dot-dot", "double-slash"}
LINE_BREAKS = {"newline", "carriage-return"}
CONTROLS = {"tab", "control", *LINE_BREAKS}
NO_CONDITIONS = "ignores or refuses conditional writes"
NO_LINKS = "takes no symbolic links"
_RCLONE_SFTP = {
    "appends": "racy",
    "durable": False,
    "cannot_hold": CONTROLS,
    "refusals": (NO_LINKS,),
}


def _s3(running, served, work):
    with running() as server:
        yield f"s3://{server.bucket}", {"s3": {**server.options, "part_size": 5 * 2**20}}


def _ftp(running, served, work):
    with running(served) as server:
        yield server.uri, {"ftp": server.options}


def _sftp(write_cache, served, work):
    with rclone.rclone_sftp(served, work, write_cache=write_cache) as server:
        yield server.uri, {"sftp": server.options}


def _mount(write_cache, served, work):
    with rclone.rclone_mount(served, work, write_cache=write_cache) as point:
        yield str(point), {}


class Server(NamedTuple):
    start: Callable
    appends: str
    """`kept` if racing ones all are, `racy` if one can be lost, or `refused`."""
    durable: bool = True
    """Whether it can confirm that a file is safe, which a move onto it needs."""
    cannot_hold: set = frozenset()
    """Labels from the kit's `ODD_NAMES`."""
    refusals: tuple = ()
    """What modfs says when it is asked for something that the server lacks."""
    faults: Mapping = MappingProxyType({})
    """The kit's cases that it is known to fail, and why."""

    @contextlib.contextmanager
    def running(self, tmp_path_factory):
        served, work = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("work")
        with contextlib.contextmanager(self.start)(served, work) as (uri, config):
            page_size = None if "s3" in config else 20
            yield Store(uri, config=config, cannot_hold=self.cannot_hold, page_size=page_size)


SERVERS = {
    "garage": Server(
        functools.partial(_s3, s3_servers.running_garage),
        "refused",
        cannot_hold={"not-utf8"},
        refusals=(NO_CONDITIONS,),
    ),
    "seaweedfs": Server(
        functools.partial(_s3, s3_servers.running_seaweedfs),
        "kept",
        cannot_hold={"not-utf8", "backslash", *FOLDED_SEGMENTS},
        faults={"parts.an_aborted_upload_is_gone": "it lists an aborted upload as empty"},
    ),
    "rclone-s3": Server(
        functools.partial(_s3, s3_servers.running_rclone_s3),
        "refused",
        cannot_hold={"not-utf8", *FOLDED_SEGMENTS, *CONTROLS},
        faults={
            "listing.pages_of_any_size_add_up.1": "its pages repeat the directories",
            "listing.pages_of_any_size_add_up.2": "its pages repeat the directories",
            "names.similar_names_are_distinct_unless_they_fold.unicode": "it folds Unicode forms",
        },
        refusals=(NO_CONDITIONS, "cannot hold a name that ends in /"),
    ),
    "rclone-sftp": Server(functools.partial(_sftp, False), **_RCLONE_SFTP),
    "rclone-sftp-cached": Server(functools.partial(_sftp, True), **_RCLONE_SFTP),
    "rclone-ftp": Server(
        functools.partial(_ftp, ftp_server.running_rclone_ftp),
        "racy",
        durable=False,
        cannot_hold={"not-utf8", *CONTROLS},
    ),
    "vsftpd": Server(
        functools.partial(_ftp, ftp_server.running_vsftpd),
        "racy",
        durable=False,
        cannot_hold={"not-utf8", *LINE_BREAKS},
    ),
    "rclone-mount": Server(
        functools.partial(_mount, False), "refused", refusals=(NO_LINKS, "takes only whole files")
    ),
    "rclone-mount-cached": Server(functools.partial(_mount, True), "racy", refusals=(NO_LINKS,)),
}
