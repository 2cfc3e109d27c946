"""A trained classifier's classes and probabilities for image files."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..errors import FocusError
from ..evaluation.inference import check_finite, device_of, image_batches, run_batches
from ..evaluation.tables import as_spreadsheet_text
from ..files import PathLike, atomic_write
from ..images import find_images
from ..models.stored import load_model
from ..models.stored_pipeline import scoring_steps


def class_probabilities(
    checkpoint: PathLike, paths: Sequence[PathLike]
) -> tuple[list[str], np.ndarray]:
    """The class names, and images x classes probabilities, through the stored test pipeline."""
    from mmpretrain.models import BaseClassifier

    model, config = load_model(checkpoint)
    steps = scoring_steps(config)
    if not isinstance(model, BaseClassifier) or not steps:
        raise FocusError(
            f'{checkpoint} is not a classifier with a test pipeline. Fine-tune it first, for '
            'example with `focus train finetune_knee`.'
        )

    def predict(images: torch.Tensor) -> torch.Tensor:
        samples = model.test_step(dict(inputs=images.permute(0, 3, 1, 2)))
        return torch.stack([sample.pred_score for sample in samples])

    device = device_of(model)
    batches = image_batches(paths, steps, device, 'Predicting')
    probabilities = run_batches(predict, batches, device, mixed_precision=False)
    check_finite(probabilities, checkpoint)
    outputs = probabilities.shape[1]
    classes = [str(name) for name in model.dataset_meta.get('classes') or range(outputs)]
    if len(classes) != outputs:
        raise FocusError(
            f'{checkpoint} has {outputs} outputs for {len(classes)} classes. Train it again with '
            f'model.head.num_classes={len(classes)}.'
        )
    return classes, probabilities.cpu().numpy()


def predict_folder(checkpoint: PathLike, folder: PathLike, out: PathLike) -> int:
    """Write a CSV file with a row for each image under `folder`. Returns their number."""
    if Path(out).suffix.lower() != '.csv':
        raise FocusError(f'{out} must end in .csv. Name the table to write.')
    images = find_images(folder)
    if not images:
        raise FocusError(f'{folder} holds no images. Give a folder of DICOM or picture files.')
    # Opened first, so that a folder that cannot be written fails before the work. The byte order
    # mark tells Excel the encoding.
    with (
        atomic_write(out) as temporary,
        temporary.open('w', encoding='utf-8-sig', errors='backslashreplace', newline='') as file,
    ):
        classes, probabilities = class_probabilities(checkpoint, [Path(folder, i) for i in images])
        # Quoted text stays in one cell also where the spreadsheet splits at semicolons.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(['image', 'class', *(f'probability_{name}' for name in classes)])
        for image, row in zip(images, probabilities, strict=True):
            names = map(as_spreadsheet_text, (image, classes[row.argmax()]))
            writer.writerow([*names, *(round(float(value), 6) for value in row)])
    return len(images)
