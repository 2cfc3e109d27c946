"""Loading each batch with its own seed, so that it does not depend on the worker that makes it."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from .. import tally
from ..seeding import seed_all

# The last number of a seed's key says what the seed is for.
ORDER, DATA, MODEL, VALIDATION = range(4)


class Request(NamedTuple):
    """The samples of one batch. `key` is the run's seed, the rank, the epoch and the position."""

    key: tuple[int, ...]
    samples: list[Any]


class _Batches(Dataset):
    def __init__(self, loader: DataLoader) -> None:
        self.dataset: Any = loader.dataset
        self.collate = loader.collate_fn

    def __getitem__(self, request: Request) -> tuple[Any, tally.Counts]:
        if get_worker_info():
            tally.drain()  # a forked worker starts with its parent's counts
        seed_all(*request.key, DATA)
        if getattr(self.dataset, '__getitems__', None):
            samples = self.dataset.__getitems__(request.samples)
        else:
            samples = [self.dataset[index] for index in request.samples]
        return self.collate(samples), tally.drain()


@dataclass
class WorkerInit:
    """Prepares a loader worker, and then calls the loader's own `worker_init_fn`, if any."""

    own: Callable[[int], None] | None
    # MMEngine's function sets the same seed whenever a worker starts, so that every epoch would
    # repeat the augmentations of the first.
    reseed: bool
    rank: int

    def __call__(self, worker_id: int) -> None:
        info, seed = get_worker_info(), torch.initial_seed()
        if info and isinstance(info.dataset, _Batches):  # users' code expects its own data set
            object.__setattr__(info, 'dataset', info.dataset.dataset)
        _outlive_stop_signals()
        if self.own:
            self.own(worker_id)
        if self.reseed:
            seed_all(seed, self.rank)


def _outlive_stop_signals() -> None:
    """Slurm signals every process of a job, and a dead worker would crash the last save."""
    if not hasattr(signal, 'sigwaitinfo'):
        return
    stops = {signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)

    def obey_the_parent_only() -> None:
        while signal.sigwaitinfo(stops).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=obey_the_parent_only, daemon=True).start()


def can_seed(loader: Any) -> bool:
    """Whether the loader makes its batches from lists of indices, in torch's usual way."""
    return (
        type(loader) is DataLoader
        and not isinstance(loader.dataset, IterableDataset)
        and loader.batch_sampler is not None
    )


def _unchanged(batch: Any) -> Any:
    return batch


class BatchStream(Iterator[Any]):
    """The batches that `requests` ask for, made with the data set and workers of `loader`."""

    def __init__(self, loader: DataLoader, requests: Iterable[Request]) -> None:
        init = loader.worker_init_fn
        self.iterator = iter(
            DataLoader(
                _Batches(loader),
                batch_size=None,
                sampler=requests,
                collate_fn=_unchanged,
                num_workers=loader.num_workers,
                pin_memory=loader.pin_memory and torch.cuda.is_available(),
                timeout=loader.timeout,
                worker_init_fn=init if isinstance(init, WorkerInit) else WorkerInit(init, False, 0),
                multiprocessing_context=loader.multiprocessing_context,
                prefetch_factor=loader.prefetch_factor,
            )
        )

    def __next__(self) -> Any:
        batch, counts = next(self.iterator)
        tally.merge(counts)
        return batch

    def close(self) -> None:
        if hasattr(self.iterator, '_shutdown_workers'):
            self.iterator._shutdown_workers()
