"""Stopping well: on a scheduler's signal, and when training has diverged."""

import os
import signal
import threading
from typing import Any

import torch
from mmengine.dist import all_reduce, barrier
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import EpochBasedTrainLoop

from ...errors import FocusError
from ...files import write_text
from ..loops import FocusEpochLoop
from ..work_dir import INTERRUPTED, POINTER, latest_checkpoint


@HOOKS.register_module()
class SafeStopHook(Hook):
    """On SIGTERM or SIGUSR1 to any rank, save `interrupted.pth` and exit together.

    It also stops a run whose weights have become NaN, before a good checkpoint is replaced. It is
    `FocusRunner`'s default hook `safe_stop`.

    Args:
        patience: How many losses in a row may be NaN or infinite while the weights stay finite,
            as they do when float16's loss scaler skips a step.

    Example:
        >>> default_hooks = dict(safe_stop=dict(type='SafeStopHook', patience=200))
    """

    priority = 80  # after the schedulers have stepped, before CheckpointHook

    def __init__(self, patience: int = 50) -> None:
        self.patience = patience
        self._received = self._agreed = self._bad_losses = 0
        self._handlers: dict[int, Any] = {}
        self._in_flight: tuple[torch.Tensor, torch.cuda.Event] | None = None

    def before_train(self, runner: Any) -> None:
        self._received = self._agreed = self._bad_losses = 0
        if threading.current_thread() is threading.main_thread():
            for name in ('SIGTERM', 'SIGUSR1'):
                if number := getattr(signal, name, None):
                    self._handlers.setdefault(number, signal.signal(number, self._note))

    def after_train(self, runner: Any) -> None:
        while self._handlers:
            number, handler = self._handlers.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    after_training_ends = after_train  # FocusRunner calls it after an error too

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
        wrapper = runner.optim_wrapper
        pending = getattr(wrapper, '_inner_count', 0) % getattr(wrapper, '_accumulative_counts', 1)
        stops = self._agreed and not pending and not self.is_last_train_iter(runner)
        # After an epoch's last step, the resumed run ends that epoch and validates.
        if stops and not _resumes_by_epoch(runner):
            self._leave(runner, runner.iter + 1)

    def before_train_epoch(self, runner: Any) -> None:
        if self._agreed and _resumes_by_epoch(runner):
            self._leave(runner, runner.iter)

    def after_train_epoch(self, runner: Any) -> None:
        self._read_in_flight(runner)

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
        bad_loss, number = flags.tolist()
        self._agreed = int(number)
        self._bad_losses = self._bad_losses + 1 if bad_loss else 0
        if self._bad_losses > self.patience or (
            bad_loss and not all(weight.isfinite().all() for weight in runner.model.parameters())
        ):
            raise self._diverged(runner, 'The loss is NaN or infinite')

    @staticmethod
    def _diverged(runner: Any, finding: str) -> FocusError:
        last = latest_checkpoint(runner.work_dir)
        kept = f'The last good checkpoint is {last}.' if last else 'No checkpoint was saved yet.'
        return FocusError(
            f'{finding} in epoch {runner.epoch + 1}, so training has stopped. {kept} Lower the '
            'learning rate, or train in float32.'
        )

    def _leave(self, runner: Any, iteration: int) -> None:
        path = os.path.join(runner.work_dir, INTERRUPTED)
        position = {'epoch': runner.epoch, 'iter': iteration}
        scheduled = runner.param_schedulers is not None
        runner.save_checkpoint(
            runner.work_dir, INTERRUPTED, meta=position, save_param_scheduler=scheduled
        )
        if runner.rank == 0:
            write_text(os.path.join(runner.work_dir, POINTER), path)
        name = signal.Signals(self._agreed).name
        runner.logger.info(f'Stopped by {name}. Saved {path}: continue with --resume.')
        barrier()
        raise SystemExit(128 + self._agreed)


def _resumes_by_epoch(runner: Any) -> bool:
    """A user's own epoch loop would start a stopped epoch again, so it stops between two."""
    loop = runner.train_loop
    return isinstance(loop, EpochBasedTrainLoop) and not isinstance(loop, FocusEpochLoop)
