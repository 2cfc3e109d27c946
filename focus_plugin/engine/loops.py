"""Training loops that repeat from a seed with any number of workers, and resume exactly."""

import copy
from collections.abc import Iterator
from itertools import count, islice
from typing import Any
from unittest import mock

from mmengine.dataset import DefaultSampler
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, loops
from torch import nn
from torch.utils.data import BatchSampler

from ..seeding import seed_all
from .batches import MODEL, ORDER, VALIDATION, BatchStream, Request, can_seed

# In these stages a hook can change the data of the next epoch.
_DURING_TRAINING = {
    *('before_train_iter', 'after_train_iter'),
    *('before_train_epoch', 'after_train_epoch', 'before_val', 'after_val'),
    *('before_val_epoch', 'after_val_epoch'),
}


def _seeded_order(batch_sampler: Any, seed: int, epoch: int) -> Iterator[list[Any]]:
    """The sampler's batches, the same whenever they are asked for. It may be endless."""
    seed_all(seed, epoch, ORDER)
    for position, samples in enumerate(batch_sampler, 1):
        yield samples
        seed_all(seed, epoch, position, ORDER)


def _set_epoch(batch_sampler: Any, epoch: int) -> None:
    for sampler in (batch_sampler, getattr(batch_sampler, 'sampler', None)):
        if hasattr(sampler, 'set_epoch'):
            sampler.set_epoch(epoch)  # type: ignore[union-attr]


class _Resumable:
    """What the two loops share: a stream of batches, and a validation that is never lost."""

    runner: Any
    iter: int
    val_begin: int
    val_interval: int
    stream: BatchStream | None = None
    validated_iter = 0

    def state_dict(self) -> dict[str, int]:
        return {'validated_iter': self.validated_iter}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.validated_iter = state.get('validated_iter', 0)

    def _validate_if_due(self, done: int, last: int) -> None:
        self._decide_current_val_interval()  # type: ignore[attr-defined]
        due = done >= self.val_begin and (done % self.val_interval == 0 or done == last)
        if due and self.runner.val_loop is not None and self.validated_iter != self.iter:
            # Set first, as the checkpoints that follow this validation are saved inside it.
            self.validated_iter = self.iter
            seed_all(self.runner.seed, self.runner.rank, self.iter, VALIDATION)
            self.runner.val_loop.run()

    def _close_stream(self) -> None:
        if self.stream is not None:
            self.stream.close()
            self.stream = None


@LOOPS.register_module()
class FocusEpochLoop(_Resumable, EpochBasedTrainLoop):
    """`EpochBasedTrainLoop` in which each batch is seeded by the rank, epoch and position.

    A run repeats whatever the number of workers, and resumes exactly, also inside an epoch or
    a validation. `FocusRunner` uses this loop in place of MMEngine's.

    Args:
        runner: The runner, which passes itself.
        dataloader: The training data, which the runner passes.
        max_epochs: The length of the run.
        **kwargs: `val_begin`, `val_interval` and `dynamic_intervals`, as in MMEngine.

    Example:
        >>> train_cfg = dict(type='FocusEpochLoop', max_epochs=100, val_interval=5)
    """

    def __init__(self, runner: Any, dataloader: Any, max_epochs: int, **kwargs: Any) -> None:
        super().__init__(runner, dataloader, max_epochs, **kwargs)
        self.epoch_length = len(self.dataloader)  # before any hook changes it
        self._begun: tuple[int, int] | None = None  # the latest epoch, and its first iteration

    def state_dict(self) -> dict[str, int]:
        epoch, first_iter = self._begun or (0, 0)
        return {**super().state_dict(), 'epoch': epoch, 'first_iter': first_iter}

    def load_state_dict(self, state: dict[str, int]) -> None:
        super().load_state_dict(state)
        if 'first_iter' in state:
            self._begun = state['epoch'], state['first_iter']
        elif 0 < self.iter - self.epoch * self.epoch_length <= self.epoch_length:
            self._begun = self.epoch, self.epoch * self.epoch_length

    def _batches_done(self) -> int:
        """In the current epoch. It is above 0 at the start only after a stop inside that epoch."""
        return self.iter - self._begun[1] if self._begun and self._begun[0] == self.epoch else 0

    def run(self) -> nn.Module:
        self.runner.call_hook('before_train')
        try:
            if self.epoch and not self._batches_done():  # resumed between two epochs
                self._validate_if_due(self.epoch, self.max_epochs)
            while self.epoch < self.max_epochs and not self.stop_training:
                self.run_epoch()
                self._validate_if_due(self.epoch, self.max_epochs)
        finally:
            self._close_stream()
        self.runner.call_hook('after_train')
        return self.runner.model

    def run_epoch(self) -> None:
        done = self._batches_done()
        self._begun = self.epoch, self.iter - done
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        for position, batch in enumerate(self._batches(done), done):
            seed_all(self.runner.seed, self.runner.rank, self.epoch, position, MODEL)
            self.run_iter(position, batch)
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1

    def _batches(self, done: int) -> Iterator[Any]:
        loader = self.dataloader
        if not can_seed(loader):
            seed_all(self.runner.seed, self.runner.rank, self.epoch, ORDER)
            yield from islice(loader, done, None)
        elif self._can_look_ahead():
            if self.stream is None:
                self.stream = BatchStream(loader, islice(self._remaining_requests(), done, None))
            yield from islice(self.stream, len(loader) - done)
        else:
            self._close_stream()
            requests = self._requests(loader.batch_sampler, self.epoch)
            self.stream = BatchStream(loader, islice(requests, done, None))
            yield from self.stream
            self._close_stream()

    def _can_look_ahead(self) -> bool:
        """Whether workers may go on into the next epoch, as nothing can change it meanwhile."""
        batch_sampler = self.dataloader.batch_sampler
        sampler: Any = getattr(batch_sampler, 'sampler', None)
        return (
            self.dataloader.persistent_workers
            and type(batch_sampler) is BatchSampler
            and type(sampler) is DefaultSampler
            and sampler.epoch == self.epoch
            and all(
                type(hook).__module__.startswith(('mmengine.', 'focus_plugin.'))
                or getattr(hook, 'leaves_data_alone', False)
                or _DURING_TRAINING.isdisjoint(hook.get_triggered_stages())
                for hook in self.runner.hooks
            )
        )

    def _remaining_requests(self) -> Iterator[Request]:
        ahead = copy.copy(self.dataloader.batch_sampler)
        ahead.sampler = copy.copy(ahead.sampler)
        for epoch in range(self.epoch, self.max_epochs):
            ahead.sampler.set_epoch(epoch)
            yield from self._requests(ahead, epoch)

    def _requests(self, batch_sampler: Any, epoch: int) -> Iterator[Request]:
        seed, rank = self.runner.seed, self.runner.rank
        for position, samples in enumerate(_seeded_order(batch_sampler, seed, epoch)):
            yield Request((seed, rank, epoch, position), list(samples))


@LOOPS.register_module()
class FocusIterLoop(_Resumable, IterBasedTrainLoop):
    """`IterBasedTrainLoop` with the seeded batches and exact resuming of `FocusEpochLoop`.

    `FocusRunner` uses this loop in place of MMEngine's.

    Args:
        runner: The runner, which passes itself.
        dataloader: The training data, which the runner passes.
        max_iters: The length of the run.
        **kwargs: `val_begin`, `val_interval` and `dynamic_intervals`, as in MMEngine.

    Example:
        >>> train_cfg = dict(type='FocusIterLoop', max_iters=10000, val_interval=500)
    """

    def __init__(self, runner: Any, dataloader: Any, max_iters: int, **kwargs: Any) -> None:
        # MMEngine starts the workers here, before a resume has said where to begin.
        with mock.patch.object(loops, '_InfiniteDataloaderIterator', lambda loader: None):
            super().__init__(runner, dataloader, max_iters, **kwargs)

    def run(self) -> nn.Module:
        self.runner.call_hook('before_train')
        self.runner.call_hook('before_train_epoch')
        try:
            if can_seed(self.dataloader):
                requests = islice(self._requests(), self.iter, self.max_iters)
                self.dataloader_iterator = self.stream = BatchStream(self.dataloader, requests)
            else:
                endless = loops._InfiniteDataloaderIterator(self.dataloader)
                self.dataloader_iterator = islice(endless, self.iter, None)  # type: ignore[assignment]
            self._validate_if_due(self.iter, self.max_iters)
            while self.iter < self.max_iters and not self.stop_training:
                self.runner.model.train()
                batch = next(self.dataloader_iterator)
                seed_all(self.runner.seed, self.runner.rank, 0, self.iter, MODEL)
                self.run_iter(batch)
                self._validate_if_due(self.iter, self.max_iters)
        finally:
            self._close_stream()
        self.runner.call_hook('after_train_epoch')
        self.runner.call_hook('after_train')
        return self.runner.model

    def _requests(self) -> Iterator[Request]:
        seed, rank, positions = self.runner.seed, self.runner.rank, count()
        for epoch in range(self.max_iters):  # a pass over the data has one batch or more
            _set_epoch(self.dataloader.batch_sampler, epoch)
            for samples in _seeded_order(self.dataloader.batch_sampler, seed, epoch):
                yield Request((seed, rank, 0, next(positions)), list(samples))
