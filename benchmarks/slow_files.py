"""A file system on which each access takes 5 ms, simulated inside Python.

python benchmarks/slow_files.py data,maps tools/train.py simclr_focus --data-root data ...

Each open, stat and listing of a path under the slow folders sleeps first, also in threads and
forked processes. It is a server that answers any number of requests at once, and a client that
caches nothing. Reading an open file is free, and so is telling a file from a folder in a listing.
It misses what a C library opens by name, as `cv2.imread` does, and processes that are not forked.
"""

import multiprocessing
import os
import runpy
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

KINDS = ('open', 'stat', 'list', 'change')
_EVENTS = {'open': 'open', 'os.scandir': 'list', 'os.listdir': 'list'}
_EVENTS |= dict.fromkeys(['os.utime', 'os.rename', 'os.remove', 'os.mkdir', 'os.link'], 'change')


class Accesses:
    """Delays and counts the accesses under some folders."""

    def __init__(self, folders: Iterable[str | os.PathLike], seconds: float) -> None:
        self.folders = tuple(os.path.abspath(folder) + os.sep for folder in folders)
        self.seconds = seconds
        self._counts = multiprocessing.Array('q', len(KINDS))

    def counts(self) -> dict[str, int]:
        return dict(zip(KINDS, self._counts[:], strict=True))

    def wait(self, kind: str, path: Any) -> None:
        is_path = isinstance(path, str | bytes | os.PathLike)
        if is_path and (os.path.abspath(os.fsdecode(path)) + os.sep).startswith(self.folders):
            with self._counts.get_lock():
                self._counts[KINDS.index(kind)] += 1
            time.sleep(self.seconds)

    def slowed(self, kind: str, function: Callable) -> Callable:
        def call(path: Any, *args: Any, **kwargs: Any) -> Any:
            self.wait(kind, path)
            return function(path, *args, **kwargs)

        return call


class _Entry:
    """`os.DirEntry`, whose `stat` cannot be replaced."""

    def __init__(self, entry: os.DirEntry) -> None:
        self._entry = entry

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> str:
        return self._entry.path

    def stat(self, **kwargs: Any) -> os.stat_result:
        return os.stat(self._entry.path, **kwargs)


class _Listing:
    def __init__(self, entries: Any) -> None:
        self._entries, self.close = entries, entries.close

    def __iter__(self) -> '_Listing':
        return self

    def __next__(self) -> _Entry:
        return _Entry(next(self._entries))

    def __enter__(self) -> '_Listing':
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


@contextmanager
def slow_files(folders: Iterable[str | os.PathLike], seconds: float = 0.005) -> Iterator[Accesses]:
    """Within this block, each access under `folders` takes `seconds` longer, and is counted."""
    accesses, scandir = Accesses(folders, seconds), os.scandir

    def audit(event: str, args: tuple) -> None:
        if event in _EVENTS:
            accesses.wait(_EVENTS[event], args[0])

    def listing(path: Any = '.') -> Any:
        return scandir(path) if isinstance(path, int) else _Listing(scandir(path))

    sys.addaudithook(audit)
    with ExitStack() as stack:
        for name in ('stat', 'lstat', 'access'):
            stack.enter_context(patch.object(os, name, accesses.slowed('stat', getattr(os, name))))
        stack.enter_context(patch.object(os, 'scandir', listing))
        stack.callback(setattr, accesses, 'folders', ())  # an audit hook cannot be removed
        yield accesses


if __name__ == '__main__':
    slow, sys.argv = sys.argv[1].split(','), sys.argv[2:]
    with slow_files(slow) as seen:
        try:
            if sys.argv[0] == '-m':
                del sys.argv[0]
                runpy.run_module(sys.argv[0], run_name='__main__')
            else:
                runpy.run_path(sys.argv[0], run_name='__main__')
        finally:
            print(f'File accesses: {seen.counts()}', file=sys.stderr)
