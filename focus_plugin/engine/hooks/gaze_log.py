"""Logging how much of the gaze the views kept."""

from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import IterBasedTrainLoop

from ... import tally
from ...ops.placement import require


@HOOKS.register_module()
class GazeLogHook(Hook):
    """After each epoch, log one line for each Focus transform, over all ranks.

    It is `FocusRunner`'s default hook `gaze_log`. The counts of loader workers reach it through
    `FocusEpochLoop` and `FocusIterLoop`.

    Args:
        interval: The iterations between two lines, in a run that counts no epochs.

    Example:
        >>> default_hooks = dict(gaze_log=dict(type='GazeLogHook', interval=100))
    """

    def __init__(self, interval: int = 500) -> None:
        require(interval > 0, f'GazeLogHook: `interval` must be at least 1, not {interval}.')
        self.interval = interval

    def before_train(self, runner: Any) -> None:
        tally.drain()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        by_iteration = isinstance(runner.train_loop, IterBasedTrainLoop)
        if by_iteration and self.every_n_train_iters(runner, self.interval):
            self._log(runner, f'Iter({runner.iter + 1})')

    def after_train_epoch(self, runner: Any) -> None:
        by_iteration = isinstance(runner.train_loop, IterBasedTrainLoop)
        self._log(runner, f'Iter({runner.iter})' if by_iteration else f'Epoch({runner.epoch + 1})')

    @staticmethod
    def _log(runner: Any, moment: str) -> None:
        for counts in all_gather_object(tally.drain()):
            tally.merge(counts)
        for transform, (views, kept, fallbacks, empty) in tally.drain().items():
            means = {
                'kept': kept / max(views - empty, 1),
                'fell_back': fallbacks / views,
                'empty': empty / views,
            }
            runner.logger.info(
                f'{moment} {transform}: mean gaze kept {means["kept"]:.3f}, fell back '
                f'{means["fell_back"]:.1%}, empty map {means["empty"]:.1%}, of {views:.0f} views'
            )
            scalars = {f'gaze/{transform}/{name}': value for name, value in means.items()}
            runner.message_hub.update_scalars(scalars)
            runner.visualizer.add_scalars(scalars, step=runner.iter)
