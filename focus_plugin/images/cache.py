"""Arrays that are slow to compute, kept on disk under names that reveal nothing.

Shrunk images, shrunk maps and features share one folder and one size limit. Any number of
processes may use it at once, and it may be deleted at any time.
"""

import hashlib
import io
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from ..errors import FocusError
from ..files import PathLike, atomic_write

FORMAT_VERSION = 2
DEFAULT_LIMIT_GB = 10
_BLOCK = 4096
_KEPT_WHEN_FULL = 0.8
_MARKED_EVERY = 600  # seconds; marking at each use would double the file accesses
# The stored index is small and slow to make, so a month of images is deleted before it.
_INDEX_KINDS, _INDEX_FOLDER, _INDEX_HEAD_START = ('facts', 'numbers'), 'ix', 30 * 86400
_HASHED_EVERY_TIME = 2**18  # bytes; hashing a smaller file is quicker than looking it up


def cache_folder() -> str:
    base = os.environ.get('XDG_CACHE_HOME') or '~/.cache'
    folder = os.environ.get('FOCUS_CACHE_DIR') or os.path.join(base, 'focus_plugin')
    return os.path.expanduser(folder)


def _entries_folder() -> str:
    return f'{cache_folder()}/arrays-v{FORMAT_VERSION}'


def _entry(key: tuple) -> str:
    name = xxh3_128_hexdigest(ascii(key).encode())
    folder = _INDEX_FOLDER if key[0] in _INDEX_KINDS else name[:2]
    return f'{_entries_folder()}/{folder}/{name}.npy'


def _limit_in_blocks() -> int:
    text = os.environ.get('FOCUS_CACHE_GB') or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9 / _BLOCK)
    raise FocusError(f'FOCUS_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 2.5.')


def file_key(path: PathLike) -> str:
    """A name for the file's bytes, which stays the same when the file is moved or copied."""
    with open(path, 'rb', buffering=0) as file:
        stat = os.fstat(file.fileno())
        if stat.st_size <= _HASHED_EVERY_TIME:
            return xxh3_128_hexdigest(file.read())
        state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        key = ('file', os.path.abspath(path), state)
        if (digest := load(key)) is None:
            hashed = hashlib.file_digest(file, xxh3_128)  # type: ignore[arg-type]
            digest = np.frombuffer(hashed.digest(), np.uint8)
            store_if_possible(key, digest)
    return digest.tobytes().hex()


@lru_cache(maxsize=1024)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parsing a header takes `np.load` longer than reading an image, and most are the same."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))


def load(key: tuple) -> np.ndarray | None:
    """The array stored under `key`, a tuple of plain values; None if it is absent or damaged."""
    entry = _entry(key)
    try:
        with open(entry, 'rb') as file:
            start, stat = file.read(10), os.fstat(file.fileno())
            length = start[np.lib.format.MAGIC_LEN :]
            shape, fortran, dtype = _layout(length + file.read(int.from_bytes(length, 'little')))
            array = np.empty(shape, dtype)
            if fortran or dtype.hasobject or file.readinto(array.data) < array.nbytes:
                return None
    except (OSError, ValueError, EOFError):
        return None
    if time.time() - stat.st_mtime > _MARKED_EVERY:
        with suppress(OSError):
            os.utime(entry)  # marks it as recently used
    return array


def store(key: tuple, array: np.ndarray) -> None:
    """Store an array, and delete the least recently used ones if the cache is then full."""
    folder, limit = Path(_entries_folder()), _limit_in_blocks()
    blocks = array.nbytes // _BLOCK + 1
    if blocks > limit * _KEPT_WHEN_FULL:
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(_entry(key)) as temporary, temporary.open('wb') as file:
            np.save(file, np.asarray(array, order='C'))
        # One byte for each block in use. Appending lets processes keep count without a lock.
        with open(folder / 'usage', 'ab', buffering=0) as usage:
            usage.write(bytes(blocks))
            if usage.tell() > limit:
                usage.truncate(0)  # so that only this process deletes
                usage.write(bytes(_trim(folder, int(limit * _KEPT_WHEN_FULL))))
    except OSError as error:
        raise FocusError(
            f'The cache {cache_folder()} cannot be written ({error.strerror or error}). '
            'Set FOCUS_CACHE_DIR to a folder with free space.'
        ) from error


def store_if_possible(key: tuple, array: np.ndarray) -> None:
    """For work that can be done again each time, so that it needs no writable cache."""
    with suppress(FocusError):
        store(key, array)


def _trim(folder: Path, most_blocks: int) -> int:
    """Delete the least recently used entries. Returns the blocks that remain."""
    entries = []
    for entry in folder.glob('??/*'):  # with the leftovers of killed processes
        with suppress(FileNotFoundError):
            stat = entry.stat()
            used_at = stat.st_mtime + _INDEX_HEAD_START * (entry.parent.name == _INDEX_FOLDER)
            entries.append((used_at, math.ceil(stat.st_size / _BLOCK), entry))
    used = sum(blocks for _, blocks, _ in entries)
    for _, blocks, entry in sorted(entries):
        if used <= most_blocks:
            break
        entry.unlink(missing_ok=True)
        used -= blocks
    return used


def cached(key: tuple, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array stored under `key`, which is computed and stored if it is absent."""
    if (array := load(key)) is None:
        store(key, array := compute())
    return array
