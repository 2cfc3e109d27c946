"""A trained classifier's classes and probabilities for image files."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import FocusError
from ..evaluation.classifier import Classifier
from ..evaluation.tables import as_spreadsheet_text
from ..files import PathLike
from ..images import find_images
from ..outputs import claim_file


def images_in(folder: PathLike) -> list[str]:
    """The relative paths of the images under a folder that must hold some."""
    if not (images := find_images(folder)):
        raise FocusError(f'{folder} holds no images. Give a folder of DICOM or image files.')
    return images


def class_probabilities(
    checkpoint: PathLike, paths: Sequence[PathLike]
) -> tuple[list[str], np.ndarray]:
    """The class names, and the images x classes probabilities."""
    classifier = Classifier(checkpoint)
    probabilities = classifier.predict(paths)
    return classifier.classes, probabilities


def predict_folder(
    checkpoint: PathLike, folder: PathLike, out: PathLike, overwrite: bool = False
) -> tuple[int, dict[str, float]]:
    """Write a CSV file with a row for each image under `folder`.

    Returns the number of rows, and the classifier's thresholds by class name.

    Args:
        checkpoint: A classifier from `focus train`, `focus probe` or `focus study`.
        folder: The images, at any depth.
        out: The table to write.
        overwrite: Replace `out` even if it is not this model's unedited table.
    """
    if Path(out).suffix.lower() != '.csv':
        raise FocusError(f'{out} must end in .csv. Name the table to write.')
    images = images_in(folder)
    classifier = Classifier(checkpoint)
    with claim_file(out, 'predict', source=dict(model=checkpoint), overwrite=overwrite) as table:
        probabilities = classifier.predict([Path(folder, name) for name in images])
        # The byte order mark tells Excel the encoding.
        with table.open('w', encoding='utf-8-sig', errors='backslashreplace', newline='') as file:
            # Quoted text stays in one cell also where the spreadsheet splits at semicolons.
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(['image', 'class', *(f'probability_{c}' for c in classifier.classes)])
            for image, row in zip(images, probabilities, strict=True):
                names = map(as_spreadsheet_text, (image, classifier.decision(row)))
                writer.writerow([*names, *(round(float(value), 6) for value in row)])
    return len(images), classifier.thresholds
