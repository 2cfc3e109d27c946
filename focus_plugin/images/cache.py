"""Shrunk copies of large originals: pixels only, under names that reveal nothing."""

import os
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_hexdigest

from ..errors import FocusError
from ..files import PathLike, atomic_write

FORMAT_VERSION = 1


def cache_folder() -> Path:
    base = os.environ.get('XDG_CACHE_HOME') or '~/.cache'
    folder = os.environ.get('FOCUS_CACHE_DIR') or os.path.join(base, 'focus_plugin')
    return Path(os.path.expanduser(folder), f'images-v{FORMAT_VERSION}')


def entry_for(original: PathLike, settings: object) -> Path:
    """Where this state of the file is cached. Any change to the file changes the name."""
    stat = os.stat(original)
    name = xxh3_128_hexdigest(ascii((os.path.abspath(original), settings)).encode())
    state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return cache_folder() / name[:2] / f'{name}-{xxh3_128_hexdigest(repr(state).encode())}.npy'


def load(entry: Path) -> np.ndarray | None:
    try:
        return np.load(entry)
    except (OSError, ValueError, EOFError):  # absent or damaged: decode again
        return None


def store(entry: Path, pixels: np.ndarray) -> None:
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(entry) as temporary, temporary.open('wb') as file:
            np.save(file, pixels)
        for other in entry.parent.glob(f'{entry.name.partition("-")[0]}-*'):
            if other != entry:
                other.unlink(missing_ok=True)
    except OSError as error:
        raise FocusError(
            f'The image cache {cache_folder()} cannot be written ({error.strerror or error}). '
            'Set FOCUS_CACHE_DIR to a folder with free space.'
        ) from error
