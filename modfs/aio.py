"""The calls of `modfs`, awaitable: `data = await aio.read_bytes(uri)`."""

from modfs.interop.async_files import AsyncFile, AsyncRandomAccessFile, AsyncTransaction
from modfs.interop.async_filesystem import AsyncFileSystem

__all__ = [
    "AsyncFile",
    "AsyncFileSystem",
    "AsyncRandomAccessFile",
    "AsyncTransaction",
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
    "isdir",
    "isfile",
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
    "remove",
    "remove_bucket",
    "rename",
    "rmdir",
    "rmtree",
    "scan_history",
    "scandir",
    "stat",
    "sync",
    "transaction",
    "undo",
    "walk",
    "watch",
    "write_bytes",
    "write_text",
]

_default = AsyncFileSystem()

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
remove = _default.remove
remove_bucket = _default.remove_bucket
rename = _default.rename
rmdir = _default.rmdir
rmtree = _default.rmtree
scan_history = _default.scan_history
scandir = _default.scandir
stat = _default.stat
sync = _default.sync
transaction = _default.transaction
undo = _default.undo
walk = _default.walk
watch = _default.watch
write_bytes = _default.write_bytes
write_text = _default.write_text
