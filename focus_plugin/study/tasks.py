"""What a run does. Each task takes its folder and the checkpoint of the run that it needs."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from tqdm import tqdm

from ..apis.backbone import apply_backbone
from ..apis.probe import CLASSIFIER_FILE, probe
from ..apis.train import resume_if_begun, train
from ..datasets.fractions import write_subset
from ..engine.work_dir import latest_checkpoint
from ..errors import FocusError, format_list
from ..evaluation.classifier import Classifier
from ..evaluation.data import LabelledData
from ..evaluation.grading import grades_of
from ..evaluation.results import Fit, Results
from .spec import Arm

# Raise a number by hand when a fix changes what that kind of task gives. Studies then run those
# tasks again, in new folders, and keep the old results.
VERSIONS = {'pretrain': 1, 'finetune': 1, 'probe': 2, 'score': 2}


class _ProgressHook(Hook):
    def before_train(self, runner: Any) -> None:
        steps = dict(total=runner.max_iters, initial=runner.iter, unit='step')
        self.bar = tqdm(desc='Training', smoothing=0, disable=None, **steps)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()


def pretrain(config: Config, folder: Path, _: Path | None) -> Path:
    return _train(config, folder)


def finetune(
    config: Config, arm: Arm, subset: Sequence[str] | None, folder: Path, backbone: Path | None
) -> Path:
    """Returns the best checkpoint on validation, or the last if the config keeps no best."""
    if backbone:
        apply_backbone(config, str(backbone), arm.finetune_options)
    use_subset(config, subset, folder)
    last = _train(config, folder)
    return max(folder.glob('best_*.pth'), key=lambda path: path.stat().st_mtime, default=last)


def use_subset(config: Config, subset: Sequence[str] | None, folder: Path) -> None:
    if subset is not None:
        write_subset(folder / 'subset.json', subset, range(len(subset)))
        config.train_dataloader.dataset.subset = str(folder / 'subset.json')


def _train(config: Config, folder: Path) -> Path:
    config.work_dir = str(folder)
    if not any(folder.glob('*.pth')):
        (folder / 'last_checkpoint').unlink(missing_ok=True)
    resume_if_begun(config)
    runner = train(config, [_ProgressHook()])
    finished = runner.iter >= runner.max_iters or runner.train_loop.stop_training
    del runner
    free_memory()
    checkpoint = latest_checkpoint(folder)
    if not finished or not checkpoint:
        raise FocusError('Training stopped early or saved no checkpoint. Run the study again.')
    return Path(checkpoint)


def free_memory() -> None:
    """The process goes on to other runs."""
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()


def probe_backbone(
    weights: str | None,
    folds: Sequence[LabelledData],
    options: dict[str, Any],
    folder: Path,
    checkpoint: Path | None,
) -> Path:
    print(probe(str(checkpoint or weights), folds, folder, overwrite=True, **options))
    return folder / CLASSIFIER_FILE


def score_classifier(
    data: LabelledData,
    arm: Arm,
    fit: Fit,
    labelled: np.ndarray,
    maps_used: int,
    folder: Path,
    checkpoint: Path | None,
) -> None:
    """`labelled` are the training images whose labels the classifier may have learnt."""
    assert checkpoint is not None
    classifier = Classifier(checkpoint)
    check = data.check(classifier.lineage, [labelled], arm.allow_overlap)
    outputs = {split: classifier.predict(data.files(split)) for split in data.held_out}
    if sorted(classifier.classes) != sorted(data.classes):
        raise FocusError(
            f'{checkpoint} knows the classes {format_list(classifier.classes)}, but the training '
            f"images have {format_list(data.classes)}. Correct the config's `classes`."
        )
    order = [classifier.classes.index(name) for name in data.classes]
    counts = data.splits['train'].class_counts()
    Results(
        data.classes,
        grades_of(data.classes, arm.grades),
        {split: data.scored(split) for split in data.held_out},
        [replace(fit, probabilities={split: p[:, order] for split, p in outputs.items()})],
        dict(checkpoint=str(checkpoint), data_root=str(data.root)),
        unchecked=check.unchecked,
        overlap=check.overlap,
        untrained=[name for name, count in zip(data.classes, counts, strict=True) if not count],
        maps_used=maps_used,
    ).save(folder)
