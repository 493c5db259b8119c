"""Names on disk: changing them, and telling when two of them are one."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
from collections.abc import Callable
from stat import S_ISDIR

from modfs.plugin import DeclinedError, UnsupportedOperationError, os_error, temporary_name
from modfs_file.mounts import is_view, kind_of, nearest_directory
from modfs_file.targets import look


def delete(file: str) -> None:
    try:
        os.unlink(file)
    except PermissionError:
        if S_ISDIR(os.lstat(file).st_mode):  # macOS answers EPERM.
            raise os_error(errno.EISDIR) from None
        raise


def rename(source: str, target: str) -> None:
    status = os.lstat(source)
    if status.st_nlink > 1 and not S_ISDIR(status.st_mode) and _are_two_links(source, target):
        os.unlink(source)  # The system's rename would succeed and leave both.
        return
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno == errno.EXDEV:
            raise DeclinedError from None
        if error.errno == errno.EEXIST:  # XFS's word for it.
            raise os_error(errno.ENOTEMPTY) from None
        raise


def _are_two_links(first: str, second: str) -> bool:
    """Say whether two paths are separate names of one file, and not two spellings of one name."""
    if not _same_entry(first, second):
        return False
    first_directory, first_name = os.path.split(first)
    second_directory, second_name = os.path.split(second)
    if not os.path.samefile(first_directory, second_directory):
        return True
    return len({first_name, second_name}.intersection(os.listdir(first_directory))) == 2


def _same_entry(first: str, second: str) -> bool:
    try:
        return os.path.samestat(os.lstat(first), os.lstat(second))
    except OSError:
        return False


def read_link(file: str) -> str | None:
    try:
        return os.readlink(file)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return None


def make_link(file: str, text: str) -> None:
    try:
        _create_or_replace(file, lambda name: os.symlink(text, name))
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSYS) and is_view(os.path.dirname(file)):
            raise UnsupportedOperationError("This mount takes no symbolic links") from error
        raise


def make_hard_link(source: str, target: str) -> None:
    _create_or_replace(target, lambda name: os.link(source, name, follow_symlinks=False))


def _create_or_replace(file: str, create: Callable[[str], None]) -> None:
    try:
        create(file)
    except FileExistsError:
        staged = os.path.join(os.path.dirname(file), temporary_name())
        create(staged)
        try:
            os.rename(staged, file)
        finally:
            # A rename between two names of one file succeeds and leaves both.
            with contextlib.suppress(FileNotFoundError):
                os.unlink(staged)


def true_spelling(file: str) -> str:
    """Resolve links, and spell each existing name as its directory does."""
    spelled = "/"
    for name in os.path.realpath(file).split("/"):
        spelled = os.path.join(spelled, _stored_name(spelled, name))
    return spelled


def _stored_name(directory: str, name: str) -> str:
    file = os.path.join(directory, name)
    other = os.path.join(directory, name.swapcase())
    may_fold = _same_entry(other, file) if other != file else not name.isascii()
    if may_fold:
        with contextlib.suppress(OSError):
            names = os.listdir(directory)
            if name not in names:
                return next((n for n in names if _same_entry(f"{directory}/{n}", file)), name)
    return name


def folds_names(directory: str) -> bool:
    """Try what is there under the other case, and write nothing: a dry run asks too."""
    directory = above = nearest_directory(os.path.realpath(directory))
    while True:
        with contextlib.suppress(OSError), os.scandir(above) as children:
            for child in itertools.islice(children, 100):
                other = child.name.swapcase()
                if other != child.name and child.name.isascii() and look(child.path):
                    return bool(look(os.path.join(above, other))) and other not in os.listdir(above)
        if os.path.ismount(above):
            return kind_of(directory, os.stat(directory).st_dev).may_fold
        above = os.path.dirname(above)
