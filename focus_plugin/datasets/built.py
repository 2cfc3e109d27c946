"""The images of a built data set, whatever its class."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..images.finding import common_folder
from .patients import fill_in, group_numbers, patients_by_pattern, patients_in_headers
from .split import Split


def split_of(dataset: Any, patient_pattern: str | None = None) -> Split:
    """Describe a data set of this plugin or of MMPretrain, or a wrapper around some.

    One that names no files gives an empty split. `patient_pattern` serves the classes that do
    not take it themselves.
    """
    parts = [_of_leaf(leaf, patient_pattern) for leaf in _leaves(dataset)]
    if len(parts) == 1:
        return parts[0]
    if not all(parts):
        return _empty()
    files = [file for part in parts for file in part.files]
    root, patients = common_folder(files), [name for part in parts for name in part.patients]
    labels = [part.labels for part in parts if part.labels is not None]
    return Split(
        Path(root),
        _relative(files, root),
        patients,
        group_numbers(patients),
        [''] * len(files),
        parts[0].classes,
        np.concatenate(labels) if len(labels) == len(parts) else None,
        [origin for part in parts for origin in part.origins],
        parts[0].pattern,
        [note for part in parts for note in part.notes],
    )


def _leaves(dataset: Any) -> Iterator[Any]:
    """Unwrap the wrappers that join or repeat data sets. Others may choose among their images."""
    if hasattr(dataset, 'datasets'):
        for inner in dataset.datasets:
            yield from _leaves(inner)
    elif hasattr(dataset, 'times') or hasattr(dataset, 'repeat_indices'):
        yield from _leaves(dataset.dataset)
    else:
        yield dataset


def _empty() -> Split:
    return Split(Path(), [], [], None, [])


def _relative(files: list[Any], root: str) -> list[str]:
    return [Path(os.path.relpath(file, root)).as_posix() for file in files]


def _of_leaf(dataset: Any, pattern: str | None) -> Split:
    if not hasattr(dataset, 'get_data_info'):
        return _empty()
    if hasattr(dataset, 'serves_its_images') and len(dataset) and dataset.serves_its_images():
        return replace(dataset.images)  # a copy has not looked at the files yet
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    files = [sample.get('img_path') for sample in samples]
    if not files or not all(
        isinstance(f, str | os.PathLike) and '://' not in str(f) for f in files
    ):
        return _empty()
    if isinstance(images := getattr(dataset, 'images', None), Split):
        # `indices=` or a subclass may have dropped some.
        positions = {os.path.join(dataset.data_root, p): i for i, p in enumerate(images.paths)}
        if all(file in positions for file in files):
            return images.select(positions[file] for file in files)

    root = os.path.abspath(getattr(dataset, 'data_root', None) or common_folder(files))
    if os.path.commonpath([root, common_folder(files)]) != root:
        root = common_folder(files)
    paths = _relative(files, root)
    patients = patients_by_pattern(paths, pattern) if pattern else [''] * len(paths)
    if not all(patients):
        patients = fill_in(patients, patients_in_headers(Path(root), paths))
    classes = [str(name) for name in getattr(dataset, 'metainfo', {}).get('classes') or ()]
    return Split(
        Path(root),
        paths,
        patients,
        group_numbers(patients),
        [''] * len(paths),
        classes,
        _labels([sample.get('gt_label') for sample in samples], len(classes)),
        [dict(data_root=root, patient_pattern=pattern)],
        pattern or None,
    )


def _labels(labels: list[Any], classes: int) -> np.ndarray | None:
    if any(label is None for label in labels):
        return None
    if np.ndim(labels[0]) == 0:
        return np.array(labels, np.int64)
    width = max(classes, *(int(max(findings, default=0)) + 1 for findings in labels))
    return np.array([np.isin(np.arange(width), findings) for findings in labels], np.int64)
