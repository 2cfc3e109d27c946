"""Sample images for a study's report: the guidance, and the best classifier's maps and errors."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.split import Split
from ..errors import FocusError
from ..evaluation.activation_maps import Explainer
from ..evaluation.classifier import NO_FINDING
from ..evaluation.data import LabelledData
from ..gaze.maps import read_map
from ..images import read_image, resize
from ..reports.page import data_uri
from ..reports.pictures import overlay, with_colour_bar
from .best import Best

_COUNT = 4
_SIDE = 192


def _label(label: np.ndarray, classes: Sequence[str]) -> str:
    if np.ndim(label) == 0:
        return classes[int(label)]
    return (
        ', '.join(name for name, has in zip(classes, label, strict=True) if has == 1) or NO_FINDING
    )


def _varied(indices: Iterable[int], labels: np.ndarray) -> list[int]:
    """The first few, taking turns among the labels."""
    by_label: dict[str, list[int]] = {}
    for index in indices:
        by_label.setdefault(str(labels[index]), []).append(index)
    turns = zip_longest(*(group[:_COUNT] for group in by_label.values()))
    return [index for turn in turns for index in turn if index is not None][:_COUNT]


def _figure(file: Path, heat: np.ndarray | None, *lines: str) -> dict[str, Any]:
    """The image beside its overlay."""
    image = read_image(file, cache=False)
    factor = _SIDE / max(image.shape[:2])
    image = resize(image, *(max(1, round(side * factor)) for side in image.shape[:2]))
    if heat is not None:
        image = with_colour_bar(np.hstack([image, overlay(image, heat / (heat.max() or 1))]))
    return dict(uri=data_uri(image, 'jpeg'), lines=[*lines, file.name])


def guidance_gallery(train: Split, gaze_root: str) -> dict[str, Any]:
    files, labels = train.map_files(gaze_root), np.asarray(train.labels)
    figures = [
        _figure(train.files[i], read_map(files[i]), f'True: {_label(labels[i], train.classes)}')
        for i in _varied((i for i, file in enumerate(files) if file.is_file()), labels)
    ]
    return dict(title='Training images with the maps that were given', figures=figures)


def _explainer(checkpoint: Path) -> tuple[Explainer | None, str]:
    for method, name in (
        ('pooling', 'pooling map'),
        ('cam', 'activation map of the most probable class'),
    ):
        try:
            return Explainer(checkpoint, method=method), f', with the {name}'
        except FocusError:  # this classifier has no such map
            continue
    return None, ''


def classifier_galleries(best: Best, data: LabelledData) -> list[dict[str, Any]]:
    """The most confident errors, and some correct answers."""
    split = next(
        name for name in ('test', 'val') if name in data.splits.keys() & best.results.splits
    )
    labels, probabilities, decided = best.first_fold(split)
    wrong = (labels != decided).reshape(len(labels), -1).any(axis=1)
    by_confidence = np.argsort(-probabilities.max(axis=1), kind='stable')
    explainer, with_map = _explainer(best.checkpoint)
    paths, classes, galleries = best.results.splits[split].paths, best.results.classes, []
    for title, chosen in (
        (f'The most confident errors of {best.arm}', by_confidence[wrong[by_confidence]]),
        (f'Correct answers of {best.arm}', np.flatnonzero(~wrong)),
    ):
        if indices := _varied(chosen, labels):
            files = [data.splits[split].root / paths[index] for index in indices]
            heats = [e.heat for e in explainer.explain(files)] if explainer else [None] * len(files)
            figures = [
                _figure(
                    file,
                    heat,
                    f'True: {_label(labels[index], classes)}',
                    f'{best.arm}: {_label(decided[index], classes)}',
                )
                for index, file, heat in zip(indices, files, heats, strict=True)
            ]
            galleries.append(dict(title=f'{title} on the {split} split{with_map}', figures=figures))
    return galleries
