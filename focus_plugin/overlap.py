"""Overlapping the waits of a slow file system."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar('Item')
Outcome = TypeVar('Outcome')

_THREADS = 16
# Seconds. Threads would only slow down work that computes, and multiply its memory.
_LEAST_WAIT, _MOST_WORK = 0.002, 0.025


def overlapped(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """`map`, which goes on in threads once a call has mostly waited.

    No thread works while the caller has control.
    """
    done = 0
    for item in items:
        start, start_of_work = time.perf_counter(), time.thread_time()
        outcome = function(item)
        work = time.thread_time() - start_of_work
        wait = time.perf_counter() - start - work
        done += 1
        yield outcome
        if wait > _LEAST_WAIT and work < _MOST_WORK:
            break
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(done, len(items), _THREADS):
            yield from list(pool.map(function, items[first : first + _THREADS]))
