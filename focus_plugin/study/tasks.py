"""What a run does. Each task takes its folder and the checkpoint of the run that it needs."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from ..apis.predict import class_probabilities
from ..apis.probe import probe
from ..apis.train import train
from ..compat.resuming import latest_checkpoint
from ..datasets.fractions import write_subset
from ..errors import FocusError, format_list
from ..evaluation.data import LabelledData
from ..evaluation.grading import grades_of
from ..evaluation.results import Fit, Results


def pretrain(config: Config, folder: Path, _: Path | None) -> Path:
    return _train(config, folder)


def finetune(
    config: Config, subset: Sequence[str] | None, folder: Path, backbone: Path | None
) -> Path:
    """Returns the best checkpoint on validation, or the last if the config keeps no best."""
    if backbone:
        config.model.backbone.init_cfg = dict(type='Pretrained', checkpoint=str(backbone))
    if subset is not None:
        write_subset(folder / 'subset.json', subset, range(len(subset)))
        config.train_dataloader.dataset.subset = str(folder / 'subset.json')
    last = _train(config, folder)
    return max(folder.glob('best_*.pth'), key=lambda path: path.stat().st_mtime, default=last)


def _train(config: Config, folder: Path) -> Path:
    config.work_dir = str(folder)
    config.resume = any(folder.glob('*.pth'))
    if not config.resume:
        (folder / 'last_checkpoint').unlink(missing_ok=True)
    runner = train(config)
    finished = runner.iter >= runner.max_iters
    del runner  # the process goes on to other runs, so free the GPU
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    checkpoint = latest_checkpoint(str(folder))
    if not finished or not checkpoint:
        raise FocusError('Training stopped early or saved no checkpoint. Run the study again.')
    return Path(checkpoint)


def probe_backbone(
    weights: str | None,
    data: LabelledData,
    options: dict[str, Any],
    folder: Path,
    checkpoint: Path | None,
) -> None:
    print(probe(str(checkpoint or weights), data, folder, **options))


def score_classifier(
    data: LabelledData,
    fit: Fit,
    grades: Sequence[str] | None,
    folder: Path,
    checkpoint: Path | None,
) -> None:
    assert checkpoint is not None
    files = [data.files(split) for split in data.held_out]
    classes, probabilities = class_probabilities(checkpoint, [f for part in files for f in part])
    if sorted(classes) != sorted(data.classes):
        raise FocusError(
            f'{checkpoint} knows the classes {format_list(classes)}, but the training images have '
            f"{format_list(data.classes)}. Correct the config's `classes`."
        )
    probabilities = probabilities[:, [classes.index(name) for name in data.classes]]
    parts = np.split(probabilities, np.cumsum([len(part) for part in files])[:-1])
    fit.probabilities = dict(zip(data.held_out, parts, strict=True))
    scored = {split: data.splits[split].scored() for split in data.held_out}
    about = dict(checkpoint=str(checkpoint), data_root=str(data.root))
    Results(data.classes, grades_of(data.classes, grades), scored, [fit], about).save(folder)
