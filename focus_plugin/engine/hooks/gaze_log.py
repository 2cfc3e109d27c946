"""Log how much gaze the views kept."""

from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook

from ... import tally


class GazeLogHook(Hook):
    """After each epoch, one line for each Focus step, over all ranks."""

    def before_train(self, runner: Any) -> None:
        tally.drain()

    def after_train_epoch(self, runner: Any) -> None:
        for counts in all_gather_object(tally.drain()):
            tally.merge(counts)
        for step, (views, kept, fallbacks, empty) in tally.drain().items():
            shares = {
                'kept': kept / max(views - empty, 1),
                'fell_back': fallbacks / views,
                'empty': empty / views,
            }
            runner.logger.info(
                f'Epoch({runner.epoch + 1}) {step}: mean gaze kept {shares["kept"]:.3f}, fell back '
                f'{shares["fell_back"]:.1%}, empty map {shares["empty"]:.1%}, of {views:.0f} views'
            )
            scalars = {f'gaze/{step}/{name}': share for name, share in shares.items()}
            runner.message_hub.update_scalars(scalars)
            runner.visualizer.add_scalars(scalars, step=runner.iter)
