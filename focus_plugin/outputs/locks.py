"""Keeping two commands out of one output. The system releases the lock of a killed command."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import FocusError
from ..files import TEMPORARY_PATTERN, PathLike

# What cluster file systems without locks answer.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class InUse(FocusError):
    """Another command is writing to this file or folder."""

    exit_status = 75  # EX_TEMPFAIL: a script may try again later


@contextmanager
def file_lock(path: Path, guarded: PathLike, wait: bool = False) -> Iterator[None]:
    """Hold the lock file `path`, and leave neither it nor a new, empty folder behind.

    Args:
        path: The lock file.
        guarded: The file or folder that the lock stands for, to name it in messages.
        wait: Wait for another holder instead of raising `InUse`.
    """
    new_folders = [folder for folder in path.parents if not folder.exists()]
    # A marker file, the library's fallback, would outlive a job that was killed on another node.
    lock = FileLock(path, timeout=-1 if wait else 0, fallback_to_soft=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InUse(
            f'Another command is writing to {guarded}. Wait until it ends, or choose another place.'
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise OSError(error.errno, error.strerror, str(guarded)) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and removes the file on release instead
            path.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


@contextmanager
def locked(folder: PathLike, wait: bool = False) -> Iterator[None]:
    """Have `folder` alone, and clear the temporary files that a killed command left in it."""
    if Path(folder).is_file():
        raise FocusError(f'{folder} is a file. Name a folder to write to.')
    with file_lock(Path(folder).resolve() / '.focus-lock', folder, wait):
        for leftover in Path(folder).glob(TEMPORARY_PATTERN):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        yield
