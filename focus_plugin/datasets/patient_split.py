"""A validation split by patient, for data that comes without one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmpretrain.registry import DATASETS

from ..errors import FocusError, format_list
from .assignment import count_by_group, linked_groups, shuffled
from .medical_images import MedicalImageDataset
from .split import Split


def hold_out(groups: Sequence[str], labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Choose whole groups that hold about `fraction` of each column of `labels`.

    Stored runs were validated on this choice, so it must not change.
    """
    labels = labels[:, labels.any(axis=0)]
    totals, counts = labels.sum(axis=0), count_by_group(groups, labels)

    def error(taken: np.ndarray) -> float:
        # A class that is absent on one side is worse than any wrong fraction.
        lost = np.count_nonzero((taken == 0) | (taken == totals))
        return lost * len(totals) + ((taken / totals - fraction) ** 2).sum()

    held, taken = set(), np.zeros(len(totals))
    for name in shuffled(list(counts), seed):
        if error(taken + counts[name]) < error(taken):
            taken += counts[name]
            held.add(name)
    return np.array([name in held for name in groups])


@DATASETS.register_module()
class PatientSplitDataset(MedicalImageDataset):
    """The 'train' or 'val' split, with 'val' taken out of 'train' if the data has none.

    Give the training and the validation data set the same arguments. Unlike `focus split`, it
    writes nothing, and the split changes when images are added.

    Args:
        data_root: The folder that holds `train/`, or just images.
        split: 'train', 'val' or 'test'.
        patient_pattern: A regular expression that finds the patient in a file name. A patient
            column in the table of labels comes before it, and DICOM headers come after it.
        val_share: The fraction of each class to hold out.
        min_val: The data's own validation split is set aside if it has fewer images.
        split_seed: Chooses the patients. It is not the run's seed, so all runs have one split.
        **kwargs: As for `MedicalImageDataset`.

    Example:
        >>> train = PatientSplitDataset('data/oct', 'train', patient_pattern=r'-(\\d+)-')
        >>> val = PatientSplitDataset('data/oct', 'val', patient_pattern=r'-(\\d+)-')
    """

    def __init__(
        self,
        data_root: str,
        split: str = 'train',
        patient_pattern: str | None = None,
        val_share: float = 0.15,
        min_val: int = 1,
        split_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        if not 0 < val_share < 1:
            raise FocusError(f'val_share is {val_share}. Give a value between 0 and 1.')
        self.val_share, self.min_val, self.split_seed = val_share, min_val, split_seed
        super().__init__(data_root, split, patient_pattern=patient_pattern, **kwargs)

    def find_split(self, name: str) -> Split:
        index = self.index
        own = index.splits_in(self.fold).count('val')
        # A split that `focus split` made is the user's choice, however small.
        if name not in ('train', 'val') or own >= (1 if index.splits_file else self.min_val):
            return super().find_split(name)
        labelled = index.split('train', self.fold, classes=self.CLASSES)
        held = self._held_out(labelled)
        if self.with_label:
            images = labelled.select(np.flatnonzero(held == (name == 'val')))
        else:
            images = self._with_unlabelled(labelled.select(np.flatnonzero(held)), name)
        note = f'{held.sum()} training images are held out by patient for validation.'
        unused = f" The data's own {own} validation images are too few, and unused." if own else ''
        images.notes = [*images.notes, note + unused]
        return images

    def _with_unlabelled(self, val: Split, name: str) -> Split:
        """A held-out patient's unlabelled images are held out too."""
        images = super().find_split('train')
        groups, paths = linked_groups(images), set(val.paths)
        held = {group for group, path in zip(groups, images.paths, strict=True) if path in paths}
        return images.select(i for i, g in enumerate(groups) if (g in held) == (name == 'val'))

    def _held_out(self, images: Split) -> np.ndarray:
        if not any(images.patients):
            raise FocusError(
                f'{self.data_root} has no validation split, and its patients are not known. Run '
                '`focus split`, or add a patient column to labels.csv, or give `--patient-pattern '
                "REGEX` ('.+' if each patient has one image)."
            )
        labels = images.label_matrix()
        held = hold_out(linked_groups(images), labels, self.val_share, self.split_seed)
        one_sided = labels[held].any(axis=0) != labels[~held].any(axis=0)
        if one_sided.any() and not images.multi_label:
            names = format_list(np.array(images.classes)[one_sided])
            raise FocusError(
                f'{self.data_root} has too few patients to put {names} in both training and '
                'validation. Check patient_pattern, or add a val/ folder.'
            )
        return held
