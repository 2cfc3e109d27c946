"""Recording what a run learns from, and refusing to score it on the same images."""

from itertools import chain
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmpretrain.models import BaseSelfSupervisor

from ...datasets.built import split_of
from ...datasets.leaks import LeakCheck, check_leaks
from ...datasets.split import Split, describe
from ...errors import FocusError
from ...images.digests import packed_identities, remember
from ...lineage import Lineage
from ..unwrapping import gaze_loaders, leaf_datasets, model_of

# Weights from these places were trained on photographs.
_PUBLIC = ('hf://timm/', 'torchvision://')

_MOST_CLASSES = 100  # beyond that, a data set is a subset of the classes that it names


def _identified(split: Split, runner: Any) -> Split:
    """Each rank decodes its part of the images, and learns what the others found."""
    parts = [split.locations[rank :: runner.world_size] for rank in range(runner.world_size)]
    try:
        ours = packed_identities(parts[runner.rank])
    except FocusError:  # files that only the user's own loader reads
        ours = None
    found = all_gather_object(ours)
    if None in found:
        return split.select([])  # which is reported as not checked
    if runner.world_size > 1:
        remember([*chain(*parts)], [*chain(*found)])
    return split


@HOOKS.register_module()
class LineageHook(Hook):
    """Refuse a leak before training or testing, and store the run's lineage in its checkpoints.

    The lineage holds the training images' digests, and all that the maps and the starting weights
    had learnt from. It is `FocusRunner`'s default hook `lineage`. `allow_overlap = True` in the
    config lets a known overlap pass, which the log and the checkpoints then state.

    Args:
        patient_pattern: Finds the patient in a file name, for a data set class that is not ours.

    Example:
        >>> default_hooks = dict(lineage=dict(type='LineageHook', patient_pattern=r'^\\d+'))
    """

    priority = 'VERY_HIGH'

    def __init__(self, patient_pattern: str | None = None) -> None:
        self.patient_pattern = patient_pattern
        self.leak_check = LeakCheck()
        self._absent: list[str] = []
        self._stored: dict[str, Any] = {}

    def before_train(self, runner: Any) -> None:
        loaders = {'train': runner.train_dataloader}
        if runner.val_loop is not None:
            loaders['val'] = runner.val_dataloader
        splits, earlier = self._check(runner, loaders)
        learns_labels = not isinstance(model_of(runner), BaseSelfSupervisor)
        own = splits['train'].lineage(
            'training' if learns_labels else 'pre-training',
            labels=learns_labels and splits['train'].labels is not None,
            maps=bool(gaze_loaders(leaf_datasets(runner.train_dataloader.dataset))),
        )
        self._stored = dict(lineage=(earlier | own).to_dict(), leak_check=self.leak_check.to_dict())

    def before_test(self, runner: Any) -> None:
        self._check(runner, {'test': runner.test_dataloader})

    def _check(self, runner: Any, loaders: dict[str, Any]) -> tuple[dict[str, Split], Lineage]:
        splits = {n: split_of(each.dataset, self.patient_pattern) for n, each in loaders.items()}
        if any(splits.values()):
            runner.logger.info(f'The data:\n{describe(splits)}')
        splits = {name: _identified(split, runner) for name, split in splits.items()}
        earlier = Lineage.from_dict(self._stored['lineage']) if self._stored else Lineage()
        for name, checkpoint in runner.loaded_checkpoints:
            if not name.startswith(_PUBLIC):
                earlier |= Lineage.of_checkpoint(checkpoint, name)
        for loader in loaders.values():
            for maps in gaze_loaders(leaf_datasets(loader.dataset)):
                if maps.gaze_root and maps.control != 'centre':
                    earlier |= Lineage.of_maps(maps.gaze_root)
        allowed = bool(runner.cfg.get('allow_overlap'))
        self.leak_check = check_leaks(splits, earlier, allow_overlap=allowed)
        self._absent = [
            f'The {name} split has no image of the class {kind}.'
            for name, split in splits.items()
            if split.labels is not None and len(split.classes) <= _MOST_CLASSES
            for kind, images in zip(split.classes, split.class_counts(), strict=False)
            if not images
        ]
        return splits, earlier

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint['meta'].setdefault('focus', {}).update(self._stored)

    def after_train(self, runner: Any) -> None:
        if runner.val_loop is not None:
            self.after_test(runner)

    def after_test(self, runner: Any) -> None:
        for note in self.notes(runner):
            runner.logger.info(note)

    def notes(self, runner: Any) -> list[str]:
        """What belongs under the scores."""
        notes = [*self.leak_check.notes(), *self._absent]
        used = getattr(getattr(model_of(runner), 'neck', None), 'maps_used', None)
        if used is not None:
            notes.append(f'The maps of {int(used)} training images were used as well.')
        return notes
