"""What a checkpoint says about the run that made it, under `meta['focus']`."""

from typing import Any

from mmengine.hooks import Hook

from ...errors import FocusError

FORMAT_VERSION = 1


class RunRecordHook(Hook):
    """Stores the training images' digests, for leak checks, and the epoch's length."""

    def __init__(self, images: dict[str, str]) -> None:
        self.images = images

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint['meta']['focus'] = {
            'format': FORMAT_VERSION,
            'images': self.images,
            'epoch_length': len(runner.train_dataloader),
        }

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        before = checkpoint.get('meta', {}).get('focus', {}).get('epoch_length')
        if runner._resume and before and before != len(runner.train_dataloader):
            raise FocusError(
                f'The checkpoint to resume has {before} steps in an epoch and this run has '
                f'{len(runner.train_dataloader)}, so its schedule would be wrong. Use the same '
                'data and global batch, or start a new run from it with `load_from`.'
            )
