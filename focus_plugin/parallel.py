"""Doing the same to many files on every core."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import cv2
from tqdm import tqdm

Item = TypeVar('Item')
Outcome = TypeVar('Outcome')

_CHUNK = 32
_MOST_PROCESSES = 16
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


def parallel_map(
    function: Callable[[Item], Outcome], items: Sequence[Item], title: str
) -> list[Outcome]:
    """`map` with a progress bar. Processes, since decoding a small image holds the GIL."""
    progress: dict[str, Any] = dict(desc=title, total=len(items), leave=False, disable=None)
    processes = process_count(len(items) // _CHUNK)
    if not processes:
        return list(tqdm(map(function, items), **progress))
    with ProcessPoolExecutor(processes, initializer=_start, initargs=(function,)) as pool:
        return list(tqdm(pool.map(_call, items, chunksize=_CHUNK), **progress))
