"""What is known about files from earlier commands, for as long as they stay as they are.

Everything is kept in the cache under a hash of all that it was computed from, so it is either
right or not found. It holds no file name, no patient id and no pixels.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from .. import __version__
from ..files import PathLike
from ..parallel import thread_map
from . import cache

_STATE_BYTES = 16
_MANY_FILES = 100  # for fewer, nothing is written to disk
# Some file systems count whole seconds, so a file this new could change and keep its times.
_SETTLED_NS = 2 * 10**9
_UNSETTLED = b'!'  # ends such a file's state

_trusted: defaultdict[str, dict] | None = None
_facts: defaultdict[tuple, dict[bytes, bytes]] = defaultdict(dict)


def _state(file: str) -> bytes:
    try:
        stat = os.stat(file)
    except OSError as error:  # reported when the file is read
        text, is_settled = os.path.abspath(file), isinstance(error, FileNotFoundError)
    else:
        changed, name = stat.st_ctime_ns, file.rpartition(os.sep)[2]
        text = f'{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {changed} {name}'
        is_settled = abs(time.time_ns() - changed) > _SETTLED_NS
    state = xxh3_128_digest(text.encode('utf-8', 'surrogatepass'))
    return state if is_settled else state + _UNSETTLED


def file_states(files: Iterable[PathLike]) -> list[bytes]:
    """For each file, a key that changes when the file is written, replaced, made or removed."""
    names = [os.fspath(file) for file in files]
    known = seen_already('states')
    new = [name for name in names if name not in known]
    known.update(zip(new, thread_map(_state, new, 'Looking for changes'), strict=True))
    return list(map(known.__getitem__, names))


def joint_state(*states: bytes) -> bytes:
    """One key for several files."""
    joined = b''.join(states)
    return xxh3_128_digest(joined) + _UNSETTLED * (len(joined) > _STATE_BYTES * len(states))


@contextmanager
def unchanging_data() -> Iterator[None]:
    """Within this block, each folder and file is looked at only once, which helps with many."""
    global _trusted
    outer = _trusted
    _trusted = defaultdict(dict) if outer is None else outer
    try:
        yield
    finally:
        _trusted = outer


def seen_already(kind: str) -> dict:
    """A dict that lasts as long as `unchanging_data` does. Outside that block, a new one."""
    return {} if _trusted is None else _trusted[kind]


class Facts:
    """A few bytes about each of some files, the same number for all, by the file's state.

    Args:
        kind: Plain values that say which fact this is, and all else that it depends on.
        files: The files in question. Those of one folder share an entry of the cache.
    """

    def __init__(self, kind: tuple, files: Sequence[PathLike]) -> None:
        self._kind, self._files, self._known = kind, files, _facts[kind]

    def _key(self) -> tuple:
        names = [os.fspath(file) for file in self._files]
        folder = os.path.commonpath([os.path.abspath(f'{end(names)}/..') for end in (min, max)])
        return 'facts', __version__, self._kind, os.path.realpath(folder)

    def _stored(self) -> dict[bytes, bytes]:
        if (array := cache.load(self._key())) is None:
            return {}
        rows = array.view(f'V{array.shape[1]}').ravel().tolist()
        return {row[:16]: row[16:] for row in rows}

    def unknown(self, states: Sequence[bytes]) -> list[int]:
        """The positions of the states about which neither this process nor the cache knows."""
        if all(map(self._known.__contains__, states)):
            return []
        self._known.update(self._stored())
        return [index for index, state in enumerate(states) if state not in self._known]

    def add(self, found: Mapping[bytes, bytes]) -> None:
        """`found` must have states that were taken before the files were read."""
        self._known.update(found)
        if len(self._files) < _MANY_FILES or not found:
            return
        stored = self._stored()
        if new := [s for s in found if len(s) == _STATE_BYTES and s not in stored]:
            rows = [*map(b''.join, stored.items()), *(state + found[state] for state in new)]
            cache.store_if_possible(
                self._key(), np.frombuffer(b''.join(rows), np.uint8).reshape(len(rows), -1)
            )

    def of(self, states: Sequence[bytes], find: Callable[[list], Iterable[bytes]]) -> list[bytes]:
        """Each file's fact. `find` gets the files whose fact is not known."""
        new = {states[index]: self._files[index] for index in self.unknown(states)}
        self.add(dict(zip(new, find(list(new.values())), strict=True)))
        return list(map(self._known.__getitem__, states))


def remembered(
    kind: tuple, inputs: Sequence[Sequence[str] | Sequence[bytes]], compute: Callable[[], Iterable]
) -> list:
    """The numbers that `compute` gives, which must depend on `kind` and `inputs` alone.

    `inputs` are lists of names, or of bytes that have one length.
    """
    if sum(map(len, inputs)) < _MANY_FILES:
        return np.array(list(compute()), np.int64).tolist()
    key = ('numbers', __version__, kind, [(len(items), _digest(items)) for items in inputs])
    if (numbers := cache.load(key)) is None:
        cache.store_if_possible(key, numbers := np.array(list(compute()), np.int64))
    return numbers.tolist()


def remembered_for_files(
    kind: tuple, files: Sequence[str], compute: Callable[[], Iterable]
) -> list:
    """Like `remembered`, for numbers that depend on what the files hold."""
    states = file_states(files)
    is_settled = len(joint_state(*states)) == _STATE_BYTES
    return remembered(kind, [states] if is_settled else [], compute)


def _digest(items: Sequence) -> str:
    if items and isinstance(items[0], str):
        return xxh3_128_hexdigest('\0'.join(items).encode('utf-8', 'surrogatepass'))
    return xxh3_128_hexdigest(b''.join(items))
