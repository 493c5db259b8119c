"""One filesystem over every storage scheme.

Each method of `ModularFileSystem` is also a function here, bound to a default instance. Names
load on first use, so that importing a plugin or printing the help does not load the host.
"""

import atexit
import importlib
from typing import TYPE_CHECKING, Any

from modfs.errors import (
    ConfigError,
    InvalidURIError,
    ModfsError,
    PluginError,
    SourceChangedError,
    TransferError,
    UnknownSchemeError,
    UnsupportedOperationError,
)
from modfs.host import forks as _forks  # noqa: F401
from modfs.host import pools as _pools

__all__ = [
    "Capabilities",
    "Comparison",
    "ConfigError",
    "Entry",
    "InvalidURIError",
    "ModfsError",
    "ModularFileSystem",
    "Path",
    "PluginError",
    "Progress",
    "RandomAccessFile",
    "Report",
    "Revision",
    "SourceChangedError",
    "Transaction",
    "TransferError",
    "TransferEvent",
    "UnclosedWriterWarning",
    "UnknownSchemeError",
    "UnsupportedOperationError",
    "WritableFile",
    "add_hooks",
    "at",
    "backup_runs",
    "capabilities",
    "check",
    "copy",
    "delete",
    "exists",
    "find",
    "flush_caches",
    "glob",
    "history",
    "install_fsspec",
    "isdir",
    "isfile",
    "join",
    "listdir",
    "local_path",
    "make_bucket",
    "makedirs",
    "mkdir",
    "open",
    "open_random",
    "open_region",
    "open_writable",
    "presign",
    "read_bytes",
    "read_many",
    "read_text",
    "record_calls",
    "register",
    "remove",
    "remove_bucket",
    "rename",
    "rmdir",
    "rmtree",
    "scan_history",
    "scandir",
    "schemes",
    "stat",
    "sync",
    "transaction",
    "undo",
    "walk",
    "watch",
    "write_bytes",
    "write_text",
]

_HOMES = {
    "Capabilities": "modfs.host.support",
    "Comparison": "modfs.transfer",
    "Entry": "modfs.plugin",
    "ModularFileSystem": "modfs.filesystem",
    "Path": "modfs.interop.path",
    "Progress": "modfs.transfer",
    "RandomAccessFile": "modfs.files.random_access",
    "Report": "modfs.transfer",
    "Revision": "modfs.plugin",
    "Transaction": "modfs.files.transaction",
    "TransferEvent": "modfs.plugin",
    "UnclosedWriterWarning": "modfs.files.unclosed",
    "WritableFile": "modfs.files.writable",
    "install_fsspec": "modfs.installing",
}


@atexit.register
def _answer_for_workers() -> None:
    if _pools.take_word_of_loss():
        from modfs.files.unclosed import fail_the_exit

        fail_the_exit()


if TYPE_CHECKING:
    from modfs.files.random_access import RandomAccessFile
    from modfs.files.transaction import Transaction
    from modfs.files.unclosed import UnclosedWriterWarning
    from modfs.files.writable import WritableFile
    from modfs.filesystem import ModularFileSystem
    from modfs.filesystem import default_filesystem as _default_filesystem
    from modfs.host.support import Capabilities
    from modfs.installing import install_fsspec
    from modfs.interop.path import Path
    from modfs.plugin import Entry, Revision, TransferEvent
    from modfs.transfer import Comparison, Progress, Report

    __version__: str
    _default = _default_filesystem()
    add_hooks = _default.add_hooks
    at = _default.at
    backup_runs = _default.backup_runs
    capabilities = _default.capabilities
    check = _default.check
    copy = _default.copy
    delete = _default.delete
    exists = _default.exists
    find = _default.find
    flush_caches = _default.flush_caches
    glob = _default.glob
    history = _default.history
    isdir = _default.isdir
    isfile = _default.isfile
    join = _default.join
    listdir = _default.listdir
    local_path = _default.local_path
    make_bucket = _default.make_bucket
    makedirs = _default.makedirs
    mkdir = _default.mkdir
    open = _default.open
    open_random = _default.open_random
    open_region = _default.open_region
    open_writable = _default.open_writable
    presign = _default.presign
    read_bytes = _default.read_bytes
    read_many = _default.read_many
    read_text = _default.read_text
    record_calls = _default.record_calls
    register = _default.register
    remove = _default.remove
    remove_bucket = _default.remove_bucket
    rename = _default.rename
    rmdir = _default.rmdir
    rmtree = _default.rmtree
    scan_history = _default.scan_history
    scandir = _default.scandir
    schemes = _default.schemes
    stat = _default.stat
    sync = _default.sync
    transaction = _default.transaction
    undo = _default.undo
    walk = _default.walk
    watch = _default.watch
    write_bytes = _default.write_bytes
    write_text = _default.write_text
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            value = getattr(importlib.import_module(_HOMES[name]), name)
        elif name in __all__:
            value = getattr(importlib.import_module("modfs.filesystem").default_filesystem(), name)
        elif name in ("aio", "gfile", "plugin", "s3fs"):
            value = importlib.import_module(f"modfs.{name}")
        elif name == "__version__":
            value = importlib.import_module("importlib.metadata").version("modfs")
        else:
            raise AttributeError(f"module 'modfs' has no attribute {name!r}")
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
