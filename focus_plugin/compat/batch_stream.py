"""Make each training batch a function of the seed, the rank, the epoch and its place in it.

A run then repeats whatever the number of workers, resumes exactly, also inside an epoch, and
workers can prepare the next epoch while this one ends. It can go when MMEngine's epoch loop
does the same.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
from wrapt import wrap_function_wrapper

from .. import tally
from .seeding import seed_all

_ORDER, _DATA, _MODEL = range(3)


class _Ticket(NamedTuple):
    key: tuple[int, ...]
    samples: list[Any]
    batch_idx: int
    ends_epoch: bool


class _Batches(Dataset):
    """Turns a ticket into a batch."""

    def __init__(self, loader: DataLoader) -> None:
        self.dataset, self.collate = loader.dataset, loader.collate_fn

    def __getitem__(self, ticket: _Ticket) -> tuple[_Ticket, Any, tally.Counts]:
        if get_worker_info():
            tally.drain()  # a forked worker starts with its parent's counts
        seed_all(*ticket.key, _DATA)
        batch = self.collate([self.dataset[index] for index in ticket.samples])
        return ticket._replace(samples=[]), batch, tally.drain()


def _unchanged(batch: Any) -> Any:
    return batch


def _tickets(loop: Any, epochs: range, done: int) -> Iterator[_Ticket]:
    loader, runner = loop.dataloader, loop.runner
    for epoch in epochs:
        for sampler in (loader.sampler, getattr(loader.batch_sampler, 'sampler', None)):
            if sampler is not None and hasattr(sampler, 'set_epoch'):
                sampler.set_epoch(epoch)
        seed_all(runner.seed, epoch, _ORDER)
        batches = list(loader.batch_sampler)
        for index in range(done if epoch == epochs.start else 0, len(batches)):
            key = (runner.seed, runner.rank, epoch, index)
            yield _Ticket(key, batches[index], index, index == len(batches) - 1)


def _open(loop: Any) -> Iterator[tuple[_Ticket, Any, tally.Counts]]:
    loader = loop.dataloader
    done = loop.iter - loop.epoch * len(loader)  # above 0 after a stop inside an epoch
    # Workers that do not persist must see what hooks change in the data set between epochs.
    epochs = range(loop.epoch, loop.max_epochs if loader.persistent_workers else loop.epoch + 1)
    return iter(
        DataLoader(
            _Batches(loader),
            batch_size=None,
            sampler=_tickets(loop, epochs, done if 0 < done < len(loader) else 0),
            collate_fn=_unchanged,
            num_workers=loader.num_workers,
            pin_memory=loader.pin_memory and torch.cuda.is_available(),
            timeout=loader.timeout,
            worker_init_fn=loader.worker_init_fn,
            multiprocessing_context=loader.multiprocessing_context,
            prefetch_factor=loader.prefetch_factor,
        )
    )


def _close(loop: Any) -> None:
    stream = vars(loop).pop('_batch_stream', None)
    if stream is not None and hasattr(stream, '_shutdown_workers'):
        stream._shutdown_workers()


def _run_epoch(stock: Any, loop: Any, args: tuple, kwargs: dict) -> None:
    loader = loop.dataloader
    plain = type(loader) is DataLoader and not isinstance(loader.dataset, IterableDataset)
    if not plain or loader.batch_sampler is None:
        return stock(*args, **kwargs)
    loop.runner.call_hook('before_train_epoch')
    loop.runner.model.train()
    if '_batch_stream' not in vars(loop):
        loop._batch_stream = _open(loop)
    for ticket, batch, counts in loop._batch_stream:
        tally.merge(counts)
        seed_all(*ticket.key, _MODEL)
        loop.run_iter(ticket.batch_idx, batch)
        if ticket.ends_epoch:
            break
    if not loader.persistent_workers:
        _close(loop)
    loop.runner.call_hook('after_train_epoch')
    loop._epoch += 1


def _run(stock: Any, loop: Any, args: tuple, kwargs: dict) -> Any:
    try:
        return stock(*args, **kwargs)
    finally:
        _close(loop)


def apply(runners: Any) -> None:
    wrap_function_wrapper(runners.EpochBasedTrainLoop, 'run_epoch', _run_epoch)
    wrap_function_wrapper(runners.EpochBasedTrainLoop, 'run', _run)
