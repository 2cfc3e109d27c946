"""Arrays that are slow to compute, kept on disk under names that reveal nothing.

Shrunk images, shrunk maps and features share one folder and one size limit. Any number of
processes may use it at once, and it may be deleted at any time.
"""

import hashlib
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from ..errors import FocusError
from ..files import PathLike, atomic_write

FORMAT_VERSION = 2
DEFAULT_LIMIT_GB = 10
_BLOCK = 4096
_KEPT_WHEN_FULL = 0.8
_HASHED_EVERY_TIME = 2**18  # bytes; hashing a smaller file is quicker than looking it up


def cache_folder() -> Path:
    base = os.environ.get('XDG_CACHE_HOME') or '~/.cache'
    folder = os.environ.get('FOCUS_CACHE_DIR') or os.path.join(base, 'focus_plugin')
    return Path(os.path.expanduser(folder))


def _entries_folder() -> Path:
    return cache_folder() / f'arrays-v{FORMAT_VERSION}'


def _entry(key: tuple) -> Path:
    name = xxh3_128_hexdigest(ascii(key).encode())
    return _entries_folder() / f'{name[:2]}/{name}.npy'


def _limit_in_blocks() -> int:
    text = os.environ.get('FOCUS_CACHE_GB') or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9 / _BLOCK)
    raise FocusError(f'FOCUS_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 2.5.')


def _hash_file(path: PathLike) -> bytes:
    with open(path, 'rb') as file:
        return hashlib.file_digest(file, xxh3_128).digest()  # type: ignore[arg-type]


def file_key(path: PathLike) -> str:
    """A name for the file's bytes, which stays the same when the file is moved or copied."""
    stat = os.stat(path)
    if stat.st_size <= _HASHED_EVERY_TIME:
        return xxh3_128_hexdigest(Path(path).read_bytes())
    state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    key = ('file', os.path.abspath(path), state)
    if (digest := load(key)) is None:
        digest = np.frombuffer(_hash_file(path), np.uint8)
        with suppress(FocusError):  # without a cache, the file is hashed each time
            store(key, digest)
    return digest.tobytes().hex()


def load(key: tuple) -> np.ndarray | None:
    """The array stored under `key`, a tuple of plain values; None if it is absent or damaged."""
    entry = _entry(key)
    try:
        array = np.load(entry)
    except (OSError, ValueError, EOFError):
        return None
    with suppress(OSError):
        os.utime(entry)  # marks it as recently used
    return array


def store(key: tuple, array: np.ndarray) -> None:
    """Store an array, and delete the least recently used ones if the cache is then full."""
    folder, limit = _entries_folder(), _limit_in_blocks()
    blocks = array.nbytes // _BLOCK + 1
    if blocks > limit * _KEPT_WHEN_FULL:
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(_entry(key)) as temporary, temporary.open('wb') as file:
            np.save(file, array)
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


def _trim(folder: Path, most_blocks: int) -> int:
    """Delete the least recently used entries. Returns the blocks that remain."""
    entries = []
    for entry in folder.glob('??/*'):  # with the leftovers of killed processes
        with suppress(FileNotFoundError):
            stat = entry.stat()
            entries.append((stat.st_mtime_ns, math.ceil(stat.st_size / _BLOCK), entry))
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
