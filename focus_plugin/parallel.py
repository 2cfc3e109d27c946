"""Doing the same to many files, on every core and while others wait for the file system."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any, TypeVar

import cv2
from tqdm import tqdm

Item = TypeVar('Item')
Outcome = TypeVar('Outcome')

_CHUNK = 32
_MOST_PROCESSES = 16
_MOST_WAITING = 32  # processes; twice as many threads
_TIMED, _RETIMED_EVERY = 5, 1024
_function: Callable[[Any], Any]


def usable_cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the node has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1


def process_count(chunks: int) -> int:
    """How many processes repay their start for so many chunks of work; 0 for none."""
    processes = min(usable_cores(), _MOST_PROCESSES, chunks // 2)
    return processes if processes > 1 else 0


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    start_helper()


def start_helper(_: int = 0) -> None:
    """Set up a process that works for this one, and must not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    cv2.setNumThreads(0)
    threading.Thread(target=stop_with_parent, daemon=True).start()


def stop_with_parent() -> None:
    """Wait in a thread, and end this process when its parent is killed."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


def _call(item: Any) -> Any:
    return _function(item)


def _timed(function: Callable[[Item], Outcome], items: Sequence[Item]) -> tuple[list[Outcome], int]:
    """The outcomes, and how many such calls one core could serve while they wait for files."""
    outcomes, ratios = [], []
    for item in items:
        wall, cpu = time.perf_counter(), time.thread_time()
        outcomes.append(function(item))
        ratios.append((time.perf_counter() - wall) / (time.thread_time() - cpu + 1e-5))
    at_once = int(median(ratios or [1]))
    return outcomes, at_once if at_once > 4 else 1  # less may only be a busy machine


def _progress(title: str, total: int, items: Iterator | None = None) -> tqdm:
    return tqdm(items, desc=title, total=total, leave=False, disable=None, delay=0.5)


def parallel_map(
    function: Callable[[Item], Outcome], items: Sequence[Item], title: str
) -> list[Outcome]:
    """`map` with a progress bar. Processes, since decoding a small image holds the GIL."""
    with _progress(title, len(items)) as progress, ExitStack() as stack:
        outcomes, at_once = _timed(function, items[:_TIMED])
        progress.update(len(outcomes))
        rest = items[_TIMED:]
        found: Iterator[Outcome] = map(function, rest)
        processes = process_count(len(items) // _CHUNK)
        if at_once > 1:
            processes = min(usable_cores() * at_once, _MOST_WAITING, len(rest) // 8)
        if processes > 1:
            pool = ProcessPoolExecutor(processes, initializer=_start, initargs=(function,))
            stack.callback(pool.shutdown, cancel_futures=True)
            found = pool.map(_call, rest, chunksize=min(_CHUNK, len(rest) // processes))
        for outcome in found:
            outcomes.append(outcome)
            progress.update()
    return outcomes


def overlapped(
    function: Callable[[Item], Outcome], items: Sequence[Item], threads: int = 16
) -> Iterator[Outcome]:
    """A lazy `map`, in threads if a call mostly waits. They would slow a local disk down.

    No thread works while the caller has control, and at most `threads` outcomes wait for it.
    """
    with ThreadPoolExecutor(threads) as pool:
        # Timed again and again, as a client may have cached some folders and not others.
        for start in range(0, len(items), _RETIMED_EVERY):
            first, at_once = _timed(function, items[start : start + 1])
            yield from first
            rest = items[start + 1 : start + _RETIMED_EVERY]
            if at_once == 1:
                yield from map(function, rest)
                continue
            for part in range(0, len(rest), threads):
                yield from list(pool.map(function, rest[part : part + threads]))


def thread_map(
    function: Callable[[Item], Outcome], items: Sequence[Item], title: str
) -> list[Outcome]:
    """`overlapped` with a progress bar, for work that is one file access or two."""
    return list(_progress(title, len(items), overlapped(function, items, 2 * _MOST_WAITING)))
