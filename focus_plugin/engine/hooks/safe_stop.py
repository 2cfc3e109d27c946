"""Stopping well: on a scheduler's signal, and on a loss that is not a number."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.dist import all_reduce, barrier
from mmengine.hooks import Hook

from ...compat.resuming import INTERRUPTED, latest_checkpoint
from ...errors import FocusError
from ...files import write_text


class SafeStopHook(Hook):
    """On SIGTERM or SIGUSR1 to any rank, save and exit together. On a NaN loss, stop unsaved."""

    priority = 80  # after the schedulers have stepped, before CheckpointHook

    def __init__(self) -> None:
        self._received = 0
        self._agreed = 0
        self._in_flight: tuple[torch.Tensor, torch.cuda.Event] | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        main = threading.current_thread() is threading.main_thread()
        names = [name for name in ('SIGTERM', 'SIGUSR1') if main and hasattr(signal, name)]
        numbers = [getattr(signal, name) for name in names]
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: object) -> None:
        self._received = number

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        loss = torch.as_tensor((outputs or {}).get('loss', 0.0)).detach().float().sum()
        flags = torch.stack([(~loss.isfinite()).float(), torch.full_like(loss, self._received)])
        all_reduce(flags, 'max')
        self._read_in_flight(runner)
        if flags.is_cuda:
            # Read one step late, so that the host never waits for the step that it just queued.
            self._in_flight = flags.to('cpu', non_blocking=True), torch.cuda.Event()
            self._in_flight[1].record()
        else:
            self._read(runner, flags)
        ends_epoch = batch_idx + 1 == len(runner.train_dataloader)
        whole_step = getattr(runner.optim_wrapper, '_inner_count', 0) % getattr(
            runner.optim_wrapper, '_accumulative_counts', 1
        )
        if self._agreed and not ends_epoch and whole_step == 0:
            self._leave(runner, runner.epoch, runner.iter + 1)

    def after_train_epoch(self, runner: Any) -> None:
        self._read_in_flight(runner)
        if self._agreed and runner.iter < runner.max_iters:
            self._leave(runner, runner.epoch + 1, runner.iter)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """The last step can ruin the weights after a finite loss."""
        if any(torch.is_tensor(v) and v.isnan().any() for v in checkpoint['state_dict'].values()):
            raise self._diverged(runner, 'The weights hold NaN')

    def _read_in_flight(self, runner: Any) -> None:
        if self._in_flight:
            (flags, copied), self._in_flight = self._in_flight, None
            copied.synchronize()
            self._read(runner, flags)

    def _read(self, runner: Any, flags: torch.Tensor) -> None:
        diverged, number = flags.tolist()
        if diverged:
            raise self._diverged(runner, 'The loss is NaN or infinite')
        self._agreed = int(number)

    @staticmethod
    def _diverged(runner: Any, finding: str) -> FocusError:
        saved = os.path.isfile(os.path.join(runner.work_dir, 'last_checkpoint'))
        last = latest_checkpoint(runner.work_dir) if saved else None
        kept = f'The last good checkpoint is {last}.' if last else 'No checkpoint was saved yet.'
        return FocusError(
            f'{finding} in epoch {runner.epoch + 1}, so training has stopped. {kept} Lower the '
            'learning rate, or train in float32.'
        )

    def _leave(self, runner: Any, epoch: int, iteration: int) -> None:
        path = os.path.join(runner.work_dir, INTERRUPTED)
        runner.save_checkpoint(
            runner.work_dir, INTERRUPTED, meta={'epoch': epoch, 'iter': iteration}
        )
        if runner.rank == 0:
            write_text(os.path.join(runner.work_dir, 'last_checkpoint'), path)
        name = signal.Signals(self._agreed).name
        runner.logger.info(f'Stopped by {name}. Saved {path}: continue with --resume.')
        barrier()
        raise SystemExit(128 + self._agreed)
